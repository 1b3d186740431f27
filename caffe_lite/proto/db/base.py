"""What the formats share: cursors, transactions, and reading a file that may be damaged."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import TYPE_CHECKING, ClassVar, TypeAlias

if TYPE_CHECKING:
    from pathlib import Path

    from caffe_lite.proto.tensors import Parts

Record: TypeAlias = tuple[bytes, "Parts"]  # a key and its value
Entry: TypeAlias = tuple[bytes, int, int]  # a key, and its value's place and size in the file

_READ_AHEAD = 1 << 16
BYTES_PER_COMMIT = 1 << 26


class DatabaseError(RuntimeError):
    """Says which database, and what is wrong."""


class Mode(Enum):
    read = 0
    write = 1  # adds to what is there
    new = 2


@contextmanager
def worded(verb: str, path: Path) -> Iterator[None]:
    """Turns the system's errors into a DatabaseError."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise DatabaseError(f"cannot {verb} {path}: {getattr(error, 'strerror', None) or error}") from error


class File:
    """A file to read at any place. It is not mapped, so one that shrinks meanwhile gives an error and no crash."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise DatabaseError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
        with worded("read", path):
            self._file = path.open("rb", buffering=0)
        self.path, self.size = path, os.fstat(self._file.fileno()).st_size
        self.close = weakref.finalize(self, self._file.close)
        self._window, self._lock = (0, memoryview(b"")), threading.Lock()

    def read(self, at: int, size: int) -> memoryview:
        start, window = self._window
        if start <= at and at + size <= start + len(window):
            return window[at - start : at - start + size]
        self.require(at + size)
        with self._lock, worded("read", self.path):
            self._file.seek(at)
            window = memoryview(self._file.read(max(size, _READ_AHEAD)))
        if len(window) < size:
            raise DatabaseError(f"{self.path} was truncated while it was read")
        if size < _READ_AHEAD:
            self._window = at, window
        return window[:size]

    def require(self, end: int) -> None:
        if end > self.size:
            raise DatabaseError(f"{self.path} is truncated: it has {self.size:,} bytes, and needs at least {end:,}")


class Database:
    """A subclass is a format. Reading sees the file that was there when it was opened."""

    name: ClassVar[str]
    is_sorted: ClassVar[bool]

    def __init__(self, path: Path, mode: Mode) -> None:
        self.path, self.mode = path, Mode(mode)
        self._transactions: weakref.WeakSet[Transaction] = weakref.WeakSet()
        if self.mode is Mode.read:
            self.file = File(self.data_file(path))
        else:
            with worded("write", path):
                self.begin()

    @staticmethod
    def data_file(path: Path) -> Path:
        return path

    def entries(self) -> Iterator[Entry]:
        raise NotImplementedError

    def begin(self) -> None:
        """Makes the database if need be."""
        raise NotImplementedError

    def check(self, key: bytes, size: int) -> None:
        """Raises ValueError unless the format can hold this key, and a value of this size."""
        raise NotImplementedError

    def add(self, records: Iterable[Record]) -> None:
        raise NotImplementedError

    @classmethod
    def replace(cls, path: Path, records: Iterable[Record]) -> None:
        """Makes these records the database's only ones, or changes nothing."""
        raise NotImplementedError

    def new_cursor(self) -> Cursor:
        if self.mode is not Mode.read:
            raise DatabaseError(f"{self.path} was opened for writing; a cursor needs Mode.read")
        return Cursor(self)

    def new_transaction(self) -> Transaction:
        if self.mode is Mode.read:
            raise DatabaseError(f"{self.path} was opened for reading; a transaction needs Mode.write or Mode.new")
        self._transactions.add(transaction := Transaction(self))
        return transaction

    def close(self) -> None:
        """Commits what is pending."""
        for transaction in list(self._transactions):
            transaction.commit()
        if self.mode is Mode.read:
            self.file.close()


class Cursor:
    """Goes through the records: in the order that they were written for minidb, and by key for LMDB."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.seek_to_first()

    def seek_to_first(self) -> None:
        self._entries, self.index = self._database.entries(), -1
        self.next()

    def next(self) -> None:
        self._entry = next(self._entries, None)
        self.index += 1

    def supports_seek(self) -> bool:
        return self._database.is_sorted

    def valid(self) -> bool:
        return self._entry is not None

    def key(self) -> bytes:
        return self._current()[0]

    def value(self) -> bytes:
        return bytes(self.view())

    def view(self) -> memoryview:
        """The value, without a copy."""
        _, at, size = self._current()
        return self._database.file.read(at, size)

    def _current(self) -> Entry:
        if self._entry is None:
            raise DatabaseError(f"the cursor is past the last record of {self._database.path}")
        return self._entry


class Transaction:
    """Records to add. They are written by `commit`, when the transaction is dropped, and when many have gathered."""

    def __init__(self, database: Database) -> None:
        self._database, self._size = database, 0
        self._pending: list[Record] = []
        weakref.finalize(self, self._write, database, self._pending)

    def put(self, key: str | bytes, value: str | bytes) -> None:
        key, value = (text.encode() if isinstance(text, str) else bytes(memoryview(text)) for text in (key, value))
        with worded("write", self._database.path):
            self._database.check(key, len(value))
        self._pending.append((key, [value]))
        self._size += len(key) + len(value)
        if self._size > BYTES_PER_COMMIT:
            self.commit()

    def commit(self) -> None:
        self._size = 0
        self._write(self._database, self._pending)

    @staticmethod
    def _write(database: Database, pending: list[Record]) -> None:
        records, pending[:] = list(pending), []
        if records:
            with worded("write", database.path):
                database.add(records)
