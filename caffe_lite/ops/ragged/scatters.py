"""Sending rows to the places or outputs that keys and lengths choose."""

from __future__ import annotations

from typing import ClassVar

from caffe_lite._ext.ops import ragged
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import INDICES, INT32, NUMBERS


@register()
class SparseToDense(Operator):
    """Adds row i of `values` [n, ...] to row `indices[i]` of a tensor of zeros.

    That has as many rows as `like`, or `output_first_dim`, or else one more than the largest index.
    """

    inputs = "indices values like?"
    outputs = "dense"

    output_first_dim: int = arg(0, "The output's rows, if positive.")

    def check_arguments(self) -> None:
        require(self.output_first_dim <= 0 or self.input_count == 2, "give output_first_dim or a third input, not both")

    def rows(self, like: Spec | None) -> int | None:
        if like is None:
            return self.output_first_dim if self.output_first_dim > 0 else None
        like.expect(min_rank=1)
        return like.shape[0]

    def infer(self, indices: Spec, values: Spec, like: Spec | None = None) -> Spec:
        values.expect(*NUMBERS, min_rank=1)
        indices.expect(*INDICES, shape=values.shape[:1])
        return Spec([self.rows(like), *values.shape[1:]], values.dtype)

    def cpu(self, indices: Spec, values: Spec, like: Spec | None = None) -> Kernel:
        rows = self.rows(like)
        return ragged.ScatterSum(-1 if rows is None else rows)

    def flops(self, indices: Spec, values: Spec, like: Spec | None = None) -> int:
        return values.size


@register()
class Partition(Operator):
    """Deals integer `keys`, and the matching rows of `values`, into shards: key k goes to shard k mod shards.

    The shape of each of `values` starts with that of `keys`, and those dimensions become one. The outputs are the
    first shard's, one for each input, then the second's, and so on.
    """

    inputs = "keys values*"
    outputs = "shards+"
    keys_input: ClassVar[int] = 0

    pack_first_input: bool = arg(False, "Whether each key is divided by the number of shards, rounding down.")

    def check_arguments(self) -> None:
        require(self.output_count % self.input_count == 0, "every shard needs one output for each input")

    def shard(self, inputs: tuple[Spec, ...]) -> list[Spec]:
        keys = inputs[0]
        keys.expect(*INDICES)
        for spec in inputs:
            require(spec.shape[: keys.rank] == keys.shape, f"the shape of {spec} must start with that of {keys}")
        return [Spec([None, *spec.shape[keys.rank :]], spec.dtype) for spec in inputs]

    def infer(self, *inputs: Spec) -> list[Spec]:
        return self.shard(inputs) * (self.output_count // self.input_count)

    def cpu(self, *_: Spec) -> Kernel:
        return ragged.Partition(self.keys_input, self.pack_first_input)


@register()
class LengthsPartition(Partition):
    """Partition for a vector of `keys` in segments. A shard's first output has the lengths of its part of each."""

    inputs = "lengths keys values*"
    keys_input = 1

    def shard(self, inputs: tuple[Spec, ...]) -> list[Spec]:
        inputs[0].expect(INT32)
        inputs[1].expect(rank=1)
        return [Spec([inputs[0].size], INT32), *super().shard(inputs[1:])]


@register()
class GatherByKey(Operator):
    """Undoes Partition: for each of the integer `keys`, the next row of shard (key mod shards)."""

    inputs = "keys shards+"
    outputs = "values"

    def infer(self, keys: Spec, *shards: Spec) -> Spec:
        keys.expect(*INDICES)
        for shard in shards:
            shard.expect(shards[0].dtype, min_rank=1, shape=[*shard.shape[:1], *shards[0].shape[1:]])
        rows = sum(shard.shape[0] for shard in shards)
        require(rows == keys.size, f"the shards have {rows} rows in all, but {keys} has {keys.size} items")
        return Spec([*keys.shape, *shards[0].shape[1:]], shards[0].dtype)

    def cpu(self, *_: Spec) -> Kernel:
        return ragged.MergeShards()


@register()
class SplitByLengths(Operator):
    """Splits an axis. Each output takes an equal number of the `lengths`, and is as long as their sum."""

    inputs = "X lengths"
    outputs = "parts+"

    axis: int | None = arg(None, "The axis to split.")
    order: str = arg("NCHW", "Without `axis`, the channels are split: axis 1 for NCHW and 3 for NHWC.")
    use_scaling_lengths: bool = arg(
        False, "Whether the lengths are multiplied by the whole number that fills the axis."
    )

    def check_arguments(self) -> None:
        require(self.order.upper() in ("NCHW", "NHWC"), f"order must be NCHW or NHWC, not {self.order!r}")

    @property
    def given_axis(self) -> int:
        return self.order.upper().index("C") if self.axis is None else self.axis

    def infer(self, x: Spec, lengths: Spec) -> list[Spec]:
        lengths.expect(*INDICES, rank=1)
        require(lengths.size % self.output_count == 0, f"{lengths} cannot be shared among {self.output_count} outputs")
        axis = x.axis(self.given_axis)
        return [Spec([*x.shape[:axis], None, *x.shape[axis + 1 :]], x.dtype)] * self.output_count

    def cpu(self, x: Spec, lengths: Spec) -> Kernel:
        return ragged.SplitAxis(x.axis(self.given_axis), self.use_scaling_lengths)
