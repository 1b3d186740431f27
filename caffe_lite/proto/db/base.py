"""What the formats share: cursors and transactions."""

from __future__ import annotations

import gc
import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from itertools import count, islice
from typing import TYPE_CHECKING, ClassVar, TypeAlias

from caffe_lite.proto.db.errors import DatabaseError, worded

if TYPE_CHECKING:
    from pathlib import Path

    from caffe_lite.proto.db.snapshot import Entry, Records
    from caffe_lite.proto.tensors import Parts

Record: TypeAlias = tuple[bytes, "Parts"]  # a key and its value

BYTES_PER_COMMIT = 1 << 26

_transactions: weakref.WeakValueDictionary[int, Transaction] = weakref.WeakValueDictionary()
_serial_numbers = count()
_writers: weakref.WeakSet[Database] = weakref.WeakSet()


class Mode(Enum):
    read = 0
    write = 1  # adds to what is there
    new = 2


class Database:
    """A subclass is a format. Reading sees the records that were there when it was opened."""

    name: ClassVar[str]
    is_sorted: ClassVar[bool]
    snapshot: ClassVar[type[Records]]

    def __init__(self, path: Path, mode: Mode) -> None:
        self.path, self.mode = path, Mode(mode)
        self._owed: list[Record] = []  # those of dropped transactions, until they are written
        if self.mode is Mode.read:
            self.file = self.snapshot(self.data_file(path))
        else:
            self.target = path.absolute()
            with worded("write", path):
                self.begin()
            _writers.add(self)

    @staticmethod
    def data_file(path: Path) -> Path:
        return path

    def begin(self) -> None:
        """Makes the database if need be."""
        raise NotImplementedError

    def check(self, key: bytes, size: int) -> None:
        """Raises ValueError unless the format can hold this key, and a value of this size."""
        raise NotImplementedError

    def move_in(self, pending: list[Record]) -> None:
        """Adds the records, and takes them off the list once they are on the disk. Other threads may append to it."""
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
        return Transaction(self)

    def close(self) -> None:
        """Commits what is pending."""
        self._commit([])
        for transaction in _live_transactions():
            if transaction._database is self:
                transaction.commit()
        if self.mode is Mode.read:
            self.file.close()

    def _commit(self, pending: list[Record]) -> None:
        collecting = gc.isenabled()
        try:
            gc.disable()  # if it dropped a transaction now, that one's commit would wait for this thread's lock
            with worded("write", self.path):
                for records in filter(None, (self._owed, pending)):
                    self.move_in(records)
        finally:
            if collecting:
                gc.enable()

    def _inherit(self, pending: list[Record]) -> None:
        if pending:
            self._owed += pending
            pending.clear()
            self._commit([])


class Cursor:
    """Goes through the records: in the order that they were written for minidb, and by key for the others."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.seek_to_first()

    def seek_to_first(self) -> None:
        self._step(self._database.file.entries(), 0)

    def next(self) -> None:
        """After an error it stays where it was."""
        if self._entry is not None:
            following = self.index + 1
            self._step(self._entries or islice(self._database.file.entries(), following, None), following)

    def _step(self, entries: Iterator[Entry], index: int) -> None:
        self._entries: Iterator[Entry] | None = None  # after an exception a generator would seem to be at its end
        self._entry, self.index, self._entries = next(entries, None), index, entries

    def next_views(self, most: int) -> list[memoryview]:
        """Goes on by up to so many records, but not past the last, and gives their values."""
        entries, self._entries = self._entries, None
        views, entry, read = [], self._entry, self._database.file.read
        for entry in islice(entries or (), most):
            views.append(read(entry[1], entry[2]))
        self._entry, self.index, self._entries = entry, self.index + len(views), entries
        return views

    def supports_seek(self) -> bool:
        return self._database.is_sorted

    def valid(self) -> bool:
        return self._entry is not None

    def key(self) -> bytes:
        return self._current()[0]

    def value(self) -> bytes:
        return bytes(self.view())

    def view(self, most: int | None = None) -> memoryview:
        """The value, or its first bytes, without a copy."""
        _, at, size = self._current()
        return self._database.file.read(at, size if most is None else min(size, most))

    def _current(self) -> Entry:
        if self._entry is None:
            raise DatabaseError(f"the cursor is past the last record of {self._database.path}")
        return self._entry


class Transaction:
    """Records to add. They are written by `commit`, when the transaction is dropped, and when many have gathered.

    Those that could not be written stay pending.
    """

    def __init__(self, database: Database) -> None:
        self._database, self._size = database, 0
        self._pending: list[Record] = []
        _transactions[next(_serial_numbers)] = self
        weakref.finalize(self, database._inherit, self._pending)

    def put(self, key: str | bytes, value: str | bytes) -> None:
        """If it raises an error, it has not taken the record."""
        key, value = (text.encode() if isinstance(text, str) else bytes(memoryview(text)) for text in (key, value))
        with worded("write", self._database.path):
            self._database.check(key, len(value))
        if self._size + len(key) + len(value) > BYTES_PER_COMMIT:
            self.commit()
        self._size += len(key) + len(value)
        self._pending.append((key, [value]))

    def commit(self) -> None:
        self._database._commit(self._pending)
        self._size = 0


def _live_transactions() -> list[Transaction]:
    """The oldest first."""
    return [transaction for reference in _transactions.valuerefs() if (transaction := reference())]


def _before_fork() -> None:
    """Either process may be the one that goes on, and only one may write what is pending."""
    for transaction in _live_transactions():
        with suppress(DatabaseError):  # the parent's next commit tries again
            transaction.commit()


def _after_fork() -> None:
    for transaction in _live_transactions():
        transaction._pending.clear()
    for database in _writers:
        database._owed.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
