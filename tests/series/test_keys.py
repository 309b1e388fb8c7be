import hashlib
import json

import pytest

from streamod.cli.check import command
from streamod.errors import UsageError
from streamod.parsing.reader import Reader
from streamod.parsing.records import whole
from streamod.secrets import hide_key
from streamod.series.keys import keys_of
from streamod.series.schema import Schema
from streamod.settings import make_settings


def keyed(rows, key):
    """The rows' keys, and how their fields are read."""
    settings, schema = make_settings(key=key), Schema()
    data = "".join(json.dumps(row) + "\n" for row in rows).encode()
    records = whole(Reader().feed(data, settings).batches)
    schema.begin(records, len(records), settings)
    return keys_of(records, settings).tolist(), schema.kinds


def test_several_fields_are_joined_as_written_and_in_the_order_given():
    rows = [{"disk": "1.50", "host": "a", "ms": 1}, {"host": "b"}, {"disk": 7}, {"ms": 2}]
    keys, kinds = keyed(rows, "host, disk")
    assert keys == ["a/1.50", "b/", "/7", None]
    assert kinds == {"host": "key", "disk": "key", "ms": "number"}


def test_a_field_with_a_comma_in_its_name_is_still_a_key():
    keys, kinds = keyed([{"cost, net": "x", "cost": 1.5}], "cost, net")
    assert (keys, kinds) == (["x"], {"cost, net": "key", "cost": "number"})


def test_a_messages_key_can_be_one_part():
    settings = make_settings(key="@key,disk")
    parsed = Reader().feed_messages([b'{"disk": "sda"}'], [b"web"], [0], settings)
    assert keys_of(whole(parsed.batches), settings).tolist() == ["web/sda"]


@pytest.mark.parametrize(
    ("key", "message"),
    [("host", "--key host.name,host.zone"), ("host.name,dsk", "'dsk'"), ("ho*", r"'ho\*'")],
)
def test_a_key_that_would_do_nothing_is_refused(key, message):
    with pytest.raises(UsageError, match=message):
        keyed([{"host": {"name": "a", "zone": "b"}, "ms": 1}], key)


def test_a_repeated_flag_adds_a_field(capfd):
    command.main(["--given", "--key", "host", "--key", "disk"], standalone_mode=False)
    assert json.loads(capfd.readouterr().out)["value"] == "host,disk"


def test_a_key_with_a_secret_part_is_hidden():
    assert hide_key("sesame/web", "api_key,host").startswith("[hidden]#")


def test_a_long_key_has_the_text_that_version_1_saved():
    long = "k" * 2000
    digest = hashlib.sha256(long.encode()).hexdigest()[:16]
    assert keyed([{"host": long, "ms": 1}], "host")[0] == [f"{long[:1007]}…{digest}"]
