"""How a setting is declared. Its flag, variable, TOML key and help all come from this."""

from dataclasses import field
from typing import Any, TypeVar

Value = TypeVar("Value")


def setting(
    default: Value, help: str, *, metavar: str | None = None, secret: bool = False
) -> Value:
    """A field of a settings dataclass. Its annotation says which values are valid."""
    metadata: dict[str, Any] = {"help": help, "metavar": metavar, "secret": secret}
    return field(default=default, repr=not secret, metadata=metadata)
