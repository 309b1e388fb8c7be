"""Which adapters the settings ask for. Each is imported only if it is used."""

import os
from collections.abc import Sequence

from streamod.daemon.loop import Daemon
from streamod.daemon.ports import Sink, Source, Store
from streamod.errors import UsageError
from streamod.settings import Settings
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

    return connect(settings)
