"""Keeps daemon threads out of the drivers and compilers while the process exits.

Python ends such a thread where it next takes the GIL, and PyCUDA aborts the process if that is inside one of its calls
or under one of its contexts. The libraries' own destructors don't expect a call in progress either.
"""

from __future__ import annotations

import atexit
import os
import time
from collections.abc import Callable
from threading import get_ident
from typing import TypeVar

T = TypeVar("T")

_callers: dict[object, int] = {}  # the thread of each call in progress
_exiting_thread: int | None = None


def before_exit(call: Callable[[], T]) -> T:
    """Makes a call that the exit waits for. Once that has begun, every other thread ends quietly instead.

    A finalizer must catch that SystemExit: Cython would answer it by ending the interpreter from this thread.
    """
    token, thread = object(), get_ident()
    try:
        _callers[token] = thread
        if _exiting_thread not in (None, thread):
            raise SystemExit
        return call()
    finally:
        _callers.pop(token, None)


@atexit.register  # on import, so that the program's own handlers come first
def _wait_for_calls() -> None:
    global _exiting_thread
    _exiting_thread = get_ident()
    while set(_callers.copy().values()) - {_exiting_thread}:
        time.sleep(0.001)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_callers.clear)
