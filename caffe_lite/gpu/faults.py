"""How a kernel refuses its data: it fills in a record in device memory, which the host reads at its next wait."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from caffe_lite.gpu.device import Gpu
    from caffe_lite.gpu.staging import Download

RECORD_BYTES = 24  # a message's code, and its two numbers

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

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self.address = gpu.pool.allocate(RECORD_BYTES)
        self.armed = False  # whether a kernel that may write it has been launched since
        self._clear()

    def __del__(self) -> None:
        if hasattr(self, "address"):
            self._gpu.pool.release(self.address, RECORD_BYTES)

    def raise_any(self, downloads: Sequence[Download] = ()) -> None:
        """Makes the downloads too, with one wait for all. It doesn't wait if there is nothing to read."""
        if not self.armed:
            self._gpu.staging.download(downloads)
            return
        fields = np.empty(3, np.int64)
        try:
            self.armed = False
            self._gpu.staging.download([(fields, self.address), *downloads])
        except BaseException:
            self.armed = True
            raise
        if fields[0]:
            self._clear()
            prefix, template = _messages[int(fields[0])]
            raise BadDataError(prefix + template.format(*fields[1:].tolist()))

    def _clear(self) -> None:
        self._gpu.driver.enqueue([self._gpu.driver.zero(self.address, RECORD_BYTES)])


class _Thread(threading.local):
    def __init__(self) -> None:
        self.apart = False
        self.records: dict[Gpu, Record] = {}


_thread = _Thread()


def own_record(gpu: Gpu) -> Record | None:
    """The calling thread's, inside `checked_at_end`."""
    if not _thread.apart:
        return None
    return _thread.records.get(gpu) or _thread.records.setdefault(gpu, Record(gpu))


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
