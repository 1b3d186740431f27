"""A caching allocator. All work is on one stream, so a block may be used again as soon as it is released."""

from __future__ import annotations

import gc
import os
import sys
import threading
from bisect import bisect_left, insort
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

from caffe_lite.gpu.driver import Driver
from caffe_lite.gpu.errors import GpuError

ALIGNMENT = 512
SMALLEST_SEGMENT = 2 << 20
_LARGEST_STEP = 16 << 20
_MOST_PARTS = 16  # a block takes at least this share of a larger segment, so that a small tensor can't pin a huge one


def segment_size(nbytes: int) -> int:
    """Eight sizes to each doubling, so that a tensor that grows slowly seldom needs a new segment."""
    step = min(max(SMALLEST_SEGMENT, 1 << nbytes.bit_length() >> 4), _LARGEST_STEP)
    return max(-(-nbytes // step), 1) * step


class _Segment(NamedTuple):
    """One allocation of the driver's."""

    address: int
    size: int


class _Block(NamedTuple):
    """Part of a segment. Blocks sort by size."""

    size: int
    address: int
    segment: _Segment


class _FreeBlocks:
    """Neighbours within a segment are always joined."""

    def __init__(self) -> None:
        self._sorted: list[_Block] = []
        self._starts: dict[tuple[_Segment, int], _Block] = {}
        self._ends: dict[tuple[_Segment, int], _Block] = {}

    @property
    def nbytes(self) -> int:
        return sum(block.size for block in self._sorted)

    def add(self, block: _Block) -> None:
        size, address, segment = block
        if (after := self._starts.get((segment, address + size))) and self.remove(after):
            size += after.size
        if (before := self._ends.get((segment, address))) and self.remove(before):
            size, address = size + before.size, before.address
        self._starts[segment, address] = self._ends[segment, address + size] = block = _Block(size, address, segment)
        insort(self._sorted, block)

    def remove(self, block: _Block) -> bool:
        """Only the sorted list says what is free, so Ctrl-C may lose a block but never gives one out twice."""
        at = bisect_left(self._sorted, block)
        if self._sorted[at : at + 1] != [block]:
            return False
        del self._sorted[at]
        self._starts.pop((block.segment, block.address), None)
        self._ends.pop((block.segment, block.address + block.size), None)
        return True

    def take(self, size: int, largest_segment: int) -> _Block | None:
        """From the smallest block that will do."""
        for at in range(bisect_left(self._sorted, (size,)), bisect_left(self._sorted, (largest_segment + 1,))):
            if (block := self._sorted[at]).segment.size <= largest_segment and self.remove(block):
                return self.split(block, size)
        return None

    def split(self, block: _Block, size: int) -> _Block:
        """Gives the start of a block that is not free, and frees the rest."""
        if block.size > size:
            self.add(_Block(block.size - size, block.address + size, block.segment))
        return _Block(size, block.address, block.segment)

    def whole_segments(self) -> list[_Block]:
        return [block for block in self._sorted if block.size == block.segment.size]


class Pool:
    """Divides segments into blocks. Before it takes a new segment, it gives back the unused ones that were too small.

    The garbage collector may call `release` at any point, so that only queues the block.
    """

    _exiting = staticmethod(sys.is_finalizing)  # by then this module's globals may be gone

    def __init__(self, name: str, driver: Driver) -> None:
        self._name, self._driver = name, driver
        # Without caching each block is an allocation of its exact size, so that a memory checker sees its end.
        self._caching = os.environ.get("CAFFE_LITE_GPU_POOL") != "0"
        self._lock = threading.RLock()
        self._free = _FreeBlocks()
        self._used: dict[int, _Block] = {}
        self._released: deque[int] = deque()
        self.held_bytes = self.peak_bytes = 0  # taken from the driver: now, and at most

    @property
    def cached_bytes(self) -> int:
        """What the pool holds that no tensor uses."""
        with self._lock:
            self._collect()
            return self._free.nbytes

    def allocate(self, nbytes: int) -> int:
        with suppress(MemoryError):
            return self._allocate(nbytes)
        gc.collect()
        self.trim()
        with suppress(MemoryError):
            return self._allocate(nbytes, tight=True)
        free, total = self._driver.memory()
        raise MemoryError(f"cannot allocate {nbytes:,} bytes on {self._name}, which has {free:,} of {total:,} free")

    def _allocate(self, nbytes: int, *, tight: bool = False) -> int:
        """On a `tight` card any free block will do, and a new segment has nothing to spare."""
        if not self._caching:
            return self._take(max(nbytes, 1)).address
        size = max(-(-nbytes // ALIGNMENT), 1) * ALIGNMENT
        with self._lock:
            self._collect()
            block = self._free.take(size, self.held_bytes if tight else max(_MOST_PARTS * size, SMALLEST_SEGMENT))
            if block is None:
                self._give_back([block for block in self._free.whole_segments() if block.size < size])
                block = self._free.split(self._take(size if tight else segment_size(size)), size)
            self._used[block.address] = block
        return block.address

    def release(self, address: int, nbytes: int) -> None:
        if self._exiting():
            return
        if address in self._used:
            self._released.append(address)
            return
        self.held_bytes -= max(nbytes, 1)
        with suppress(GpuError, SystemExit):  # the next call that can raise meets it again
            self._driver.free(address)

    def trim(self) -> None:
        """Gives the unused segments back to the driver."""
        with self._lock:
            self._collect()
            self._give_back(self._free.whole_segments())

    def abandon(self, refuser: Any) -> None:
        """In the child of a fork."""
        self._driver, self._lock = refuser, threading.RLock()

    def _collect(self) -> None:
        while self._released:
            self._free.add(self._used.pop(self._released.popleft()))

    def _take(self, size: int) -> _Block:
        address = self._driver.allocate(size)
        self.held_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.held_bytes)
        return _Block(size, address, _Segment(address, size))

    def _give_back(self, segments: list[_Block]) -> None:
        if segments:
            self._driver.synchronize()
        for block in filter(self._free.remove, segments):
            self.held_bytes -= block.size
            self._driver.free(block.address)
