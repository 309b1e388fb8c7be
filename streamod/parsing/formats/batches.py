"""JSON that holds many records: an array of objects, or a batch from OTLP, Telegraf or a cloud."""

import re

import msgspec
import numpy as np

from streamod.parsing.binary import TRACES
from streamod.parsing.formats import otlp_json
from streamod.parsing.limits import ARRAY, BATCH, MAX_BATCH_RECORDS
from streamod.parsing.lines import BLANKS, BODY, RAW, Lines
from streamod.parsing.options import wanted
from streamod.parsing.remarks import Remarks
from streamod.settings import Settings

_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity')
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_arrays = msgspec.json.Decoder(dict[str, list[msgspec.Raw]]).decode
_STARTS = (b'{"resource', b'{"metrics', b'{"records', b'{"Records')


def spread(lines: Lines, settings: Settings, remarks: Remarks) -> None:
    """Make a line of each record in the lines that hold several."""
    found = [lines.with_any(lines.having(b"["), b"{" + BLANKS, 1)]
    if len(objects := lines.objects(b"rRm")):
        found += [lines.with_any(objects, BLANKS, 1), *map(lines.having, _STARTS)]
    if not len(which := np.sort(np.concatenate(found))):
        return
    counts, items, batches = np.ones(len(lines), np.int64), list[bytes | msgspec.Raw](), []
    # An array whose items the options name is no batch.
    in_options = {option.partition(".")[0] for option in wanted(settings)}
    for line in which.tolist():
        body, problem = lines.body(line), ""
        try:
            records = _records_despite_nan(body, in_options)
        except (ValueError, RecursionError) as error:
            records, problem = None, str(error)
        if records and len(records) > MAX_BATCH_RECORDS:
            detail = f"the batch has more than {MAX_BATCH_RECORDS:,} records"
            remarks.rejections.append(lines.reject(line, "too_long", detail))
        elif records is not None:
            counts[line] = len(records)
            items += records
            batches.append(line)
        elif problem and body.lstrip(b'{" \t\r\n').startswith(b"resource"):
            detail = f"the OTLP batch cannot be read: {problem[:200]}"
            remarks.rejections.append(lines.reject(line, "malformed", detail))
    if batches:
        origins = np.repeat(np.arange(len(lines)), counts)
        lines.rows = lines.rows[origins]
        lines.put(np.isin(np.arange(len(counts)), batches)[origins], items, BODY, RAW)


def _records_despite_nan(body: bytes, named: set[str]) -> list[bytes] | list[msgspec.Raw] | None:
    """Python writes NaN and Infinity bare, which is no JSON. One must not cost a whole batch."""
    try:
        return _records(body, named)
    except ValueError:
        if b"NaN" not in body and b"Infinity" not in body:
            raise
    return _records(_NOT_FINITE.sub(lambda found: found[1] or b'"%b"' % found[0], body), named)


def _records(body: bytes, named: set[str]) -> list[bytes] | list[msgspec.Raw] | None:
    if ARRAY.match(body):
        return _decode_array(body)
    if not (found := BATCH.match(body)):
        return None
    name = found["name"].decode()
    if name in named:
        return None
    if name == "resourceSpans":
        raise ValueError(TRACES)
    if name.startswith("resource"):
        return otlp_json.records_of(body)
    arrays = _decode_arrays(body)
    # Other programs than Telegraf give a record's several numbers as its "metrics".
    batched = name != "metrics" or b'"fields"' in body
    return arrays[name] if batched and len(arrays) == 1 else None
