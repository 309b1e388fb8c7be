"""`journalctl -o json`, reduced to what the program said."""

from string import ascii_uppercase
from typing import Any

import msgspec

from streamod.parsing.formats.levels import LEVELS
from streamod.parsing.framing import without_colours
from streamod.parsing.lines import BODY, STAMP, Lines
from streamod.parsing.remarks import Remarks
from streamod.settings import Settings

# It becomes the level unless the message names one. All that a service prints has one priority.
PRIORITY = "@priority"
_TIME = "__REALTIME_TIMESTAMP"
# The journal's names have no lower case.
_INITIALS = b"_" + ascii_uppercase.encode()
_LEVELS = {str(priority): level for priority, level in enumerate(LEVELS[:8])}
_decode = msgspec.json.Decoder(dict[str, Any]).decode


def simplify(lines: Lines, settings: Settings, remarks: Remarks) -> None:
    """Replace each journal entry by plainer JSON. Fields that the settings name are kept too."""
    marked = lines.objects(_INITIALS)
    if not len(marked) or not lines.mentions(_TIME.encode()):
        return
    wanted = [name for name in (*settings.key_fields, settings.time) if name]
    wanted += [*settings.fields, *settings.roles]
    entries, bodies, stamps = [], [], []
    for line, body in zip(marked.tolist(), lines.get(marked), strict=True):
        try:
            entry = _decode(body)
            stamp = entry[_TIME].encode()
            message = _text(entry.get("MESSAGE"))
            plain = {
                "message": message and message.strip().partition("\n")[0],
                PRIORITY: _LEVELS.get(str(entry.get("PRIORITY"))),
                "host": entry.get("_HOSTNAME"),
                "program": entry.get("SYSLOG_IDENTIFIER") or entry.get("_COMM"),
            }
            bodies.append(msgspec.json.encode(plain | {n: entry[n] for n in wanted if n in entry}))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            continue
        if entry.get("MESSAGE", "") is None:
            remarks.folded["journal messages"] += 1
            remarks.note("journal", "journalctl leaves out long messages unless it is given --all")
        entries.append(line)
        stamps.append(stamp)
    lines.put(entries, bodies, BODY)
    lines.put(entries, stamps, STAMP)


def _text(value: Any) -> str | None:
    """The journal writes a text with control characters as a list of its bytes."""
    if isinstance(value, list):
        return without_colours(bytes(value)).decode(errors="replace")
    return None if value is None else str(value)
