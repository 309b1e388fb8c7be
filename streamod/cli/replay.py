"""Files or Prometheus' history as parsed batches, for the commands that need no daemon."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

from streamod.daemon.ports import Chunk, Exhausted, FileBegan, FileEnded
from streamod.errors import UsageError
from streamod.parsing.reader import Parsed, Reader
from streamod.settings import Settings
from streamod_adapters.files import FileSource

# Each batch with the name of its file, and how much of the whole input has been read.
Batches = Generator[tuple[str | None, Parsed, tuple[int, int] | None], None, None]


def report_input(files: Sequence[str], settings: Settings) -> Batches:
    if files:
        return _of_files(FileSource(files, settings), settings)
    if not settings.prometheus:
        raise UsageError("give a FILE, - for standard input, or --prometheus URL --query PROMQL")
    return _of_prometheus(settings)


def replay(source: FileSource, settings: Settings) -> Iterator[tuple[str | None, Parsed]]:
    """Each batch with the name of its file."""
    reader, file = Reader(), None
    source.start(None, None)
    while True:
        for event in source.poll(1.0, paused=False):
            match event:
                case FileBegan():
                    file = event.name
                    reader.begin_file(file)
                case Chunk():
                    yield file, reader.feed(event.data, settings)
                case FileEnded():
                    if not event.whole:
                        reader.drop_half_line()
                    yield file, reader.end_input(settings)
                case Exhausted():
                    return


def _of_files(source: FileSource, settings: Settings) -> Batches:
    with closing(source):
        for file, parsed in replay(source, settings):
            yield file, parsed, source.status().progress


def _of_prometheus(settings: Settings) -> Batches:
    from streamod_adapters.promql import reader

    with closing(reader.Reader(settings)) as server:
        for parsed in server.history():
            yield None, parsed, None
