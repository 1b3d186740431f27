"""Reading a file as it was when it was opened, though it may be damaged, or change meanwhile."""

from __future__ import annotations

import os
import weakref
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from caffe_lite.proto.db.errors import DatabaseError, worded
from caffe_lite.proto.system import read_at

Entry: TypeAlias = tuple[bytes, Any, int]  # a key, where `read` finds its value, and that value's size

_READ_AHEAD = 1 << 16
_SAMPLES, _SAMPLE_SIZE = 8, 4096


class Records(Protocol):
    """What cursors and Load need of an open database."""

    def __init__(self, path: Path) -> None: ...
    @property
    def size(self) -> int: ...
    def entries(self) -> Iterator[Entry]: ...
    def read(self, at: Any, size: int, /) -> memoryview: ...
    def close(self) -> object: ...


class Snapshot:
    """A subclass is a format. The file is not mapped, so one that shrinks gives an error and no crash."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise DatabaseError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
        self.path, self._window = path, (0, memoryview(b""))
        with worded("read", path):
            self._file = path.open("rb", buffering=0)
            self.close = weakref.finalize(self, self._file.close)
            self._stamp = (-1, -1)
            while (stamp := self._stamp_now()) != self._stamp:  # again, if a writer was at work meanwhile
                self._stamp, self.size = stamp, stamp[0]
                self.find_last_commit()
                self.digest = self.digest_of(self.size)

    def find_last_commit(self) -> None:
        """Notes what `entries` needs of the parts that writers change. It may lower `size`."""
        raise NotImplementedError

    def entries(self) -> Iterator[Entry]:
        raise NotImplementedError

    def is_intact(self) -> bool:
        """Whether the first `size` bytes are as they were. The file may have grown."""
        if (stamp := self._stamp_now()) != self._stamp and self.digest_of(self.size) != self.digest:
            return False
        self._stamp = stamp
        return True

    def digest_of(self, size: int) -> int:
        """A checksum of samples of the first `size` bytes as they are now, their start and end among them."""
        length = min(size, _SAMPLE_SIZE)
        places = sorted({(size - length) * sample // (_SAMPLES - 1) for sample in range(_SAMPLES)})
        return zlib.crc32(b"".join(self.peek(at, length) for at in places))

    def peek(self, at: int, size: int) -> bytes:
        """Up to `size` bytes of the file as it is now."""
        data = read_at(self._file.fileno(), size, at)
        while len(data) < size and (more := read_at(self._file.fileno(), size - len(data), at + len(data))):
            data += more
        return data

    def read(self, at: int, size: int) -> memoryview:
        start, window = self._window
        if start <= at and at + size <= start + len(window):
            return window[at - start : at - start + size]
        self.require(at + size)
        with worded("read", self.path):
            window = memoryview(self.peek(at, min(max(size, _READ_AHEAD), self.size - at)))
            if len(window) < size:
                raise DatabaseError(f"{self.path} was truncated while it was read")
            if not self.is_intact():
                raise DatabaseError(f"{self.path} was overwritten while it was read: open it again")
        if size < _READ_AHEAD:
            self._window = at, window
        return window[:size]

    def require(self, end: int) -> None:
        if end > self.size:
            raise DatabaseError(f"{self.path} is truncated: it has {self.size:,} bytes, and needs at least {end:,}")

    def _stamp_now(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns
