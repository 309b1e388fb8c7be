"""A batch of records with each field in its role, as judges see it."""

from msgspec import Struct

from streamod.arrays import Floats, Texts


class Features(Struct):
    """Consecutive records of one key."""

    # Event time in seconds. It never runs backwards, ignores absurd stamps and is carried over
    # records without one. NaN until the stream has shown a time.
    clock: Floats
    # One column for each of `number_names`, NaN where absent. Later batches only add columns.
    numbers: Floats
    number_names: list[str]
    # None where absent. A field may be left out of a batch in which no record has it.
    categories: dict[str, Texts]
    # Free text, None where absent. The whole is None when no record of the batch has any.
    messages: Texts | None

    def __len__(self) -> int:
        return len(self.clock)
