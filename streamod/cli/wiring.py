"""Which adapters the settings ask for. Each is imported only if it is used."""

import os
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from streamod.daemon.loop import Daemon
from streamod.daemon.ports import Sink, Source, Store
from streamod.demo import SCENARIOS
from streamod.errors import UsageError
from streamod.pipeline import Pipeline
from streamod.settings import Settings, make_settings
from streamod_adapters.stdio.sink import StdoutSink
from streamod_adapters.stdio.stream import stdout

if TYPE_CHECKING:
    from streamod_adapters.posting.sink import PostingSink


def make_daemon(
    settings: Settings,
    files: Sequence[str],
    sinks: Sequence[Sink],
    posting: "Sequence[PostingSink]",
) -> Daemon:
    if files and (settings.kafka or settings.prometheus):
        raise UsageError(f"give files or --{'kafka' if settings.kafka else 'prometheus'}, not both")
    if settings.follow and (len(files) != 1 or "-" in files):
        raise UsageError("--follow needs one FILE, named on the command line")
    output = StdoutSink(settings.emit, stdout())
    exporter = None
    if settings.metrics_address:
        from streamod_adapters.prometheus import Exporter

        # It comes before the source, so that probes are answered while that connects.
        exporter = Exporter(settings.metrics_address, posting)
        sinks = [*sinks, exporter]
    source, own_sinks, store = _input(settings, files)
    # Standard output is last, so that the other sinks are still served when it fails.
    daemon = Daemon(settings, source, [*sinks, *posting, *own_sinks, output], store)
    if exporter:
        exporter.watch(daemon)
    return daemon


def posting_sinks(settings: Settings) -> "list[PostingSink]":
    sinks: list[PostingSink] = []
    if settings.alertmanager:
        from streamod_adapters.alertmanager import AlertmanagerSink

        sinks.append(AlertmanagerSink(settings))
    if settings.webhook:
        from streamod_adapters.webhook import WebhookSink

        sinks.append(WebhookSink(settings.webhook, settings))
    if settings.slack:
        from streamod_adapters.webhook import SlackSink

        sinks.append(SlackSink(settings.slack, settings))
    return sinks


def reads_keyboard(settings: Settings, files: Sequence[str]) -> bool:
    remote = settings.kafka or settings.prometheus
    return not remote and (not files or "-" in files) and os.isatty(0)


def _input(settings: Settings, files: Sequence[str]) -> tuple[Source, Sequence[Sink], Store | None]:
    if settings.prometheus:
        from streamod_adapters.promql.source import PrometheusSource

        return PrometheusSource(settings), [], None
    if not settings.kafka:
        from streamod_adapters.files import FileSource

        return FileSource(files, settings), [], None
    from streamod_adapters.kafka import connect

    connected = connect(settings)
    _load_kernels(settings)
    return connected


def _load_kernels(settings: Settings) -> None:
    """Judge made-up records, so that compiling does not hold up a consumer group."""
    alike = make_settings(method=settings.method, prune=settings.prune, scale=settings.scale)
    for name in SCENARIOS if settings.method == "auto" else ["metrics"]:
        seconds = islice(SCENARIOS[name].play(), 1200)
        Pipeline(alike).feed("".join(second.text for second in seconds).encode())
