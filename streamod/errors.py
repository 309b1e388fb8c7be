"""Errors that reach the user as one message, without a traceback."""


class StreamodError(Exception):
    """A failure whose message names its cause. The command exits 1."""


class UsageError(StreamodError, ValueError):
    """A wrong call: a bad setting, field name or argument. The command exits 2."""
