"""A caching allocator. All work is on one stream, so a block may be used again as soon as it is released."""

from __future__ import annotations

import gc
import os
import sys
from collections import defaultdict
from contextlib import suppress

from caffe_lite.gpu.driver import Driver
from caffe_lite.gpu.errors import GpuError

_SMALLEST_STEP, _LARGEST_STEP = 512, 16 << 20


def block_size(nbytes: int) -> int:
    """Eight sizes to each doubling, so that tensors of nearly the same size share blocks."""
    step = min(max(_SMALLEST_STEP, 1 << nbytes.bit_length() >> 4), _LARGEST_STEP)
    return max(-(-nbytes // step), 1) * step


class Pool:
    """It has no lock, because the garbage collector may call `release` at any point: list operations are atomic."""

    _exiting = staticmethod(sys.is_finalizing)  # by then this module's globals may be gone

    def __init__(self, name: str, driver: Driver) -> None:
        self._name, self.driver = name, driver
        # Without caching each block has its exact size, so that a memory checker sees an access past a tensor's end.
        self._caching = os.environ.get("CAFFE_LITE_GPU_POOL") != "0"
        self._free: defaultdict[int, list[int]] = defaultdict(list)
        self.held_bytes = self.peak_bytes = 0  # taken from the driver: now, and at most

    @property
    def cached_bytes(self) -> int:
        """What the pool holds that no tensor uses."""
        return sum(size * len(blocks) for size, blocks in list(self._free.items()))

    def allocate(self, nbytes: int) -> int:
        size = block_size(nbytes) if self._caching else max(nbytes, 1)
        try:
            return self._free.get(size, []).pop()
        except IndexError:
            pass
        with suppress(MemoryError):
            return self._take(size)
        gc.collect()
        self.trim()
        with suppress(MemoryError):
            return self._take(size)
        free, total = self.driver.memory()
        raise MemoryError(f"cannot allocate {nbytes:,} bytes on {self._name}, which has {free:,} of {total:,} free")

    def _take(self, size: int) -> int:
        address = self.driver.allocate(size)
        self.held_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.held_bytes)
        return address

    def _give_back(self, address: int, size: int) -> None:
        self.held_bytes -= size
        self.driver.free(address)

    def release(self, address: int, nbytes: int) -> None:
        if self._exiting():
            return
        if self._caching:
            self._free[block_size(nbytes)].append(address)
        else:
            with suppress(GpuError):  # the next call that can raise reports it
                self._give_back(address, max(nbytes, 1))

    def trim(self) -> None:
        """Gives the unused blocks back to the driver."""
        self.driver.synchronize()
        for size, blocks in list(self._free.items()):
            with suppress(IndexError):
                while True:
                    self._give_back(blocks.pop(), size)
