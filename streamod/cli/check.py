"""`streamod check`: validate the settings and show those in force."""

import json

import click

from streamod.cli.options import settings_command
from streamod.settings import declared
from streamod.settings.declare import HIDDEN, Declared
from streamod.settings.load import Loaded
from streamod_adapters.stdio.escape import printable
from streamod_adapters.stdio.stream import stdout


@settings_command(name="check")
@click.option("--given", is_flag=True, help="Leave out the settings that have their defaults.")
def command(loaded: Loaded, given: bool) -> None:
    """Validate the settings, and show what is in force and why.

    Secrets are hidden. No input is read and no connection is made.
    """
    rows = [
        {
            "setting": setting.key,
            "value": _shown(setting, getattr(loaded.settings, name)),
            "from": loaded.origins.get(name, "default"),
        }
        for name, setting in declared().items()
        if name in loaded.origins or not given
    ]
    lines = map(_readable if stdout().terminal else json.dumps, rows)
    stdout().deliver("".join(f"{line}\n" for line in lines).encode())


def _shown(setting: Declared, value: object) -> object:
    return HIDDEN if setting.secret and value else value


def _readable(row: dict[str, object]) -> str:
    value = row["value"]
    if value is None or value == ():
        value = "-"
    elif not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False)
    return printable(f"{row['setting']:<22} {value:<30} {row['from']}")
