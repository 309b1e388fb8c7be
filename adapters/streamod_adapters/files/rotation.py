"""A log that is written and rotated while it is read."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from streamod.errors import UsageError
from streamod_adapters.files.input import Input

# The processes that write a log do not all move to the new file at the same moment.
_GRACE_SECONDS = 1.0
# As in app.log.1, app.log.2.gz and app.log-20260302.
_SUFFIX = r"[._-]\d[\d._T-]*(\.gz)?"


class Tail:
    """Reads a file as it grows. It ends once the file is truncated or another takes its name."""

    def __init__(self, source: Input) -> None:
        if not source.regular or source.gzipped:
            raise UsageError(f"--follow needs a plain file, which {source.path} is not")
        self._source = source
        self._replaced_at: float | None = None

    def read(self, limit: int) -> bytes | None:
        """What is ready, up to the limit. None at the end."""
        if self._source.was_truncated():
            return None
        self._source.expect_more()
        if data := self._source.read(limit):
            return data
        if not self._source.was_replaced():
            return b""
        self._replaced_at = self._replaced_at or time.monotonic()
        return b"" if time.monotonic() < self._replaced_at + _GRACE_SECONDS else None


def rotated_files(path: str) -> list[str]:
    """The earlier files of a log that lie beside it and may be read, newest first."""
    log, written = Path(path), {}
    for file in log.parent.glob("*"):
        if re.fullmatch(re.escape(log.name) + _SUFFIX, file.name) and os.access(file, os.R_OK):
            with suppress(FileNotFoundError):
                written[str(file)] = file.stat().st_mtime_ns
    # While a file is being gzipped it is there twice, and only the plain one is whole.
    whole = [name for name in written if not (name.endswith(".gz") and name[:-3] in written)]
    return sorted(whole, key=written.__getitem__, reverse=True)
