import pytest

from streamod.errors import UsageError
from streamod.settings import make_settings


@pytest.mark.parametrize(
    ("given", "address"),
    [
        (9753, ("127.0.0.1", 9753)),
        (":9753", ("127.0.0.1", 9753)),
        ("0.0.0.0:80", ("0.0.0.0", 80)),
        ("[::1]:80", ("::1", 80)),
        (None, None),
    ],
)
def test_metrics_are_on_loopback_unless_a_host_is_given(given, address):
    assert make_settings(metrics=given).metrics_address == address


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"metrics": "localhost"}, "--metrics takes a port"),
        ({"metrics": 70_000}, "--metrics takes a port"),
        ({"alert_label": ["my-team=db"]}, "--alert-label takes NAME=VALUE"),
        ({"alert_label": ["team="]}, "--alert-label takes NAME=VALUE"),
        ({"alert_label": ["key=x"]}, "comes from the incident"),
        ({"slack": "hooks.example/s3cret"}, "--slack takes a URL"),
        ({"slack": "file:///s3cret"}, "--slack takes a URL"),
        ({"webhook": "http://a.example:s3cret/"}, "--webhook takes a URL"),
        ({"webhook": "http://[s3cret/"}, "--webhook takes a URL"),
        ({"webhook": "http://a..example/s3cret"}, "--webhook takes a URL"),
        ({"webhook": "http://a.example/s3cret here"}, "Percent-encode"),
        ({"alertmanager": ["http://a.example/s3cret,http://b.example"]}, "Repeat it"),
        ({"webhook_header": ["Authorization: s3cret"]}, "needs --webhook"),
        ({"webhook": "http://a.example", "webhook_header": ["A: s3cret\r\nB: c"]}, "one line"),
    ],
)
def test_a_wrong_value_is_named_and_no_secret_is(values, message):
    with pytest.raises(UsageError, match=message) as caught:
        make_settings(**values)
    assert "s3cret" not in str(caught.value)
