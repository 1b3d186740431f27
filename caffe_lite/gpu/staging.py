"""Copies between the host and a card, through pinned memory, which the card reads and writes without the CPU's help."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caffe_lite.gpu.driver import Bytes, Driver

# A contiguous array to fill, and the address of its data on the card.
Download = tuple[NDArray[Any], int]

_BLOCK_SIZES = tuple(2048 * 4**step for step in range(6))  # up to 2 MiB; a larger array goes in pieces
MOST_BLOCKS = 128  # of each size, beyond which a copy waits for those before it


def _pieces(array: NDArray[Any], address: int) -> Iterator[tuple[Bytes, int]]:
    flat, step = array.reshape(-1).view(np.uint8), _BLOCK_SIZES[-1]
    return ((flat[at : at + step], address + at) for at in range(0, flat.size, step))


class Staging:
    """A block that an upload reads is free after the next wait. It needs no lock, since list operations are atomic."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._free: dict[int, list[Bytes]] = {size: [] for size in _BLOCK_SIZES}
        self._made = dict.fromkeys(_BLOCK_SIZES, 0)
        self._due: deque[Callable[[], object]] = deque()

    def after_wait(self, call: Callable[[], object]) -> None:
        """For what must follow all the work that is on the stream now."""
        self._due.append(call)

    def wait(self) -> None:
        due = []
        with suppress(IndexError):
            while True:
                due.append(self._due.popleft())
        try:
            self.driver.synchronize()
        except BaseException:
            self._due.extend(due)
            raise
        for call in due:
            call()

    def upload(self, target: int, source: NDArray[Any]) -> None:
        """Piece by piece, so that the card takes one while the next is being staged."""
        for piece, address in _pieces(np.ascontiguousarray(source), target):
            block = self._take(piece.size)
            try:
                block[: piece.size] = piece
                self.driver.enqueue([self.driver.upload(address, block[: piece.size])])
            finally:
                self._free_after_wait(block)

    def download(self, downloads: Sequence[Download]) -> None:
        pieces = [piece for array, address in downloads for piece in _pieces(array, address)]
        for first in range(0, len(pieces), MOST_BLOCKS):
            self._download(pieces[first : first + MOST_BLOCKS])

    def _download(self, pieces: Sequence[tuple[Bytes, int]]) -> None:
        driver, blocks = self.driver, []
        try:
            for piece, _ in pieces:
                blocks.append(self._take(piece.size))
            driver.enqueue([driver.download(block[: piece.size], at) for block, (piece, at) in zip(blocks, pieces)])
            self.wait()
        except BaseException:
            for block in blocks:
                self._free_after_wait(block)
            raise
        for block, (piece, _) in zip(blocks, pieces):
            piece[...] = block[: piece.size]
            self._free[block.size].append(block)

    def _take(self, nbytes: int) -> Bytes:
        size = next(size for size in _BLOCK_SIZES if size >= nbytes)
        free = self._free[size]
        if not free and self._made[size] >= MOST_BLOCKS:
            self.wait()
        with suppress(IndexError):
            return free.pop()
        self._made[size] += 1
        return self.driver.allocate_pinned(size)

    def _free_after_wait(self, block: Bytes) -> None:
        self.after_wait(partial(self._free[block.size].append, block))
