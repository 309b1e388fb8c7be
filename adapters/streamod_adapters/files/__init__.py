"""Standard input and files as a source."""

from streamod_adapters.files.source import FileSource

__all__ = ["FileSource"]
