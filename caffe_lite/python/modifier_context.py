"""Named settings that hold within a `with` block, such as the optimizers for the parameters that it creates."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

DEFAULT_MODIFIER = "DEFAULT"

Context = TypeVar("Context", bound="ModifierContext")
Use = TypeVar("Use", bound="UseModifierBase")


class ModifierContext(threading.local):
    """What is in force in this thread, by name. An inner block's names hide an outer one's."""

    def __init__(self) -> None:
        self._tables: list[Mapping[str, Any]] = []

    @classmethod
    def current(cls: type[Context]) -> Context:
        return _instance_of(cls)  # type: ignore[no-any-return, arg-type]

    def push_modifiers(self, modifiers: Mapping[str, Any]) -> None:
        self._tables.append(modifiers)

    def pop_modifiers(self) -> None:
        self._tables.pop()

    def _has_modifier(self, name: str) -> bool:
        return any(name in table for table in self._tables)

    def _get_modifier(self, name: str) -> Any:
        if not self._has_modifier(name):
            raise AssertionError(f"no block has given the {type(self).__name__} anything for {name!r}")
        return next(table[name] for table in reversed(self._tables) if name in table)


@cache
def _instance_of(kind: type[ModifierContext]) -> Any:
    return kind()


class UseModifierBase:
    """A block in which a dictionary's items are in force, or one item under the name "DEFAULT"."""

    def __init__(self, modifier_or_dict: Any) -> None:
        is_table = isinstance(modifier_or_dict, Mapping)
        self._table = modifier_or_dict if is_table else {DEFAULT_MODIFIER: modifier_or_dict}

    def _context_class(self) -> type[ModifierContext]:
        raise NotImplementedError

    def __enter__(self: Use) -> Use:
        self._context_class().current().push_modifiers(self._table)
        return self

    def __exit__(self, *_: object) -> None:
        self._context_class().current().pop_modifiers()
