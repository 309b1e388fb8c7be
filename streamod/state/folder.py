"""Snapshots as files in a folder."""

import fcntl
import os
import tempfile
from contextlib import suppress
from glob import escape
from pathlib import Path

from streamod.errors import StreamodError, UsageError
from streamod.state.position import Partition, name_of


def write_atomically(path: Path, data: bytes) -> None:
    """After a crash or a full disk, the file holds either what it held before or `data`.

    Only its owner may read it, since state holds text from the records.
    """
    descriptor, partial = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network file systems cannot sync a folder.
            os.fsync(folder)
    finally:
        os.close(folder)


class FolderStore:
    """Holds the folder's lock until closed. The system frees it if the process dies."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = (self._folder / "lock").open("ab")
        except OSError as error:
            cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise UsageError(f"cannot keep state in the folder {folder}: {cause}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self._lock.close()
            cause = error.strerror
            if isinstance(error, BlockingIOError):
                cause = "another streamod is using it. Give each its own --state folder"
            raise StreamodError(f"cannot lock {folder}: {cause}") from None

    def load(self, partition: Partition) -> bytes | None:
        path = self._path(partition)
        try:
            for left_by_a_crash in self._folder.glob(f"{escape(path.name)}.*.partial"):
                left_by_a_crash.unlink()
            return path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StreamodError(f"cannot read it: {error.strerror}") from None

    def save(self, partition: Partition, snapshot: bytes) -> None:
        try:
            write_atomically(self._path(partition), snapshot)
        except OSError as error:
            raise StreamodError(f"cannot save state in {self._folder}: {error.strerror}") from None

    def describe(self, partition: Partition) -> str:
        return str(self._path(partition))

    def way_out(self) -> str:
        return "move that file away or give another --state folder"

    def close(self) -> None:
        self._lock.close()

    def _path(self, partition: Partition) -> Path:
        return self._folder / f"{name_of(partition)}.snapshot"
