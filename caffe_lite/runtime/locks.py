"""A lock that is free again in the child of a fork."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable

_locks: weakref.WeakSet[Lock] = weakref.WeakSet()


class Lock:
    """Re-entrant, for use in `with`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    # `with` calls the inner lock's own methods. They are C, so Ctrl-C cannot come between them and the block.
    @property
    def __enter__(self) -> Callable[[], bool]:
        return self._lock.__enter__

    @property
    def __exit__(self) -> Callable[..., None]:
        return self._lock.__exit__

    def _after_fork(self) -> None:
        if self._lock.acquire(blocking=False):  # free, or held by the thread that forked
            self._lock.release()
        else:
            self._lock = threading.RLock()


def _after_fork() -> None:
    for lock in _locks:
        lock._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
