"""minidb: one file of records, each the sizes of its key and value as two int32, then the key and the value."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from caffe_lite.proto.atomic import atomic_write
from caffe_lite.proto.db.base import Database, DatabaseError, Entry, Mode, Record, worded

_SIZES = struct.Struct("<ii")


class MiniDB(Database):
    name, is_sorted = "minidb", False

    def entries(self) -> Iterator[Entry]:
        file, at = self.file, 0
        while at < file.size:
            key_size, size = _SIZES.unpack(file.read(at, _SIZES.size))
            if key_size <= 0 or size < 0 or (at == 0 and key_size >> 20):
                fault = f"corrupt at byte {at:,}" if at else "not a minidb database"
                raise DatabaseError(f"{self.path} is {fault}")
            value_at = at + _SIZES.size + key_size
            file.require(at := value_at + size)
            yield bytes(file.read(value_at - key_size, key_size)), value_at, size

    def begin(self) -> None:
        self._target = self.path.absolute()
        self._target.open("wb" if self.mode is Mode.new else "ab").close()

    @staticmethod
    def check(key: bytes, size: int) -> None:
        if not (0 < len(key) < 2**20 and 0 < size < 2**31):
            raise ValueError(
                f"a key must have 1 byte to 1 MiB, and a value 1 byte to 2 GiB, not {len(key)} and {size:,}"
            )

    def add(self, records: Iterable[Record]) -> None:
        before = self._target.stat().st_size
        try:
            with self._target.open("ab") as file:
                self._write(file, records)
        except BaseException:
            os.truncate(self._target, before)  # half a record would spoil all later ones
            raise

    @classmethod
    def replace(cls, path: Path, records: Iterable[Record]) -> None:
        with worded("write", path), atomic_write(path) as file:
            cls._write(file, records)

    @classmethod
    def _write(cls, file: BinaryIO, records: Iterable[Record]) -> None:
        for key, parts in records:
            cls.check(key, size := sum(map(len, parts)))
            file.writelines([_SIZES.pack(len(key), size), key, *parts])
