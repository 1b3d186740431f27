"""minidb: one file of records, each the sizes of its key and value as two int32, then the key and the value.

A commit first writes a trailer, beyond where its records will end, that says where they start. Its last step cuts the
trailer off. So a file that has one is being added to, or its writer was killed, and it counts only up to that start.
"""

from __future__ import annotations

import errno
import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import BinaryIO

from caffe_lite._ext.messages import minidb_entries
from caffe_lite.proto.atomic import atomic_write, flush_folder, is_stream
from caffe_lite.proto.db.base import Database, Mode, Record
from caffe_lite.proto.db.errors import DatabaseError, worded
from caffe_lite.proto.db.snapshot import Entry, Snapshot
from caffe_lite.proto.drafts import clear_abandoned
from caffe_lite.proto.system import exclusively, start_writing_out

_SIZES = struct.Struct("<ii")
_TRAILER = struct.Struct("<16sQQ")  # _UNFINISHED, where the commit starts, and where the trailer itself does
_UNFINISHED = b"\xffunfinished add\xff"
_QUICKLY_CHECKED = 1 << 14  # bytes
_WRITTEN_OUT = 1 << 21  # bytes at a time

# The size and digest up to which a file held whole records, so that a commit checks only those that are newer.
_checked: dict[Path, tuple[int, int]] = {}


class _Records(Snapshot):
    def find_last_commit(self) -> None:
        at = self.size - _TRAILER.size
        if at >= 0 and len(tail := self.peek(at, _TRAILER.size)) == _TRAILER.size:
            mark, start, own_place = _TRAILER.unpack(tail)
            if mark == _UNFINISHED and start <= own_place == at:
                self.size = start

    def entries(self, at: int = 0) -> Iterator[Entry]:
        while at < self.size:
            key_size, size = _SIZES.unpack(self.read(at, _SIZES.size))
            if key_size <= 0 or size < 0 or (at == 0 and key_size >> 20):
                fault = f"corrupt at byte {at:,}" if at else "not a minidb database"
                raise DatabaseError(f"{self.path} is {fault}")
            value_at = at + _SIZES.size + key_size
            self.require(at := value_at + size)
            yield bytes(self.read(value_at - key_size, key_size)), value_at, size
            start, window = self._window
            if following := minidb_entries(window, start, at):
                yield from following
                at = following[-1][1] + following[-1][2]


def _end_of_records(path: Path) -> int:
    """Refuses a damaged file: what followed the damage could never be read, and cutting it off might lose records."""
    with closing(_Records(path)) as file:
        end, digest = _checked.get(path, (0, 0))
        if end > file.size or file.digest_of(end) != digest:
            end = 0
        try:
            for _, at, size in file.entries(end):
                end = at + size
        except DatabaseError as error:
            if error.__cause__:  # the system's failure, not the file's
                raise
            advice = f". To give up all but its whole records, cut it to {end} bytes" if end else ""
            raise DatabaseError(f"{error}, so nothing can be added{advice}") from None
        if end > _QUICKLY_CHECKED:
            _checked[path] = end, file.digest
        return end


def _write(file: BinaryIO, records: Iterable[Record]) -> None:
    waiting = 0
    for key, parts in records:
        if waiting >= _WRITTEN_OUT:
            start_writing_out(file, waiting)
            waiting = 0
        MiniDB.check(key, size := sum(map(len, parts)))
        file.writelines([_SIZES.pack(len(key), size), key, *parts])
        waiting += _SIZES.size + len(key) + size


def _append(descriptor: int, start: int, records: Sequence[Record]) -> None:
    end = start + sum(_SIZES.size + len(key) + sum(map(len, parts)) for key, parts in records)
    trailer_at = end + -end % _TRAILER.size  # within one page, which a kill cannot tear
    os.ftruncate(descriptor, start)
    os.lseek(descriptor, trailer_at, os.SEEK_SET)
    if os.write(descriptor, _TRAILER.pack(_UNFINISHED, start, trailer_at)) < _TRAILER.size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with open(descriptor, "wb", closefd=False) as file:
        file.seek(start)
        _write(file, records)
        file.flush()  # if Ctrl-C skipped the closing, a late flush could reach whichever file has the descriptor then
    os.fsync(descriptor)
    os.ftruncate(descriptor, end)
    os.fsync(descriptor)


class MiniDB(Database):
    name, is_sorted, snapshot = "minidb", False, _Records

    def begin(self) -> None:
        if self.mode is Mode.new:
            self.replace(self.path, [])  # readers keep the old file
            return
        self.target.open("ab").close()
        if is_stream(self.target):
            return
        flush_folder(self.target.parent)
        clear_abandoned(self.target.resolve())
        self.move_in([])

    @staticmethod
    def check(key: bytes, size: int) -> None:
        if not (0 < len(key) < 2**20 and 0 < size < 2**31):
            raise ValueError(
                f"a key must have 1 byte to 1 MiB, and a value 1 byte to 2 GiB, not {len(key)} and {size:,}"
            )

    def move_in(self, pending: list[Record]) -> None:
        if is_stream(self.target):
            with self.target.open("ab") as stream:
                _write(stream, records := list(pending))
            del pending[: len(records)]
        else:
            exclusively(self.target, os.O_WRONLY, partial(self._move_to, pending))

    def _move_to(self, pending: list[Record], descriptor: int) -> None:
        start = _end_of_records(self.target)
        if not os.path.samestat(os.fstat(descriptor), self.target.stat()):
            raise ValueError("another writer has just replaced it")
        if not (records := list(pending)):
            return
        try:
            _append(descriptor, start, records)
            del pending[: len(records)]
        except BaseException:
            if pending and pending[0] is records[0]:  # Ctrl-C may also come after the `del`
                os.ftruncate(descriptor, start)
            raise

    @classmethod
    def replace(cls, path: Path, records: Iterable[Record]) -> None:
        with worded("write", path), atomic_write(path) as file:
            _write(file, records)
