"""Indexes, which number keys, and maps between integers."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import ClassVar

from caffe_lite._ext.ops import dataset
from caffe_lite.ops import Action, arg, register, require
from caffe_lite.ops.dataset.base import Creator, DataOperator
from caffe_lite.ops.schema.dtypes import BYTES, CODES, INT32, INT64, DType
from caffe_lite.ops.schema.reading import dtype_of_code


@register()
class IntIndexCreate(Creator):
    """Makes an empty index, which gives int32 keys the ids 1, 2, 3 and so on. Threads may share it."""

    outputs = "index"
    dtype: ClassVar[DType] = INT32
    max_elements: int = arg(2**31 - 1, "What all ids stay below.")

    def check_arguments(self) -> None:
        require(self.max_elements >= 0, f"max_elements cannot be {self.max_elements}")

    def create(self) -> object:
        return dataset.Index(self.dtype, self.max_elements)


@register()
class LongIndexCreate(IntIndexCreate):
    """IntIndexCreate for int64 keys."""

    dtype = INT64


@register()
class StringIndexCreate(IntIndexCreate):
    """IntIndexCreate for strings."""

    dtype = BYTES


@register()
class IndexGet(DataOperator):
    """The int64 id of each key. A new key gets the next id, or 0 if the index is frozen."""

    inputs = "index keys"
    outputs = "ids"

    def action(self) -> Action:
        return dataset.index_get


class _Changing(DataOperator):
    outputs = "index"

    @property
    def state(self) -> Mapping[int, int]:
        return {0: 0}


@register()
class IndexFreeze(_Changing):
    """Stops an index from taking new keys."""

    inputs = "index"

    def action(self) -> Action:
        return dataset.index_freeze


@register()
class IndexLoad(_Changing):
    """Replaces an index's keys by these, which must differ, and which get the ids from 1 on."""

    inputs = "index keys"
    skip_first_entry: bool = arg(False, "Whether the first key is left out, as the one for the id 0.")

    def action(self) -> Action:
        return partial(dataset.index_load, self.skip_first_entry)


@register()
class IndexStore(DataOperator):
    """An index's keys, in the order of their ids."""

    inputs = "index"
    outputs = "keys"

    def action(self) -> Action:
        return dataset.index_store


@register()
class IndexSize(DataOperator):
    """The number of an index's ids, with 0 among them, as an int64 scalar."""

    inputs = "index"
    outputs = "size"

    def action(self) -> Action:
        return dataset.index_size


@register()
class CreateMap(Creator):
    """Makes an empty map."""

    outputs = "map"
    key_dtype: int = arg(CODES[INT32], "INT32 or INT64.")
    value_dtype: int = arg(CODES[INT32], "INT32 or INT64.")

    def create(self) -> object:
        return dataset.IdMap(dtype_of_code(self.key_dtype), dtype_of_code(self.value_dtype))


@register()
class KeyValueToMap(DataOperator):
    """A map of int32 or int64 keys and values. A key that repeats keeps its first value."""

    inputs = "keys values"
    outputs = "map"

    def action(self) -> Action:
        return dataset.make_map


@register()
class MapToKeyValue(DataOperator):
    """A map's keys and their values, as two vectors."""

    inputs = "map"
    outputs = "keys values"

    def action(self) -> Action:
        return dataset.list_map
