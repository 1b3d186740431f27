"""Reading LMDB's B-tree. The library crashes on a damaged file, and refuses one that the program also has open."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from caffe_lite.proto.db.errors import DatabaseError
from caffe_lite.proto.db.snapshot import Entry, Snapshot

_MAGIC = 0xBEEFC0DE
# After the header of each of the first two pages. Commits overwrite them in turn.
_META = struct.Struct("<II16xI44x4xHH24xQQ8xQ")
_PAGE = struct.Struct("<2xHH2x")  # the end of a page's header: its kind, and where the offsets of its nodes end
_NODE = struct.Struct("<IHH")  # the value's size, flags, the key's size; in a branch the first two are a page's number
_BRANCH, _LEAF = 1, 2
_ON_OWN_PAGES = 1  # a node's flag
_DEEPEST = 32


class _Meta(NamedTuple):
    magic: int
    version: int
    page_size: int
    flags: int  # this and the next three are the main tree's
    depth: int
    records: int
    root: int
    commit: int


class _Layout(NamedTuple):
    header: int  # a page's, in bytes
    base: int  # what offsets in a page count from
    key_alignment: int


_LAYOUTS = {1: _Layout(16, 0, 1), 3: _Layout(24, 24, 2)}  # by the format's version: of LMDB 0.9, and of 1.0


class BTree(Snapshot):
    def find_last_commit(self) -> None:
        self._metas: dict[int, _Meta] = {}  # by their places
        for layout in _LAYOUTS.values():
            first = self._meta_at(layout.header)
            if first.magic == _MAGIC and first.page_size:
                second_at = first.page_size + layout.header
                self._metas = {layout.header: first, second_at: self._meta_at(second_at)}
                return

    def _meta_at(self, at: int) -> _Meta:
        return _Meta(*_META.unpack(self.peek(at, _META.size).ljust(_META.size, b"\0")))

    def is_intact(self) -> bool:
        """Writers reuse a commit's pages only after they have overwritten its meta page, two commits later."""
        own, older = sorted(self._metas, key=lambda at: -self._metas[at].commit)
        if self._meta_at(own) != self._metas[own]:
            return False
        return super().is_intact() or self._meta_at(older).commit == self._metas[own].commit + 1

    def entries(self) -> Iterator[Entry]:
        if not self._metas:
            raise DatabaseError(f"{self.path} is not an LMDB database")
        self.require(max(self._metas) + _META.size)
        first, second = self._metas.values()
        if first.version not in _LAYOUTS:
            raise DatabaseError(f"{self.path} has version {first.version} of LMDB's format, not 1 or 3")
        meta = max(first, second, key=lambda meta: meta.commit)
        if meta[:3] != first[:3] or not 512 <= meta.page_size <= 1 << 16 or meta.depth > _DEEPEST:
            raise self._corrupt()
        if meta.flags:
            raise DatabaseError(f"{self.path} has duplicate, reversed or integer keys, which Caffe2 doesn't use")
        previous, left = b"", meta.records
        for entry in self._below(meta.root, meta.depth, meta.page_size, _LAYOUTS[meta.version]) if left else ():
            if entry[0] <= previous:  # also what a cycle of pages comes to
                raise self._corrupt()
            previous, left = entry[0], left - 1
            yield entry
        if left:
            raise self._corrupt()

    def _below(self, number: int, depth: int, page_size: int, layout: _Layout) -> Iterator[Entry]:
        page = self.read(number * page_size, page_size)
        kind, offsets_end = _PAGE.unpack_from(page, layout.header - _PAGE.size)
        offsets_end += layout.base
        if kind & 0xF != (_BRANCH if depth > 1 else _LEAF) or not layout.header + 2 <= offsets_end <= page_size:
            raise self._corrupt()
        for offset in struct.unpack_from(f"<{(offsets_end - layout.header) // 2}H", page, layout.header):
            node = layout.base + offset
            if (key_at := node + _NODE.size) > page_size:
                raise self._corrupt()
            size, flags, key_size = _NODE.unpack_from(page, node)
            if depth > 1:
                yield from self._below(size | flags << 32, depth - 1, page_size, layout)
                continue
            at = key_at + key_size + -key_size % layout.key_alignment
            if flags > _ON_OWN_PAGES or at + (8 if flags else size) > page_size:
                raise self._corrupt()
            if flags == _ON_OWN_PAGES:  # the node holds the number of the first
                start = int.from_bytes(page[at : at + 8], "little") * page_size + layout.header
            else:
                start = number * page_size + at
            self.require(start + size)
            yield bytes(page[key_at : key_at + key_size]), start, size

    def _corrupt(self) -> DatabaseError:
        return DatabaseError(f"{self.path} is corrupt, or has named databases within it")
