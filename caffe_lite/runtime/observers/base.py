"""The classes that observers derive from."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any, TypeVar

Self = TypeVar("Self", bound="Observer")


class Observer:
    """Is told when its subject, a net, an operator or a Predictor, starts and stops.

    On an operator that holds nets, such as If or RecurrentNetwork, it is copied to each of their operators.
    """

    subject: Any = None
    # The observers that `operator_observer` gave.
    children: list[Any]
    # True if, on a Predictor, the fused steps will do as operators. Otherwise the net runs as written while observed.
    accepts_fused = False

    def attached(self) -> None:
        """Called once `subject` is set."""

    def detached(self) -> None:
        """Called when it is removed. It keeps its subject and its children, so that its results stay readable."""

    def start(self) -> None:
        """Called before each run of the subject."""

    def stop(self) -> None:
        """Called after each run that succeeds."""

    def copy(self: Self) -> Self:
        """An observer for another subject. By default a shallow copy, which shares lists and dicts with this one."""
        return copy.copy(self)

    def operator_observer(self, operator: Any) -> Observer | None:
        """The observer for an OperatorSubject inside the subject, or None."""
        return self.copy() if self.position else None

    @property
    def position(self) -> tuple[int, ...]:
        """The subject's; it tells copies apart. Empty for a net or a Predictor."""
        position: tuple[int, ...] = self.subject.position
        return position

    def descendants(self) -> Iterator[Any]:
        """The children, each followed by its own."""
        for child in getattr(self, "children", ()):
            yield child
            yield from child.descendants()

    def debug_info(self) -> str:
        return type(self).__name__


class OperatorAttachingObserver(Observer):
    """On a net or a Predictor, it also attaches one observer to each operator: by default, a copy of itself."""

    def operator_observer(self, operator: Any) -> Observer | None:
        return self.copy()
