"""Operators between sparse and dense forms of a batch."""

from __future__ import annotations

from caffe_lite._ext.ops import features
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.features.columns import expect_column_lengths
from caffe_lite.ops.schema.dtypes import BOOL, FLOAT32, INDICES, INT32


def _width(size: Spec) -> int:
    size.expect(*INDICES)
    require(size.size == 1, f"{size} must have 1 item")
    width = int(size.value.item())
    require(width >= 0, f"the width in {size} is negative")
    return width


@register()
class OneHot(Operator):
    """Float32 zeros [N, width], with a 1 in each row at its one of `indices` [N]. `width` has one item."""

    inputs = "indices width"
    outputs = "one_hot"

    def infer(self, indices: Spec, width: Spec) -> Spec:
        indices.expect(*INDICES, rank=1)
        return Spec([indices.size, _width(width)])

    def cpu(self, indices: Spec, width: Spec) -> Kernel:
        return features.SparseToDense(segmented=False)


@register()
class SegmentOneHot(Operator):
    """Float32 zeros [N, width], with a 1 in row n at each of the next `lengths[n]` indices. `width` has one item."""

    inputs = "lengths indices width"
    outputs = "one_hot"

    def infer(self, lengths: Spec, indices: Spec, width: Spec) -> Spec:
        lengths.expect(*INDICES, rank=1)
        indices.expect(*INDICES, rank=1)
        return Spec([lengths.size, _width(width)])

    def cpu(self, *inputs: Spec) -> Kernel:
        return features.SparseToDense(segmented=True)


@register()
class BatchOneHot(Operator):
    """One-hot codes of the integers in `data` [N, D], side by side: [N, the number of values], in their dtype.

    Column d is compared with each of the next `lengths[d]` values.
    """

    inputs = "data lengths values"
    outputs = "one_hot"

    def infer(self, data: Spec, lengths: Spec, values: Spec) -> Spec:
        data.expect(*INDICES, min_rank=1)
        expect_column_lengths(lengths, data)
        values.expect(data.dtype)
        return Spec([data.shape[0], values.size], data.dtype)

    def cpu(self, *inputs: Spec) -> Kernel:
        return features.MatchValues()

    def flops(self, data: Spec, lengths: Spec, values: Spec) -> int:
        return data.shape[0] * values.size


@register()
class BatchSparseToDense(Operator):
    """A float32 matrix [N, width] whose row n holds the next `lengths[n]` values, at their indices.

    The width is `dense_last_dim`, or that of the matrix `like`. Of two values with one index, the later wins.
    """

    inputs = "lengths indices values like?"
    outputs = "dense"
    dense_last_dim: int = arg(-1, "The width.")
    default_value: float = arg(0.0, "What the other places hold.")
    accumulate: bool = arg(False, "Whether each value is added to what its place holds.")

    def infer(self, lengths: Spec, indices: Spec, values: Spec, like: Spec | None = None) -> Spec:
        lengths.expect(*INDICES, rank=1)
        indices.expect(*INDICES, rank=1)
        values.expect(FLOAT32, shape=indices.shape)
        if like is None:
            require(self.dense_last_dim > 0, "it needs a positive dense_last_dim, or a fourth input with the width")
            return Spec([lengths.size, self.dense_last_dim])
        like.expect(rank=2)
        require(self.dense_last_dim in (-1, like.shape[1]), f"dense_last_dim is not the width of {like}")
        return Spec([lengths.size, like.shape[1]])

    def cpu(self, *inputs: Spec) -> Kernel:
        return features.SparseToDense(segmented=True, has_values=True, fill=self.default_value, adds=self.accumulate)


@register()
class BatchDenseToSparse(Operator):
    """The items of `dense` [N, width] at `indices`, of which row n takes the next `lengths[n]`."""

    inputs = "lengths indices dense"
    outputs = "values"
    last_only: bool = arg(False, "Whether an index that comes again later in its row gives zero.")

    def infer(self, lengths: Spec, indices: Spec, dense: Spec) -> Spec:
        dense.expect(rank=2)
        lengths.expect(*INDICES, shape=dense.shape[:1])
        indices.expect(*INDICES, rank=1)
        return Spec(indices.shape, dense.dtype)

    def cpu(self, *inputs: Spec) -> Kernel:
        return features.DenseToSparse(self.last_only)


class IdMask(Operator):
    mask: tuple[int, ...] = arg((), "Distinct ids that are not negative.")

    def check_arguments(self) -> None:
        require(min(self.mask, default=0) >= 0, "the ids in mask must not be negative")
        require(len(set(self.mask)) == len(self.mask), "mask repeats an id")

    def front(self, lengths: Spec | None) -> tuple[int, ...]:
        """The dense tensor's dimensions before those of a value."""
        if lengths:
            lengths.expect(*INDICES, rank=1)
        return (*(lengths.shape if lengths else ()), len(self.mask))


@register()
class SparseToDenseMask(IdMask):
    """Picks the ids in `mask` from a map of `indices` [M] to `values` [M, ...], as [len(mask), ...].

    An id that is absent takes `default` [...], and of a repeated one the later value wins. With `lengths` [N] the map
    is N maps, and the outputs get that first dimension. `presence` is true for the ids that were found.
    An index that is negative, or its dtype's greatest, is invalid and is skipped.
    """

    inputs = "indices values default lengths?"
    outputs = "dense presence?"
    return_presence_mask: bool = arg(False, "Whether there is a second output.")
    max_skipped_indices: int = arg(
        50, "It fails once this many maps, over all runs, have had an invalid index; never, if negative."
    )

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.output_count == 2 or not self.return_presence_mask, "return_presence_mask needs a second output")
        self.kernel = features.MaskedToDense(self.mask, self.max_skipped_indices)

    def infer(self, indices: Spec, values: Spec, default: Spec, lengths: Spec | None = None) -> list[Spec]:
        indices.expect(*INDICES, rank=1)
        values.expect(default.dtype, shape=indices.shape + default.shape)
        front = self.front(lengths)
        return [Spec(front + default.shape, values.dtype), Spec(front, BOOL)]

    def cpu(self, *inputs: Spec) -> Kernel:
        return self.kernel


@register()
class DenseVectorToIdList(Operator):
    """The int32 columns where each row of `dense` [N, D] is not zero, and how many each row has."""

    inputs = "dense"
    outputs = "lengths ids"

    def infer(self, dense: Spec) -> list[Spec]:
        dense.expect(FLOAT32, rank=2)
        require(dense.shape[1] < 2**31, f"{dense} has too many columns for int32 ids")
        return [Spec(dense.shape[:1], INT32), Spec([None], INT32)]

    def cpu(self, dense: Spec) -> Kernel:
        return features.NonzeroColumns()


@register()
class RemoveDataBlocks(Operator):
    """`data` without the rows that `indices` names, in any order and any number of times."""

    inputs = "data indices"
    outputs = "rest"

    def infer(self, data: Spec, indices: Spec) -> Spec:
        data.expect(min_rank=1)
        if indices.size:
            indices.expect(*INDICES, rank=1)
        return Spec([None, *data.shape[1:]], data.dtype)

    def cpu(self, data: Spec, indices: Spec) -> Kernel:
        return features.RemoveRows()
