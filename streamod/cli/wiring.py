"""Which adapters the settings ask for. Each is imported only if it is used."""

import os
from collections.abc import Sequence
from itertools import islice

from streamod.daemon.loop import Daemon
from streamod.daemon.ports import Sink, Source, Store
from streamod.demo import SCENARIOS
from streamod.errors import UsageError
from streamod.pipeline import Pipeline
from streamod.settings import Settings, make_settings
from streamod_adapters.stdio.sink import StdoutSink
from streamod_adapters.stdio.stream import stdout


def make_daemon(settings: Settings, files: Sequence[str], tally: Sink) -> Daemon:
    output = StdoutSink(settings.emit, stdout())
    source, sinks, store = _input(settings, files)
    # Standard output is last, so that the other sinks are still served when it fails.
    return Daemon(settings, source, [tally, *sinks, output], store)


def reads_keyboard(settings: Settings, files: Sequence[str]) -> bool:
    return not settings.kafka and (not files or "-" in files) and os.isatty(0)


def _input(settings: Settings, files: Sequence[str]) -> tuple[Source, Sequence[Sink], Store | None]:
    if not settings.kafka:
        from streamod_adapters.files import FileSource

        return FileSource(files, settings), [], None
    if files:
        raise UsageError("give files or --kafka, not both")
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
