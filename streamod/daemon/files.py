"""Where one file or pipe ends and the next begins, and how a file is resumed."""

from collections.abc import Iterator

from streamod.daemon.ports import FileBegan
from streamod.outcome import Outcome
from streamod.pipeline import Pipeline
from streamod.state import codec
from streamod.state.position import FileMark
from streamod.state.reader import SavedReader, restore_reader, save_reader


class CurrentFile:
    """Each file's mark keeps the reader's state, such as a table's header, for the next run."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self.name: str | None = None
        # It cannot be read again.
        self.is_pipe = False
        self._mark: FileMark | None = None

    def begin(self, event: FileBegan) -> None:
        self.name, self._mark, self.is_pipe = event.name, event.mark, not event.mark
        state = self._pipeline.state
        self._pipeline.engine.file = event.name
        if event.mark and event.mark.reader:
            state.reader = restore_reader(codec.decode(event.mark.reader, SavedReader))
        state.reader.begin_file(event.name)

    def end(self, whole: bool) -> Iterator[Outcome]:
        pipeline, mark, self._mark = self._pipeline, self._mark, None
        if mark is None:
            yield pipeline.end_input() if whole else self.break_off()
            return
        yield pipeline.close_line()
        # The file may grow, so its mark keeps the reader from before the end resets it.
        reader = restore_reader(save_reader(pipeline.state.reader))
        reader.flush(pipeline.settings)
        outcome = self.break_off()
        if whole and reader.cutter.rest.strip():
            outcome.notes.append("the last line has no line end, so it waits for the file to grow")
        if outcome.records and reader.held_position is not None:
            # The file is too short to show its format. That reader would give its lines again.
            reader = pipeline.state.reader
        mark.reader, mark.ended = codec.encode(save_reader(reader)), True
        yield outcome

    def break_off(self) -> Outcome:
        """End an input partway."""
        self._pipeline.state.reader.drop_half_line()
        return self._pipeline.end_input()

    def set_aside(self) -> None:
        """Be ready for any file. What the reader holds of the last one is in that file's mark."""
        self._pipeline.state.reader.end_input(self._pipeline.settings)

    def update_mark(self) -> None:
        if self._mark:
            self._mark.reader = codec.encode(save_reader(self._pipeline.state.reader))
