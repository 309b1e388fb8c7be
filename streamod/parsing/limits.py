"""Limits on input. docs/formats.md says what happens past each."""

import hashlib
import re

MAX_LINE = 2**20
# A line that starts as a batch of records does may be longer.
MAX_BATCH, MAX_BATCH_RECORDS = 2**25, 2**20
BATCH = re.compile(
    rb'\{\s{0,9}+"(?P<name>resource(?:Logs|Metrics|Spans)|metrics|[rR]ecords)"\s?:\s?\[\s{0,20}+[{\]]'
)
ARRAY = re.compile(rb"\[\s{0,99}+\{")
# What the records of an OTLP batch may repeat of their resources, in bytes.
MAX_REPEATED = 2**26
MAX_DEPTH = 32
MAX_FIELDS = 1024
MAX_NAME = 256
MAX_KEY = 1024
MAX_ITEMS = 32
# Lines of one traceback, and of one table row with line breaks in its cells.
MAX_TRACEBACK_LINES = 2000
MAX_ROW_LINES = 100


def longest_line(start: bytes | bytearray) -> int:
    return MAX_BATCH if BATCH.match(start) or ARRAY.match(start) else MAX_LINE


def abridged(text: str, longest: int = MAX_NAME, keeps_end: bool = True) -> str:
    """A name or a key within its limit. A digest of it all keeps it apart from those like it.

    The end stays, because that tells what a field is, as in `.password` or `_total`.
    """
    if len(text) <= longest:
        return text
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
    end = f"…{digest}…{text[-64:]}" if keeps_end else f"…{digest}"
    return text[: longest - len(end)] + end
