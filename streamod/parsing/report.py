"""What reading has to tell the user besides the records."""

from msgspec import Struct

from streamod.outcome import Rejection


class Report(Struct):
    rejections: list[Rejection] = []
    # By topic. A stream gives one note on each topic, the first.
    notes: dict[str, str] = {}

    def note(self, topic: str, text: str) -> None:
        self.notes.setdefault(topic, text)
