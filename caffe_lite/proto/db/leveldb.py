"""LevelDB: a folder of sorted tables, which the plyvel package reads and writes."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from caffe_lite.proto.atomic import replacing
from caffe_lite.proto.db.base import Database, Mode, Record
from caffe_lite.proto.db.errors import DatabaseError, worded
from caffe_lite.proto.db.snapshot import Entry

_opening, _writing = threading.RLock(), threading.RLock()


def _library() -> Any:
    try:
        import plyvel
    except ImportError:
        raise DatabaseError("LevelDB needs the plyvel package: pip install 'caffe_lite[leveldb]'") from None
    return plyvel


@contextmanager
def _worded(verb: str, path: Path) -> Iterator[None]:
    with worded(verb, path):
        try:
            yield
        except _library().Error as error:
            cause = os.fsdecode(error.args[0])
            raise OSError("another process has it open" if cause.startswith("IO error: lock ") else cause) from None


class _Store:
    """An open database. The library allows one for each folder, so all in this process share it."""

    _open: weakref.WeakValueDictionary[tuple[int, int], _Store] = weakref.WeakValueDictionary()

    def __init__(self, path: Path) -> None:
        self.db = _library().DB(os.fsencode(path), create_if_missing=True, paranoid_checks=True)
        weakref.finalize(self, self.db.close)

    @classmethod
    def at(cls, path: Path) -> _Store:
        def identity() -> tuple[int, int]:
            status = (path / "LOCK").stat()
            return status.st_dev, status.st_ino

        with _opening:
            store = cls._open.get(identity()) if (path / "LOCK").exists() else None
            store = store or cls(path.absolute())
            cls._open[identity()] = store
            return store

    def write(self, records: Iterable[Record], *, alone: bool = False) -> None:
        """All of them or none; `alone` also removes every other record."""
        with self.db.write_batch(transaction=True, sync=True) as batch:
            for key in self.db.iterator(include_value=False) if alone else ():
                batch.delete(key)
            for key, parts in records:
                batch.put(key, b"".join(parts))


class _Snapshot:
    """The records as they were when it was opened. An entry holds its value itself, in place of where that lies."""

    def __init__(self, marker: Path) -> None:
        self.path = marker.parent
        if not marker.is_file():
            raise DatabaseError(f"{self.path} {'is not a LevelDB' if self.path.exists() else 'does not exist'}")
        with _worded("read", self.path):
            self._store: _Store | None = _Store.at(self.path)
            self._view = self._store.db.snapshot()

    @cached_property
    def size(self) -> int:
        """Of the records; the files are compressed."""
        return sum(len(key) + size for key, _, size in self.entries())

    def entries(self) -> Iterator[Entry]:
        with _worded("read", self.path):
            self._require_open()
            for key, value in self._view.iterator(verify_checksums=True, fill_cache=False):
                yield key, value, len(value)
                self._require_open()

    def _require_open(self) -> None:
        if self._store is None:
            raise ValueError("it is closed")

    def read(self, value: bytes, size: int) -> memoryview:
        return memoryview(value)[:size]

    def close(self) -> None:
        self._view = self._store = None


class LevelDB(Database):
    name, is_sorted, snapshot = "leveldb", True, _Snapshot

    @staticmethod
    def data_file(path: Path) -> Path:
        return path / "CURRENT"

    def begin(self) -> None:
        if self.mode is Mode.new and self.data_file(self.path).exists():
            raise ValueError("it exists already")
        with _worded("write", self.path):
            self._store: _Store | None = _Store.at(self.target)

    @staticmethod
    def check(key: bytes, size: int) -> None:
        if max(len(key), size) >= 2**31:
            raise ValueError(f"a key and a value must be under 2 GiB, not {len(key):,} and {size:,} bytes")

    def move_in(self, pending: list[Record]) -> None:
        with _writing, _worded("write", self.path):
            _Store.at(self.target).write(records := list(pending))
            del pending[: len(records)]

    def close(self) -> None:
        super().close()
        self._store = None

    @classmethod
    def replace(cls, path: Path, records: Iterable[Record]) -> None:
        with _writing, _worded("write", path):
            if path.exists():
                _Store.at(path).write(records, alone=True)
                return
            with replacing(path) as draft:
                store = _Store(draft)
                with closing(store.db):
                    store.write(records)
