"""Names that a module exports, but imports only when they are asked for."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any


def exported(owner: str, name: str, sources: Mapping[str, str]) -> Any:
    """For a module's `__getattr__`. `sources` lists the names that it takes from each module of this package."""
    for module, names in sources.items():
        if name in names.split():
            return getattr(import_module(f"{__package__}.{module}"), name)
    raise AttributeError(f"module {owner!r} has no attribute {name!r}")
