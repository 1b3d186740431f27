"""Embedding bags whose table is a tensor train of three cores."""

from __future__ import annotations

import math
from collections.abc import Sequence

from caffe_lite._ext.ops import ragged, tensor
from caffe_lite._ext.ops.engines import StridedCopy
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.nn.linear import stacked_product
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT64


def partial_products(cores: Sequence[Spec], count: int) -> list[Spec]:
    """Checks the cores. For `count` ids, the product of the slices up to each core: [count, items so far, rank]."""
    found, width, rank = [], 1, 1
    for core in cores:
        core.expect(FLOAT32, rank=4)
        require(core.size > 0, f"{core} must not be empty")
        require(core.shape[1] == rank, f"dimension 1 of {core} must be {rank}, the rank before it")
        width, rank = width * core.shape[2], core.shape[3]
        found.append(Spec([count, width, rank]))
    require(rank == 1, f"the last dimension of {cores[-1]} must be 1")
    return found


def digit_column(pipeline: Pipeline, digits: Spec, place: int) -> Spec:
    column = Spec(digits.shape[:1], INT64)
    pipeline.add(StridedCopy(column.shape, digits.shape[1:], [1], place), [digits], [column])
    return column


def slices_of(core: Spec, count: int) -> Spec:
    """One slice for each id, as a matrix with a row for each rank."""
    return Spec([count, core.shape[1], core.size_from(2)])


def gather(pipeline: Pipeline, table: Spec, rows: Spec, target: Spec) -> Spec:
    pipeline.add(tensor.Gather(0, False, False), [table, rows], [target.viewed(rows.size, *table.shape[1:])])
    return target


@register()
class TTSparseLengthsSum(Operator):
    """SparseLengthsSum on a table that three cores [ids, rank before, items, rank after] stand for.

    An index has a digit for each core, the first one's lowest, and its row is the product of the slices that they name.
    The gradient needs the other outputs: each index's slice of `core0`, its product with that of `core1`, and the
    int64 digits.
    """

    inputs = "core0 core1 core2 indices lengths"
    outputs = "reduced product0 product1 digits"
    parameters = (0, 1, 2)
    factor_i: tuple[int, ...] = arg((), "Each core's ids. This and the other arguments only confirm the cores' shapes.")
    factor_j: tuple[int, ...] = arg((), "Each core's items.")
    ranks: tuple[int, ...] = arg((), "The rank before each core, and after the last.")
    emb_size: int | None = arg(None, "The items of a row.")

    def infer(self, core0: Spec, core1: Spec, core2: Spec, indices: Spec, lengths: Spec) -> list[Spec]:
        indices.expect(*INDICES, rank=1)
        lengths.expect(*INDICES, rank=1)
        *kept, rows = partial_products([core0, core1, core2], indices.size)
        ids, ranks, items, _ = zip(core0.shape, core1.shape, core2.shape)
        for name, found in ("factor_i", ids), ("factor_j", items), ("ranks", (*ranks, 1)):
            require(getattr(self, name) in ((), found), f"{name} must be {list(found)} for these cores")
        require(self.emb_size in (None, math.prod(items)), f"emb_size must be {math.prod(items)} for these cores")
        return [Spec([lengths.size, rows.shape[1]]), *kept, Spec([indices.size, 3], INT64)]

    def cpu(self, *inputs: Spec) -> Kernel:
        *cores, indices, _ = inputs
        reduced, *products, digits = outputs = self.infer(*inputs)
        pipeline, count, rows = Pipeline(inputs, outputs), indices.size, Spec([indices.size, reduced.shape[1]])
        pipeline.add(ragged.Digits(len(cores)), inputs, [digits])
        gather(pipeline, cores[0], digit_column(pipeline, digits, 0), products[0])
        for place, (before, after) in enumerate(zip(products, [products[1], rows]), 1):
            slices = slices_of(cores[place], count)
            gather(pipeline, cores[place], digit_column(pipeline, digits, place), slices)
            pipeline.add(stacked_product((count,), before.shape, slices.shape, False, False), [before, slices], [after])
        pipeline.add(ragged.ByLengths("Sum", "float32", rows.shape[1]), [rows, *inputs[1:]], [reduced])
        return pipeline.kernel()

    def flops(self, *inputs: Spec) -> int:
        products = partial_products(inputs[:3], inputs[3].size)
        return sum(2 * before.size * core.size_from(2) for before, core in zip(products, inputs[1:3]))
