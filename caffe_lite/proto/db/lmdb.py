"""LMDB: a folder whose `data.mdb` holds a B-tree. The lmdb package writes it, and `btree.py` reads it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from caffe_lite.proto.atomic import flush_folder, replacing
from caffe_lite.proto.db.base import BYTES_PER_COMMIT, Database, Mode, Record
from caffe_lite.proto.db.btree import BTree
from caffe_lite.proto.db.errors import DatabaseError, worded
from caffe_lite.proto.drafts import clear_abandoned
from caffe_lite.proto.system import exclusively

_LONGEST_KEY = 511
_LOCK_FILE_SIZE = 8192
_MAP_STEP = 1 << 20  # a multiple of every page size


def _library() -> Any:
    try:
        import lmdb
    except ImportError:
        raise DatabaseError("writing LMDB needs the lmdb package: pip install 'caffe_lite[lmdb]'") from None
    return lmdb


def _write(path: Path, records: Iterable[Record], **options: bool) -> None:
    """Adds the records, in commits of a bounded size. The map grows as needed."""
    lmdb = _library()

    def commit(batch: list[tuple[bytes, bytes]]) -> None:
        while True:
            try:
                with environment.begin(write=True) as transaction:
                    transaction.cursor().putmulti(batch)
                return
            except lmdb.MapFullError:
                size = environment.info()["map_size"] * 5 // 4 + sum(len(key) + len(value) for key, value in batch)
                environment.set_mapsize((size // _MAP_STEP + 1) * _MAP_STEP)

    if options.get("subdir", True):
        path.mkdir(exist_ok=True)  # on Windows the library would garble a name beyond ASCII
    try:
        with lmdb.open(os.fsencode(path), map_size=_MAP_STEP, mode=0o777, create=False, **options) as environment:
            batch, size = [], 0
            for key, parts in records:
                value = b"".join(parts)
                LMDB.check(key, len(value))
                batch.append((key, value))
                if (size := size + len(value)) > BYTES_PER_COMMIT:
                    commit(batch)
                    batch, size = [], 0
            commit(batch)
    except lmdb.Error as error:
        raise OSError(str(error)) from None


def _reserve_lock_file(path: Path) -> None:
    """The library maps a new one that has no room on the disk yet, and on a full disk crashes as it writes there."""
    if not path.exists() or not path.stat().st_size:
        with path.open("ab") as file:
            file.write(bytes(_LOCK_FILE_SIZE))


def _in_turn(folder: Path, work: Callable[[], None]) -> None:
    """The library refuses a second thread, and of two writers that made the file one would lose its records."""
    if sys.platform == "win32":  # it cannot lock a folder
        work()
    else:
        exclusively(folder, os.O_RDONLY, lambda descriptor: work())


class LMDB(Database):
    name, is_sorted, snapshot = "lmdb", True, BTree

    @staticmethod
    def data_file(path: Path) -> Path:
        return path if path.is_file() else path / "data.mdb"

    def begin(self) -> None:
        _library()  # before anything is made
        if self.mode is Mode.new and self.data_file(self.path).exists():
            raise ValueError("it exists already")
        self.path.mkdir(exist_ok=True)
        flush_folder(self.target.parent)
        clear_abandoned(self.data_file(self.target))
        _in_turn(self.path, self._make)
        self.move_in([])

    def _make(self) -> None:
        if not self.data_file(self.path).exists():
            self.replace(self.path, [])  # the library cannot open a file that it was killed while making

    @staticmethod
    def check(key: bytes, size: int) -> None:
        if not (0 < len(key) <= _LONGEST_KEY and size < 2**31):
            raise ValueError(
                f"a key must have 1 to {_LONGEST_KEY} bytes, and a value under 2 GiB, not {len(key)} and {size:,}"
            )

    def move_in(self, pending: list[Record]) -> None:
        def move() -> None:
            _reserve_lock_file(self.target / "lock.mdb")
            _write(self.target, records := list(pending))
            del pending[: len(records)]

        _in_turn(self.target, move)

    @classmethod
    def replace(cls, path: Path, records: Iterable[Record]) -> None:
        """No system swaps two folders in one step everywhere, so in one that exists only the data file is replaced."""
        with worded("write", path):
            if not path.exists():
                with replacing(path) as draft:
                    _write(draft, records, lock=False)
                return
            with replacing(cls.data_file(path)) as draft:
                _write(draft, records, subdir=False, lock=False, sync=False)
        with suppress(OSError):  # it describes the old file; the library makes another
            (path / "lock.mdb").unlink()
