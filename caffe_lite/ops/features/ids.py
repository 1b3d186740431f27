"""Operators that look ids up, or hash them."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops import features
from caffe_lite.ops import REQUIRED, Action, Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.features.strings import each_string
from caffe_lite.ops.schema.dtypes import BOOL, BYTES, INDICES, INT64, NUMBERS
from caffe_lite.proto import caffe2_pb2


@register()
class Find(Operator):
    """The last position of each of `queries` among `ids`, in the queries' shape and dtype."""

    inputs = "ids queries"
    outputs = "positions"
    missing_value: int = arg(-1, "The position of a query that is not found.")

    def infer(self, ids: Spec, queries: Spec) -> Spec:
        ids.expect(*INDICES)
        queries.expect(ids.dtype)
        limits = np.iinfo(ids.dtype)
        require(limits.min <= self.missing_value <= limits.max, f"missing_value does not fit the dtype of {ids}")
        return queries

    def cpu(self, ids: Spec, queries: Spec) -> Kernel:
        return features.Find(self.missing_value)


@register()
class FindDuplicateElements(Operator):
    """The int64 positions of the items of a vector that equal an earlier item."""

    inputs = "data"
    outputs = "positions"

    def infer(self, data: Spec) -> Spec:
        data.expect(*NUMBERS, BYTES, rank=1)
        return Spec([None], INT64)

    def cpu(self, data: Spec) -> Kernel:
        return features.FindRepeats()


@register()
class IsMemberOf(Operator):
    """Whether each integer, bool or string of `X` is among the values."""

    value: caffe2_pb2.Argument = arg(caffe2_pb2.Argument(), "A list of integers, or of strings for a bytes tensor.")

    def infer(self, x: Spec) -> Spec:
        x.expect(*INDICES, BOOL, BYTES)
        wanted = "strings" if x.dtype == BYTES else "ints"
        held = {field.name for field, _ in self.value.ListFields()}
        require(held <= {"name", wanted}, f"argument 'value' must be a list of {wanted} for {x}")
        return Spec(x.shape, BOOL)

    def cpu(self, x: Spec) -> Kernel | Action:
        if x.dtype == BYTES:
            return each_string(frozenset(self.value.strings).__contains__, BOOL)
        return features.IsMember([bool(item) for item in self.value.ints] if x.dtype == BOOL else self.value.ints)

    def flops(self, x: Spec) -> int:
        return x.size


@register()
class IndexHash(Operator):
    """Hashes each id to one in [0, modulo), of the same dtype. The hash differs between int32 and int64."""

    inputs = "ids"
    outputs = "hashed"
    in_place = {0: 0}
    seed: int = arg(0, "Chooses the hash function.")
    modulo: int = arg(REQUIRED, "The number of hashed ids.")

    def infer(self, ids: Spec) -> Spec:
        ids.expect(*INDICES)
        require(0 < self.modulo <= np.iinfo(ids.dtype).max, f"modulo must be positive, and fit the dtype of {ids}")
        return ids

    def cpu(self, ids: Spec) -> Kernel:
        return features.IndexHash(self.seed, self.modulo)

    def flops(self, ids: Spec) -> int:
        return ids.size
