"""World: the ranks of an MPI job, and the exchanges between them."""

from __future__ import annotations

import atexit
import signal
import sys
import zlib
from functools import cache
from typing import Any

import numpy as np

from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.schema.spec import OperatorError

_ENDING = -1  # no checksum has this value
_PIECE = 2**27  # items in one message, since MPI counts in 32 bits


class World:
    """Before each exchange the ranks compare what they are about to do, and a rank that exits says so in its turn.

    So ranks that disagree get an error, where MPI would wait for ever or mix up their data.
    """

    def __init__(self, mpi: Any) -> None:
        self._mpi, self._comm = mpi, mpi.COMM_WORLD.Dup()
        self.rank: int = self._comm.rank
        self.size: int = self._comm.size
        self.size_on_machine: int = self._comm.Split_type(mpi.COMM_TYPE_SHARED).size
        self._failure = ""

    def _exchange(self, step: int, number: int) -> tuple[Array, Array]:
        theirs = np.empty((self.size, 2), np.int64)
        self._comm.Allgather(np.array([step, number], np.int64), theirs)
        return theirs[:, 0], theirs[:, 1]

    def agree(self, step: str, number: int = 0) -> Array:
        """Waits for every rank to be at this step, and gives their numbers."""
        if not self._failure:
            mine = zlib.crc32(step.encode())
            steps, numbers = self._exchange(mine, number)
            if (steps == mine).all():
                return numbers
            if _ENDING in steps:
                self._failure = f"rank {np.argmax(steps == _ENDING)} has ended"
            else:
                self._failure = f"rank {np.argmax(steps != mine)} is at another operator, or has other shapes or types"
        raise OperatorError(f"{self._failure}, while rank {self.rank} is at {step[:200]}")

    def leave(self) -> None:
        if not (self._failure or self._mpi.Is_finalized()):
            self._exchange(_ENDING, 0)

    def sum(self, values: Array) -> None:
        """In place, on a contiguous array."""
        flat = values.reshape(-1)
        for start in range(0, flat.size, _PIECE):
            self._comm.Allreduce(self._mpi.IN_PLACE, flat[start : start + _PIECE])

    def broadcast(self, values: Array, root: int) -> None:
        """In place, on a contiguous array."""
        flat = values.reshape(-1).view(np.uint8)
        for start in range(0, flat.size, _PIECE):
            self._comm.Bcast(flat[start : start + _PIECE], root)

    def gather(self, values: Array, rows: Array) -> Array:
        """Every rank's rows in order, given how many each has."""
        joined = np.empty((rows.sum(), *values.shape[1:]), values.dtype)
        for rank, part in enumerate(np.split(joined, np.cumsum(rows)[:-1])):
            if rank == self.rank:
                part[...] = values
            self.broadcast(part, rank)
        return joined


@cache
def end_job_on_exception() -> None:
    """From now on, an exception that nothing catches kills this process, for which `mpiexec` ends the other ranks.

    A plain exit would leave them waiting: in an exchange, or, before this rank has started MPI, in its start.
    """
    report = sys.excepthook

    def end(*exception: Any) -> None:
        report(*exception)
        if sys._getframe().f_back is None:  # else an extension is only printing an error, and the program goes on
            sys.stderr.flush()
            sys.stdout.flush()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

    sys.excepthook = end
    atexit.register(setattr, sys, "excepthook", report)


@cache
def join() -> World:
    """Starts MPI."""
    try:
        from mpi4py import MPI
    except ImportError as error:
        raise OperatorError(f"MPI needs `pip install 'caffe_lite[mpi]'` and an MPI library ({error})") from None
    except RuntimeError as error:  # how mpi4py's wheels say that they found no library
        advice = "`pip install mpich`, or install your system's MPI"
        raise OperatorError(f"mpi4py has no usable MPI library: {advice} ({error})") from None
    world = World(MPI)
    if world.size > 1:
        end_job_on_exception()
        atexit.register(world.leave)
    return world
