"""Metrics for Prometheus, and probes for whatever runs the daemon."""

from streamod_adapters.prometheus.exporter import Exporter

__all__ = ["Exporter"]
