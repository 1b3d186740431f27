"""Objects that a `with` block makes the current one of their class, on its thread."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

Self = TypeVar("Self", bound="Managed")


class _Thread(threading.local):
    def __init__(self) -> None:
        self.entered: list[Managed] = []
        self.defaults: dict[type, Managed] = {}


_thread = _Thread()


class Managed:
    """Within `with obj:`, or a function that `obj` decorates, `current()` of its class and of its bases gives it."""

    @classmethod
    def current(cls, value: object = None, required: bool = True) -> Any:
        """`value` if that is given, or else the innermost instance. Without one it is None, unless `required`."""
        if value is not None:
            if not isinstance(value, cls):
                raise AssertionError(f"expected a {cls.__name__}, not {type(value).__name__}")
            return value
        for each in reversed(_thread.entered):
            if isinstance(each, cls):
                return each
        if required and cls not in _thread.defaults:
            if not issubclass(cls, DefaultManaged):
                raise AssertionError(f"this needs to be within `with {cls.__name__}():`")
            _thread.defaults[cls] = cls()
        return _thread.defaults.get(cls)

    def __enter__(self: Self) -> Self:
        _thread.entered.append(self)
        return self

    def __exit__(self, *failure: Any) -> None:
        entered = _thread.entered
        for at in reversed(range(len(entered))):
            if entered[at] is self:
                del entered[at]
                return
        raise AssertionError(f"this thread has not entered the {type(self).__name__} that it leaves")

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(func)
        def within(*args: Any, **kwargs: Any) -> Any:
            with self:
                return func(*args, **kwargs)

        return within


class DefaultManaged(Managed):
    """Outside any block, `current()` gives an instance made without arguments, one for each thread."""
