"""LMDB: a folder whose `data.mdb` holds a B-tree. The lmdb package writes it.

It is read here, because the library crashes on a damaged file, and refuses one that the program also has open.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from caffe_lite.proto.atomic import replacing
from caffe_lite.proto.db.base import BYTES_PER_COMMIT, Database, DatabaseError, Entry, Mode, Record, worded

_MAGIC, _VERSION = 0xBEEFC0DE, 1
# Each of the first two pages: magic, version, page size; the main tree's flags, depth, records and root; the commit.
_META = struct.Struct("<16xII16xI44x4xHH24xQQ8xQ")
_PAGE = struct.Struct("<10xHH2x")  # its kind, and where the offsets of its nodes end
_NODE = struct.Struct("<IHH")  # the value's size, flags, the key's size; in a branch the first two are a page's number
_BRANCH, _LEAF = 1, 2
_ON_OWN_PAGES = 1  # a node's flag
_DEEPEST = 32
_LONGEST_KEY = 511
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
        with lmdb.open(str(path), map_size=_MAP_STEP, mode=0o777, create=False, **options) as environment:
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


class LMDB(Database):
    name, is_sorted = "lmdb", True

    @staticmethod
    def data_file(path: Path) -> Path:
        return path if path.is_file() else path / "data.mdb"

    def entries(self) -> Iterator[Entry]:
        first = _META.unpack(self.file.read(0, _META.size))
        if first[0] != _MAGIC:
            raise DatabaseError(f"{self.path} is not an LMDB database")
        if first[1] != _VERSION:
            raise DatabaseError(f"{self.path} has version {first[1]} of LMDB's format; Caffe2's is {_VERSION}")
        second = _META.unpack(self.file.read(first[2], _META.size))
        magic, _, page_size, flags, depth, count, root, _ = max(first, second, key=lambda meta: meta[-1])
        if magic != _MAGIC or page_size != first[2] or not 512 <= page_size <= 1 << 16 or depth > _DEEPEST:
            raise self._corrupt()
        if flags:
            raise DatabaseError(f"{self.path} has duplicate, reversed or integer keys, which Caffe2 doesn't use")
        previous = b""
        for entry in self._below(root, depth, page_size) if count else ():
            if entry[0] <= previous:  # also what a cycle of pages comes to
                raise self._corrupt()
            previous, count = entry[0], count - 1
            yield entry
        if count:
            raise self._corrupt()

    def _below(self, number: int, depth: int, page_size: int) -> Iterator[Entry]:
        page = self.file.read(number * page_size, page_size)
        kind, offsets_end = _PAGE.unpack_from(page)
        if kind & 0xF != (_BRANCH if depth > 1 else _LEAF) or not _PAGE.size + 2 <= offsets_end <= page_size:
            raise self._corrupt()
        for node in struct.unpack_from(f"<{(offsets_end - _PAGE.size) // 2}H", page, _PAGE.size):
            if (key_at := node + _NODE.size) > page_size:
                raise self._corrupt()
            size, flags, key_size = _NODE.unpack_from(page, node)
            if depth > 1:
                yield from self._below(size | flags << 32, depth - 1, page_size)
                continue
            at = key_at + key_size
            if flags > _ON_OWN_PAGES or at + (8 if flags else size) > page_size:
                raise self._corrupt()
            if flags == _ON_OWN_PAGES:  # the node holds the number of the first
                start = int.from_bytes(page[at : at + 8], "little") * page_size + _PAGE.size
            else:
                start = number * page_size + at
            self.file.require(start + size)
            yield bytes(page[key_at:at]), start, size

    def _corrupt(self) -> DatabaseError:
        return DatabaseError(f"{self.path} is corrupt, or has named databases within it")

    def begin(self) -> None:
        if self.mode is Mode.new and self.data_file(self.path).exists():
            raise ValueError("it exists already")
        self._target = self.path.absolute()
        self.add([])

    @staticmethod
    def check(key: bytes, size: int) -> None:
        if not (0 < len(key) <= _LONGEST_KEY and size < 2**31):
            raise ValueError(
                f"a key must have 1 to {_LONGEST_KEY} bytes, and a value under 2 GiB, not {len(key)} and {size:,}"
            )

    def add(self, records: Iterable[Record]) -> None:
        _write(self._target, records)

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
