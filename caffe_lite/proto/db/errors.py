"""How databases report their faults."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path


class DatabaseError(RuntimeError):
    """Says which database, and what is wrong."""


@contextmanager
def worded(verb: str, path: Path) -> Iterator[None]:
    """Turns the system's errors into a DatabaseError."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise DatabaseError(f"cannot {verb} {path}: {getattr(error, 'strerror', None) or error}") from error
