"""Readers of data sets, and saving and restoring how far they have come."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import NamedTuple

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.messages import delimited
from caffe_lite.ops.schema.spec import require
from caffe_lite.proto.caffe2_pb2 import DBReaderProto
from caffe_lite.proto.db import Database, DatabaseError, Mode, create_db
from caffe_lite.proto.tensors import as_field

# Fields of a DBReaderProto that Caffe2 doesn't know, and so skips. Older checkpoints lack the second.
_PLACE_FIELD, _PLACE = 1000, struct.Struct("<qqq")  # num_shards, shard_id, next_index
_COUNT_FIELD, _COUNT = 1001, struct.Struct("<qq")  # origin, taken


class Progress(NamedTuple):
    """The readers of all the shards started together at record `origin`, and each has taken `taken` records since."""

    num_shards: int
    shard_id: int
    next_index: int  # of the record that this one takes next
    origin: int
    taken: int


def check_shard(num_shards: int, shard_id: int) -> None:
    require(0 <= shard_id < num_shards, f"there is no shard {shard_id} of {num_shards}")


class DBReader:
    """Reads a database round and round: every `num_shards`th record, starting from record `shard_id`."""

    def __init__(self, database: Database, source: str, num_shards: int, shard_id: int) -> None:
        self.database, self.source, self.cursor = database, source, database.new_cursor()
        self.progress = Progress(num_shards, shard_id, shard_id, 0, 0)

    def read(self) -> memoryview:
        """The next value."""
        num_shards, shard_id, index, origin, taken = self.progress
        if not self._move_to(index) and not self._move_to(index := shard_id):
            raise DatabaseError(f"{self.source} has no records" + f" for shard {shard_id}" * bool(shard_id))
        value = self.cursor.view()
        self.progress = Progress(num_shards, shard_id, index + num_shards, origin, taken + 1)
        return value

    def read_many(self, count: int) -> list[memoryview]:
        values: list[memoryview] = []
        while len(values) < count:
            values.append(self.read())
            num_shards, shard_id, index, origin, taken = self.progress
            if num_shards == 1 and (more := self.cursor.next_views(count - len(values))):
                self.progress = Progress(num_shards, shard_id, index + len(more), origin, taken + len(more))
                values += more
        return values

    def resumed(self, saved: SavedReader) -> DBReader:
        """A reader of the same database and shard that has come as far as the saved one."""
        num_shards, shard_id = self.progress[:2]
        reader, then = DBReader(self.database, self.source, num_shards, shard_id), saved.progress
        by_key = saved.key and self.database.is_sorted and (saved.source == self.source or not then)
        index = reader._find(saved.key) if by_key else then.next_index if then else 0
        then = then or Progress(num_shards, index % num_shards, index, 0, index // num_shards)
        if (then.num_shards, then.next_index) != (
            num_shards,
            index,
        ):
            # The records are dealt anew, from the first that no shard had taken.
            origin = max(0, index - (then.shard_id - then.origin) % then.num_shards)
            reader._start(origin, 0)
        elif then.shard_id != shard_id:
            reader._start(then.origin, then.taken)
        else:
            reader.progress = then
        return reader

    def serialized(self, name: str) -> bytes:
        """A DBReaderProto. It is written by hand, since a path or a key need not be the text that proto2 wants."""
        fields = {
            DBReaderProto.NAME_FIELD_NUMBER: name.encode(),
            DBReaderProto.SOURCE_FIELD_NUMBER: self.source.encode(errors="surrogateescape"),
            DBReaderProto.DB_TYPE_FIELD_NUMBER: self.database.name.encode(),
        }
        if self.database.is_sorted and self._move_to(self.progress.next_index):
            fields[DBReaderProto.KEY_FIELD_NUMBER] = self.cursor.key()
        fields |= {_PLACE_FIELD: _PLACE.pack(*self.progress[:3]), _COUNT_FIELD: _COUNT.pack(*self.progress[3:])}
        return b"".join(part for number, value in fields.items() for part in as_field(number, [value]))

    def _start(self, origin: int, taken: int) -> None:
        """Shards may differ in length, so each comes round at its own time."""
        num_shards, shard_id = self.progress[:2]
        index = origin + (shard_id - origin) % num_shards + taken * num_shards
        if not self._move_to(index) and (shard := range(shard_id, self.cursor.index, num_shards)):
            index = shard[index // num_shards % len(shard)]
        self.progress = Progress(num_shards, shard_id, index, origin, taken)

    def _move_to(self, index: int) -> bool:
        """Whether there is such a record."""
        if index < self.cursor.index:
            self.cursor.seek_to_first()
        while self.cursor.index < index and self.cursor.valid():
            self.cursor.next()
        return self.cursor.valid()

    def _find(self, key: bytes) -> int:
        while self.cursor.valid() and self.cursor.key() < key:
            self.cursor.next()
        return self.cursor.index


def reader_in(blob: Blob | None) -> DBReader | None:
    return blob.get(DBReader) if blob is not None and blob.is_type(DBReader) else None


@dataclass(frozen=True)
class SavedReader:
    """What a checkpoint has of a reader. Caffe2 saves no `progress`, and a `key` only for LMDB."""

    db_type: str
    source: str
    key: bytes
    progress: Progress | None

    @classmethod
    def parse(cls, message: memoryview) -> SavedReader:
        def field(number: int) -> bytes:
            return b"".join(delimited(message, number)[-1:])

        progress = None
        if len(place := field(_PLACE_FIELD)) == _PLACE.size:
            num_shards, shard_id, index = _PLACE.unpack(place)
            check_shard(num_shards, shard_id)
            index += (shard_id - index) % num_shards  # in an older checkpoint it stops at the last record
            count = field(_COUNT_FIELD)
            origin, taken = _COUNT.unpack(count) if len(count) == _COUNT.size else (0, index // num_shards)
            require(all(0 <= each < 2**62 for each in (index, origin, taken)), "its position is corrupt")
            progress = Progress(num_shards, shard_id, index, origin, taken)
        db_type = field(DBReaderProto.DB_TYPE_FIELD_NUMBER).decode()
        source = field(DBReaderProto.SOURCE_FIELD_NUMBER).decode(errors="surrogateescape")
        return cls(db_type, source, field(DBReaderProto.KEY_FIELD_NUMBER), progress)

    def restore(self, own: DBReader | None) -> DBReader:
        """The program's own reader decides the database and the shard. Without one they are those that were saved."""
        if own is None:
            shard = self.progress[:2] if self.progress else (1, 0)
            own = DBReader(create_db(self.db_type, self.source, Mode.read), self.source, *shard)
        return own.resumed(self)
