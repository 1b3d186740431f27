"""World: the ranks that exchange tensors. This base is a process on its own, which needs no MPI."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from caffe_lite.ops.collective.polling import poll
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.schema.spec import require


class Message(NamedTuple):
    source: int
    tag: int
    values: Array


class World:
    """The arrays that the exchanges change in place are contiguous."""

    thread_safe = True
    rank = 0
    size = size_on_machine = 1

    def __init__(self, timeout: float = math.inf) -> None:
        self.timeout = timeout  # seconds, for each wait
        self.lock = threading.Lock()  # held for the whole of a collective
        self._inbox: list[Message] = []
        self._inbox_lock = threading.Lock()
        self._clones: dict[str, World] = {}
        self.started = 0  # exchanges in the background

    def agree(self, step: str, number: int = 0, timeout: float | None = None) -> Array:
        """Waits for every rank to be at this step, and gives their numbers. It comes before each exchange."""
        return np.array([number])

    def sum(self, values: Array) -> None:
        pass

    def broadcast(self, values: Array, root: int) -> None:
        pass

    def gather(self, values: Array, rows: Array) -> Array:
        """Every rank's rows in order, given how many each has."""
        joined = np.empty((rows.sum(), *values.shape[1:]), values.dtype)
        for rank, part in enumerate(np.split(joined, np.cumsum(rows)[:-1])):
            if rank == self.rank:
                part[...] = values
            self.broadcast(part, rank)
        return joined

    def clone(self, name: str, timeout: float) -> World:
        """The same ranks, with exchanges that are independent of this world's. Each name has one such world."""
        self.agree(f"the {'reuse' if name in self._clones else 'creation'} of a world", timeout=timeout)
        if name not in self._clones:
            self._clones[name] = self._duplicate()
        self._clones[name].timeout = timeout
        return self._clones[name]

    def _duplicate(self) -> World:
        return World()

    def start(self, exchange: Callable[[World], None]) -> Future[None]:
        """Makes an exchange while the caller goes on. Such exchanges take turns, in a world of their own."""
        future: Future[None] = Future()
        exchange(self)
        future.set_result(None)
        return future

    def require_rank(self, role: str, rank: int) -> None:
        require(0 <= rank < self.size, f"{role} {rank} is not among the {self.size} ranks")

    def send(self, values: Array, target: int, tag: int) -> None:
        with self._inbox_lock:
            self._inbox.append(Message(self.rank, tag, values.copy()))

    def receive(self, source: int, tag: int) -> Message:
        """The oldest such message. A negative source or tag stands for any."""
        found: list[Message] = []

        def take() -> bool:
            self._collect()
            with self._inbox_lock:
                for at, message in enumerate(self._inbox):
                    if (source < 0 or source == message.source) and (tag < 0 or tag == message.tag):
                        found.append(self._inbox.pop(at))
                        return True
                self._require_sender(source)
            return False

        poll(take, "a tensor", self.timeout)
        return found[0]

    def _collect(self) -> None:
        """Moves what other ranks have sent to the inbox."""

    def _require_sender(self, source: int) -> None:
        require(self.size > 1, "nothing was sent, and there is no other rank")
