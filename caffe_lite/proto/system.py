"""The calls on open files that differ between Windows and the other systems."""

from __future__ import annotations

import errno
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)

if sys.platform == "win32":
    import msvcrt

    _LOCKED_BYTE = 1 << 40  # a lock there stops readers too, so it lies beyond the contents
    _seeking = threading.Lock()

    def read_at(descriptor: int, size: int, at: int) -> bytes:
        with _seeking:
            os.lseek(descriptor, at, os.SEEK_SET)
            return os.read(descriptor, size)

    def lock(descriptor: int, *, wait: bool) -> None:
        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)

    def unlock(descriptor: int) -> None:
        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def read_at(descriptor: int, size: int, at: int) -> bytes:
        """It doesn't use the file's position, which forked processes share."""
        return os.pread(descriptor, size, at)

    def lock(descriptor: int, *, wait: bool) -> None:
        """Excludes other threads and processes. The system releases it if the process is killed."""
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)

    def unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def _open(path: os.PathLike[str], flags: int) -> int:
    # In text mode Windows would cut a last byte of 0x1A off the file.
    return os.open(path, flags | getattr(os, "O_BINARY", 0), 0o666)


@contextmanager
def opened(path: os.PathLike[str], flags: int) -> Iterator[int]:
    descriptor = _open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def start_writing_out(file: BinaryIO, nbytes: int) -> None:
    """Lets the disk begin on the last bytes that were written, so that a later `fsync` has less to wait for."""
    if sys.platform == "linux":
        with suppress(OSError):  # as for a pipe
            os.posix_fadvise(file.fileno(), file.tell() - nbytes, nbytes, os.POSIX_FADV_DONTNEED)


def wait_for_lock(descriptor: int) -> None:
    """Where the file system has locks."""
    try:
        lock(descriptor, wait=True)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise


def exclusively(path: os.PathLike[str], flags: int, work: Callable[[int], object]) -> None:
    """Calls `work` with the open and locked file. A context manager could be left holding the lock by Ctrl-C."""
    descriptor = _open(path, flags)
    try:
        try:
            wait_for_lock(descriptor)
            work(descriptor)
        finally:
            with suppress(OSError):  # closing would not do, since a forked process may have the descriptor too
                unlock(descriptor)
    finally:
        os.close(descriptor)
