"""The manual's tables of settings follow the model. Run this file to rewrite them."""

from itertools import groupby
from pathlib import Path

from streamod.settings import declared

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"
MARK = "<!-- To rewrite all below: python tests/settings/test_docs.py -->\n"


def row(setting):
    flag = setting.flag if setting.switch else f"{setting.flag} {setting.placeholder}"
    default = "" if setting.default in (None, ()) else f"`{str(setting.default).lower()}`"
    notes = " Repeatable." * setting.repeatable + " Secret." * setting.secret
    cells = (f"`{flag}`", default, setting.help + notes)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def page():
    text = PAGE.read_text().partition(MARK)[0] + MARK
    for section, settings in groupby(declared().values(), lambda setting: setting.section):
        text += f"\n## {section}\n\n| Flag | Default | Meaning |\n|---|---|---|\n"
        text += "".join(map(row, settings))
    return text


def test_the_manual_lists_every_setting_as_it_is_declared():
    assert PAGE.read_text() == page(), "run: python tests/settings/test_docs.py"


if __name__ == "__main__":
    PAGE.write_text(page())
