"""OTLP's logs and metrics in Protobuf, as the Collector's Kafka exporter writes them."""

from contextlib import suppress

from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streamod.parsing.formats.otlp import flatten_logs, flatten_metrics


def decode(payload: bytes) -> bytes | None:
    """A line of JSON for each of a batch's records, or None if it is neither logs nor metrics.

    Nothing on the wire says which it is, but every metric has a name and every log a time.
    """
    with suppress(DecodeError):
        sources = MetricsData.FromString(payload).resource_metrics
        scopes = (scope for source in sources for scope in source.scope_metrics)
        first = next((scope.metrics[0] for scope in scopes if scope.metrics), None)
        if first and first.name and first.WhichOneof("data"):
            return flatten_metrics(sources)
    with suppress(DecodeError):
        logs = LogsData.FromString(payload).resource_logs
        records = (r for source in logs for scope in source.scope_logs for r in scope.log_records)
        if any(record.time_unix_nano or record.observed_time_unix_nano for record in records):
            return flatten_logs(logs)
    return None
