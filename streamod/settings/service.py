"""Settings for metrics and for where alerts are sent."""

from dataclasses import dataclass

from streamod.settings.declare import setting


@dataclass(frozen=True, kw_only=True)
class Service:
    metrics: str | None = setting(
        None, "Serve /metrics, /healthz and /readyz here.", metavar="[HOST:]PORT"
    )
