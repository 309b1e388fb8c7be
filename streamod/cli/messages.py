"""streamod's own messages on standard error, as text or as JSON Lines."""

import json
import logging
import math
from datetime import UTC, datetime

from streamod_adapters.stdio.escape import printable
from streamod_adapters.stdio.stream import stderr

log = logging.getLogger("streamod")

# Past this, nobody is reading standard error.
_BACKLOG = 64 << 20


class _Handler(logging.Handler):
    json = False

    def emit(self, record: logging.LogRecord) -> None:
        trace = logging.Formatter().formatException(record.exc_info) if record.exc_info else ""
        text = _as_json(record, trace) if self.json else _as_text(record, trace)
        if stderr().pending < _BACKLOG:
            stderr().write(f"{text}\n".encode())


_handler = _Handler()


def start(form: str = "text", level: str = "info") -> None:
    """Send the log to standard error. `extra={"facts": {...}}` adds fields to the JSON form."""
    _handler.json = form == "json"
    logging.captureWarnings(True)
    log.setLevel(level.upper())
    for logger in (log, logging.getLogger("py.warnings")):
        logger.addHandler(_handler)
        logger.propagate = False


def finish(timeout: float = 2.0) -> None:
    """Give the last messages a moment to leave."""
    stderr().hide_footer(math.inf)
    stderr().wait(timeout)


def announce_compiling() -> None:
    """Say once why nothing is happening, if Numba does not find a kernel in its cache."""
    from numba.core import event

    from streamod import compiled

    class Listener(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: object) -> None:
            if not self.said:
                self.said = True
                later = "later runs start from the saved result"
                if not compiled.can_save():
                    later = "to save the result, set NUMBA_CACHE_DIR to a writable folder"
                log.info("compiling for this machine; %s", later)

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())


def _as_text(record: logging.LogRecord, trace: str) -> str:
    level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
    lines = [f"streamod: {level}{record.getMessage()}", *trace.splitlines()]
    return "\n".join(printable(line, 4000) for line in lines)


def _as_json(record: logging.LogRecord, trace: str) -> str:
    time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
    entry = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()[:4000]}
    return json.dumps(entry | getattr(record, "facts", {}) | ({"trace": trace} if trace else {}))
