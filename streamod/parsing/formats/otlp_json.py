"""OTLP's JSON, decoded to objects that answer as the classes of its Protobuf do."""

import msgspec

from streamod.parsing.formats.otlp import flatten_logs, flatten_metrics

# Numbers of 64 bits, NaN and infinity are written as texts, and so may an enum be.
_Number = int | float | str | None


class _Part(msgspec.Struct, rename="camel", gc=False):
    def HasField(self, name: str) -> bool:
        return getattr(self, name) is not None

    def WhichOneof(self, _: str) -> str | None:
        """For a value or a metric, whose only other field is its name."""
        for name in self.__struct_fields__:
            if name != "name" and getattr(self, name) is not None:
                return name
        return None


class _Value(_Part):
    string_value: str | None = None
    int_value: _Number = None
    double_value: _Number = None
    bool_value: bool | None = None
    bytes_value: str | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Pairs | None" = None


class _Pair(_Part):
    key: str = ""
    value: _Value | None = None


class _Array(_Part):
    values: tuple[_Value, ...] = ()


class _Pairs(_Part):
    values: tuple[_Pair, ...] = ()


class _Resource(_Part):
    attributes: tuple[_Pair, ...] = ()


class _LogRecord(_Part):
    time_unix_nano: _Number = None
    observed_time_unix_nano: _Number = None
    severity_number: int | str | None = None
    severity_text: str | None = None
    body: _Value | None = None
    attributes: tuple[_Pair, ...] = ()
    event_name: str | None = None
    trace_id: str | None = None
    span_id: str | None = None


class _Quantile(_Part):
    quantile: float = 0.0
    value: _Number = 0


class _Point(_Part):
    attributes: tuple[_Pair, ...] = ()
    time_unix_nano: _Number = None
    as_double: _Number = None
    as_int: _Number = None
    count: _Number = 0
    sum: _Number = None
    quantile_values: tuple[_Quantile, ...] = ()
    flags: int = 0


class _Data(_Part):
    data_points: tuple[_Point, ...] = ()
    aggregation_temporality: int | str = 0
    is_monotonic: bool = False


class _Metric(_Part):
    gauge: _Data | None = None
    sum: _Data | None = None
    histogram: _Data | None = None
    exponential_histogram: _Data | None = None
    summary: _Data | None = None
    name: str = ""


class _Scope(_Part):
    log_records: tuple[_LogRecord, ...] = ()
    metrics: tuple[_Metric, ...] = ()


class _Source(_Part):
    resource: _Resource | None = None
    scope_logs: tuple[_Scope, ...] = ()
    scope_metrics: tuple[_Scope, ...] = ()


class _Batch(_Part):
    resource_logs: tuple[_Source, ...] = ()
    resource_metrics: tuple[_Source, ...] = ()


_decode = msgspec.json.Decoder(_Batch, strict=False).decode


def records_of(message: bytes) -> list[bytes]:
    """Raises ValueError unless the message is a batch."""
    batch = _decode(message)
    lines = flatten_logs(batch.resource_logs) + flatten_metrics(batch.resource_metrics)
    return lines.split(b"\n")[:-1]
