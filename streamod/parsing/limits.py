"""Limits on input. docs/formats.md says what happens past each."""

MAX_LINE = 2**20
MAX_DEPTH = 32
MAX_FIELDS = 1024
MAX_NAME = 256
MAX_KEY = 1024
MAX_ITEMS = 32
# Lines of one traceback, and of one table row with line breaks in its cells.
MAX_TRACEBACK_LINES = 2000
MAX_ROW_LINES = 100
