"""How a kernel refuses its data: it fills in a record in device memory, which the host reads at its next wait."""

from __future__ import annotations

import threading
from contextlib import suppress
from itertools import count

import numpy as np

from caffe_lite.gpu.pool import Pool

_RECORD_BYTES = 24  # a message's code, and its two numbers

_codes: dict[tuple[str, str], int] = {}
_messages: dict[int, tuple[str, str]] = {}
_unused_codes = count(1)


class BadDataError(RuntimeError):
    """A kernel's complaint. It names its own operator, which need not be the one that is running."""


def code_for(prefix: str, template: str) -> int:
    """The code of a message: the prefix as it is, then the template with the kernel's two numbers."""
    code = _codes.setdefault((prefix, template), next(_unused_codes))
    _messages[code] = prefix, template
    return code


class Record:
    """Holds the first complaint since it was last read."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.address = pool.allocate(_RECORD_BYTES)
        self.armed = False  # whether a kernel that may write it has been launched since
        self._clear()

    def __del__(self) -> None:
        if hasattr(self, "address"):
            self._pool.release(self.address, _RECORD_BYTES)

    def raise_any(self) -> None:
        if self.armed:
            self.armed, driver, fields = False, self._pool.driver, np.empty(3, np.int64)
            driver.run([driver.download(fields.view(np.uint8), self.address), driver.synchronize])
            if fields[0]:
                self._clear()
                prefix, template = _messages[int(fields[0])]
                raise BadDataError(prefix + template.format(*fields[1:].tolist()))

    def _clear(self) -> None:
        self._pool.driver.run([self._pool.driver.zero(self.address, _RECORD_BYTES)])


class _Thread(threading.local):
    def __init__(self) -> None:
        self.apart = False
        self.records: dict[Pool, Record] = {}


_thread = _Thread()


def own_record(pool: Pool) -> Record | None:
    """The calling thread's, inside `checked_at_end`."""
    if not _thread.apart:
        return None
    return _thread.records.get(pool) or _thread.records.setdefault(pool, Record(pool))


class checked_at_end:  # a generator would take several times as long, for every call
    """What the block's kernels refuse is raised by its end, and in no other thread. It waits only if one may have."""

    def __enter__(self) -> None:
        self._outer, _thread.apart = _thread.apart, True

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            for record in _thread.records.values() if error is None else ():
                record.raise_any()
        finally:
            _thread.apart = self._outer
            for record in () if self._outer else _thread.records.values():
                with suppress(RuntimeError):  # another error is already on its way
                    record.raise_any()
