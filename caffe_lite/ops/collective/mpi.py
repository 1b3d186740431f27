"""MpiWorld: the ranks of an MPI job, and how such a job starts and ends."""

from __future__ import annotations

import atexit
import os
import queue
import signal
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.ops.collective.polling import poll
from caffe_lite.ops.collective.world import Message, World
from caffe_lite.ops.schema.dtypes import BY_CODE, CODES, Array
from caffe_lite.ops.schema.spec import OperatorError, require

_ENDING = -1  # no checksum and no user's tag has this value
_PIECE = 2**20  # items in one call; MPI counts in 32 bits, and takes new memory for a larger sum each time
_SMALL = 2**12  # bytes that MPI keeps for a receiver that is busy
_HEADER, _PAYLOAD = range(2)  # MPI's tags. A header is the user's tag, the type, the number of axes and their sizes
_HEADER_SIZE = 3 + RANK_LIMIT

# Whether the launcher of MPICH, Intel MPI, Microsoft MPI, Open MPI or Slurm started this process.
launched = any(name in os.environ for name in ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"))


def _header(*items: int) -> Array:
    return np.array([*items, *[0] * (_HEADER_SIZE - len(items))], np.int64)


def _pieces(values: Array) -> Iterator[Array]:
    flat = values.reshape(-1)
    return (flat[start : start + _PIECE] for start in range(0, flat.size, _PIECE))


def _bytes_of(values: Array) -> Array:
    return values.reshape(-1).view(np.uint8)


class _Worker:
    """A thread that does jobs in order. An executor's would be joined at exit, before the rank says that it ends."""

    def __init__(self, mpi: Any) -> None:
        require(mpi.Query_thread() == mpi.THREAD_MULTIPLE, "MPI must be started with MPI_THREAD_MULTIPLE")
        self._jobs: queue.SimpleQueue[tuple[Callable[[], None], Future[None]]] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, job: Callable[[], None]) -> Future[None]:
        future: Future[None] = Future()
        self._jobs.put((job, future))
        return future

    def _work(self) -> None:
        while True:
            job, future = self._jobs.get()
            try:
                job()
            except Exception as error:
                future.set_exception(error)
            else:
                future.set_result(None)


class MpiWorld(World):
    """Before each exchange the ranks compare what they are about to do, and a rank that exits says so in its turn.

    So ranks that disagree get an error, where MPI would wait for ever or mix up their data.
    """

    def __init__(self, mpi: Any, comm: Any, size_on_machine: int, family: list[MpiWorld]) -> None:
        """`family` is all the worlds of this process, which this one joins."""
        super().__init__()
        self._mpi, self._comm, self._family = mpi, comm, family
        self.rank, self.size, self.size_on_machine = comm.rank, comm.size, size_on_machine
        self._others = set(range(self.size)) - {self.rank}
        self._ended: set[int] = set()
        self._failure = ""
        self._abandoned: list[Any] = []  # the requests of waits that were broken off, with their memory
        self._last_exchange: Future[None] | None = None
        self._last_sends: dict[tuple[int, int], Future[None]] = {}  # by target and tag
        self._posting = threading.Lock()  # keeps a header and its payload together
        family.append(self)

    def _wait(self, requests: list[Any], what: str, timeout: float | None = None) -> None:
        def is_done() -> bool:
            self._collect()
            return bool(self._mpi.Request.Testall(requests))

        try:
            poll(is_done, what, timeout or self.timeout)
        except BaseException:
            self._abandoned += requests
            self._failure = f"an earlier wait for {what} was broken off"
            raise

    # Collectives

    def _announce(self, step: int, number: int) -> tuple[Any, Array]:
        theirs = np.empty((self.size, 2), np.int64)
        return self._comm.Iallgather(np.array([step, number], np.int64), theirs), theirs

    def agree(self, step: str, number: int = 0, timeout: float | None = None) -> Array:
        if not self._failure:
            mine = zlib.crc32(step.encode())
            request, theirs = self._announce(mine, number)
            self._wait([request], "the other ranks", timeout)
            steps, numbers = theirs.T
            if (steps == mine).all():
                return np.asarray(numbers)
            if _ENDING in steps:
                self._failure = f"rank {np.argmax(steps == _ENDING)} has ended"
            else:
                self._failure = f"rank {np.argmax(steps != mine)} is at another operator, or has other shapes or types"
        raise OperatorError(f"{self._failure}, while rank {self.rank} is at {step[:200]}")

    def sum(self, values: Array) -> None:
        for piece in _pieces(values):
            self._comm.Allreduce(self._mpi.IN_PLACE, piece)

    def broadcast(self, values: Array, root: int) -> None:
        for piece in _pieces(_bytes_of(values)):
            self._comm.Bcast(piece, root)

    def _duplicate(self) -> World:
        return MpiWorld(self._mpi, self._comm.Dup(), self.size_on_machine, self._family)

    @cached_property
    def _background(self) -> tuple[_Worker, World]:
        return _Worker(self._mpi), self.clone("", self.timeout)

    def start(self, exchange: Callable[[World], None]) -> Future[None]:
        worker, world = self._background
        self.started += 1
        self._last_exchange = worker.submit(partial(exchange, world))
        return self._last_exchange

    # From one rank to another

    @cached_property
    def _sender(self) -> _Worker:
        return _Worker(self._mpi)

    def send(self, values: Array, target: int, tag: int) -> None:
        """MPI moves a large tensor only while both ranks attend to it. On this side a thread does."""
        if target == self.rank:
            return super().send(values, target, tag)
        if before := self._last_sends.get((target, tag)):
            before.result()
        require(target not in self._ended, f"rank {target} has ended")
        header, items = _header(tag, CODES[values.dtype], values.ndim, *values.shape), _bytes_of(values.copy())
        post = self._comm.Isend if values.nbytes <= _SMALL else self._comm.Issend
        with self._posting:
            announcement = [post(header, target, _HEADER)]
            payload = [self._comm.Isend(piece, target, _PAYLOAD) for piece in _pieces(items)]

        def attend() -> None:
            self._wait(announcement, f"rank {target}")
            self._wait(payload, f"rank {target}")  # with short pauses again, now that the receiver is there

        if not self._mpi.Request.Testall([*announcement, *payload]):
            self._last_sends[target, tag] = self._sender.submit(attend)

    def _collect(self) -> None:
        """In all the worlds, since the rank that this one waits for may first have to get rid of a tensor."""
        for world in self._family:
            with world._inbox_lock:
                world._fill_inbox()

    def _fill_inbox(self) -> None:
        status = self._mpi.Status()
        while self._comm.Iprobe(self._mpi.ANY_SOURCE, _HEADER, status):
            header, source = _header(), status.source
            self._comm.Recv(header, source, _HEADER)
            tag, code, axes, *sizes = header.tolist()
            if tag == _ENDING:
                self._ended.add(source)
                continue
            values = np.empty(sizes[:axes], BY_CODE[code])
            for piece in _pieces(_bytes_of(values)):
                self._comm.Recv(piece, source, _PAYLOAD)
            self._inbox.append(Message(source, tag, values))

    def _require_sender(self, source: int) -> None:
        super()._require_sender(source)
        require(source not in self._ended, f"rank {source} has ended without sending it")
        require(self._ended != self._others, "all the other ranks have ended without sending it")

    # The end

    def leave(self) -> None:
        """Tells the other ranks, in all the worlds, and waits for them to end too."""
        if self._mpi.Is_finalized():
            return
        worlds, requests = self._family, []
        if any(world._abandoned or (world._last_exchange and not world._last_exchange.done()) for world in worlds):
            print(f"rank {self.rank} exits in the middle of an exchange, which ends the job", file=sys.stderr)
            _end_job()
        for world in worlds:
            requests += [world._comm.Isend(_header(_ENDING), rank, _HEADER) for rank in world._others]
            if not world._failure:
                requests.append(world._announce(_ENDING, 0)[0])
        sends = [future for world in worlds for future in world._last_sends.values()]

        def all_have_ended() -> bool:
            self._collect()
            told = self._mpi.Request.Testall(requests) and all(future.done() for future in sends)
            return told and all(world._ended == world._others for world in worlds)

        poll(all_have_ended, "the other ranks")


def _end_job() -> None:
    """Kills this process, for which `mpiexec` ends the other ranks."""
    sys.stderr.flush()
    sys.stdout.flush()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)


@cache
def end_job_on_exception() -> None:
    """From now on, an exception that nothing catches ends the job.

    A plain exit would leave the others waiting: in an exchange, or, before this rank has started MPI, in its start.
    """
    report = sys.excepthook

    def end(*exception: Any) -> None:
        report(*exception)
        if sys._getframe().f_back is None:  # else an extension is only printing an error, and the program goes on
            _end_job()

    sys.excepthook = end
    atexit.register(setattr, sys, "excepthook", report)


@cache
def join() -> MpiWorld:
    """Starts MPI."""
    try:
        from mpi4py import MPI
    except ImportError as error:
        raise OperatorError(f"MPI needs `pip install 'caffe_lite[mpi]'` and an MPI library ({error})") from None
    except RuntimeError as error:  # how mpi4py's wheels say that they found no library
        advice = "`pip install mpich`, or install your system's MPI"
        raise OperatorError(f"mpi4py has no usable MPI library: {advice} ({error})") from None
    comm = MPI.COMM_WORLD.Dup()
    world = MpiWorld(MPI, comm, comm.Split_type(MPI.COMM_TYPE_SHARED).size, [])
    if world.size > 1:
        end_job_on_exception()
        atexit.register(world.leave)
    return world
