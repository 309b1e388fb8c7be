"""OTLP's logs and metrics as lines of flat JSON, one for each record.

The parts of a batch are either Protobuf's messages or those of `otlp_json`. The first have a zero
where the second have None, and reading one of their fields is slow, so each is read only once.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from streamod.parsing.level_fields import by_severity_number
from streamod.parsing.limits import MAX_REPEATED
from streamod.parsing.metrics.objects import COUNTERS, GAUGES, LABELS
from streamod.parsing.values.columns import INFINITIES

_CUMULATIVE = (2, "2", "AGGREGATION_TEMPORALITY_CUMULATIVE")
_NO_RECORDED_VALUE = 1
# Attributes of a resource that describe it, and do not tell it from others.
_DESCRIPTIVE = (
    "telemetry.", "os.", "process.command", "process.executable.path", "process.runtime.",
    "process.owner", "host.arch", "host.cpu.", "host.image.", "host.ip", "host.mac",
)  # fmt: skip
_encoder = msgspec.json.Encoder()

_Record = dict[str, Any]


def flatten_logs(sources: Iterable[Any]) -> bytes:
    return _flatten(sources, _logs)


def flatten_metrics(sources: Iterable[Any]) -> bytes:
    return _flatten(sources, _points)


def _flatten(sources: Iterable[Any], read: Callable[[Any, _Record], Iterable[_Record]]) -> bytes:
    records, repeated = list[_Record](), 0
    for source in sources:
        shared = _identity(source)
        size = len(_encoder.encode(shared))
        for record in read(source, shared):
            records.append(record)
            if (repeated := repeated + size) > MAX_REPEATED:
                raise ValueError(
                    f"its resources' attributes take over {MAX_REPEATED:,} bytes once each record "
                    "has them. Send smaller batches"
                )
    return _encoder.encode_lines(records)


def _logs(source: Any, shared: _Record) -> Iterator[_Record]:
    for scope in source.scope_logs:
        for log in scope.log_records:
            if (time := log.time_unix_nano) in (None, 0, "0"):
                time = log.observed_time_unix_nano or None
            record = {"timeUnixNano": time}
            if level := _level(log.severity_number) or log.severity_text:
                record["level"] = level
            body = _plain(log.body)
            record["body" if isinstance(body, (dict, list)) else "message"] = body
            record |= shared
            _add_pairs(log.attributes, record)
            if name := log.event_name:
                record["event_name"] = name
            if id := log.trace_id:
                record["trace_id"] = _hex(id)
            if id := log.span_id:
                record["span_id"] = _hex(id)
            yield record


@lru_cache(maxsize=64)
def _level(severity: int | str | None) -> str | None:
    if not isinstance(severity, str) or severity.isdecimal():
        return by_severity_number(int(severity or 0))
    name = severity.removeprefix("SEVERITY_NUMBER_").rstrip("234").lower()
    return None if name == "unspecified" else name


def _points(source: Any, shared: _Record) -> Iterator[_Record]:
    """Points of one time with the same attributes make one record, so they are judged together.

    Later points are added to a record after it is yielded.
    """
    latest: dict[tuple[object, bytes], _Record] = {}
    for scope in source.scope_metrics:
        for metric in scope.metrics:
            if not (kind := metric.WhichOneof("data")):
                continue
            data, name, simple = getattr(metric, kind), metric.name, kind in ("gauge", "sum")
            group = COUNTERS if kind != "gauge" and _counts(kind, data) else GAUGES
            first = name if simple else f"{name}.count"
            for point in data.data_points[:]:
                if point.flags & _NO_RECORDED_VALUE:
                    continue
                own = _add_pairs(point.attributes, {})
                series = point.time_unix_nano or None, _encoder.encode(own)
                record = latest.get(series)
                if record is None or first in record[group]:
                    labels = shared | own
                    record = {"timeUnixNano": series[0], LABELS: labels, GAUGES: {}, COUNTERS: {}}
                    latest[series] = record
                    yield record
                if simple:
                    number = point.as_double or point.as_int or _zero(point)
                    record[group][name] = INFINITIES.get(number, number)
                    continue
                summed = kind == "summary" or point.HasField("sum")
                record[group] |= {first: point.count, f"{name}.sum": point.sum if summed else None}
                for part in point.quantile_values if kind == "summary" else ():
                    record[GAUGES][f"{name}.p{100 * part.quantile:g}"] = part.value


def _counts(kind: str, data: Any) -> bool:
    if kind == "summary":
        return True
    return data.aggregation_temporality in _CUMULATIVE and (kind != "sum" or data.is_monotonic)


def _zero(point: Any) -> int | None:
    return 0 if point.HasField("as_double") or point.HasField("as_int") else None


def _identity(source: Any) -> _Record:
    pairs = _add_pairs(source.resource.attributes, {}) if source.resource else {}
    return {name: value for name, value in pairs.items() if not name.startswith(_DESCRIPTIVE)}


def _add_pairs(pairs: Any, record: _Record) -> _Record:
    # A slice of Protobuf's list is made in one call, where a loop over it ends in an exception.
    for pair in pairs[:]:
        # The usual values are taken without a call.
        value = pair.value
        record[pair.key] = value and (value.string_value or value.int_value or _plain(value))
    return record


def _plain(value: Any) -> Any:
    if not value:
        return None
    if usual := value.string_value or value.double_value:
        return INFINITIES.get(usual, usual)
    kind = value.WhichOneof("value")
    found = kind and getattr(value, kind)
    if kind == "array_value":
        return list(map(_plain, found.values))
    return _add_pairs(found.values, {}) if kind == "kvlist_value" else _hex(found)


def _hex(value: Any) -> Any:
    """Bytes as OTLP's JSON writes an id."""
    return value.hex() if isinstance(value, bytes) else value
