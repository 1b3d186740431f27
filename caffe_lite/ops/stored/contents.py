"""What a blob may hold, and Save may write, besides a tensor or bytes."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TypeVar

from caffe_lite._ext.blob import Blob
from caffe_lite.ops.spec import OperatorError, require
from caffe_lite.proto.db import DatabaseError, Mode, create_db

T = TypeVar("T")


def content_of(blob: Blob, name: str, kind: type[T]) -> T:
    if not blob.is_type(kind):
        raise OperatorError(f"{name!r} holds {blob.type_name}, not a {kind.__name__}")
    return blob.get(kind)


@dataclass
class Counter:
    count: int = 0


@dataclass
class AtomicBool:
    value: bool = False


class Mutex:
    """A token. A workspace runs one operator at a time, so there is nothing left to lock."""


class DBReader:
    """Reads a database round and round: every `num_shards`th record, starting from record `shard_id`."""

    def __init__(self, db_type: str, source: str | os.PathLike[str], num_shards: int = 1, shard_id: int = 0) -> None:
        require(0 <= shard_id < num_shards, f"there is no shard {shard_id} of {num_shards}")
        self.source, self.num_shards, self.shard_id = os.fspath(source), num_shards, shard_id
        self.database = create_db(db_type, source, Mode.read)
        self.cursor = self.database.new_cursor()
        self.skip(shard_id)

    def skip(self, count: int) -> None:
        while count > 0 and self.cursor.valid():
            self.cursor.next()
            count -= 1

    def read(self) -> memoryview:
        """The next value."""
        if not self.cursor.valid():
            self.cursor.seek_to_first()
            self.skip(self.shard_id)
            if not self.cursor.valid():
                raise DatabaseError(
                    f"{self.source} has no records" + f" for shard {self.shard_id}" * bool(self.shard_id)
                )
        value = self.cursor.view()
        self.skip(self.num_shards)
        return value
