"""Gives the parameters that are created in a `with` block an optimizer of their own."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

DEFAULT_OPTIM = "DEFAULT"


class OptimizerContext(threading.local):
    """The optimizers in force in this thread, by parameter tag."""

    def __init__(self) -> None:
        self._tables: list[Mapping[str, Any]] = []

    @staticmethod
    def current() -> OptimizerContext:
        return _current

    def push_modifiers(self, modifiers: Mapping[str, Any]) -> None:
        self._tables.append(modifiers)

    def pop_modifiers(self) -> None:
        self._tables.pop()

    def has_optimizer(self, name: str) -> bool:
        return any(name in table for table in self._tables)

    def get_optimizer(self, name: str) -> Any:
        if not self.has_optimizer(name):
            raise AssertionError(f"no UseOptimizer block names an optimizer for {name!r}")
        return next(table[name] for table in reversed(self._tables) if name in table)


_current = OptimizerContext()


class UseOptimizer:
    """`with UseOptimizer(optimizer):`, or with a dictionary of them by tag: "WEIGHT", "BIAS" or "DEFAULT"."""

    def __init__(self, modifier_or_dict: Any) -> None:
        self._table = modifier_or_dict if isinstance(modifier_or_dict, Mapping) else {DEFAULT_OPTIM: modifier_or_dict}

    def __enter__(self) -> UseOptimizer:
        _current.push_modifiers(self._table)
        return self

    def __exit__(self, *_: object) -> None:
        _current.pop_modifiers()
