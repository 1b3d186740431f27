"""Conversions between lengths, offsets, ranges and segment ids."""

from __future__ import annotations

from caffe_lite._ext.ops import ragged
from caffe_lite.ops import Kernel, Operator, OperatorError, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import BOOL, INDICES, INT32


@register()
class LengthsSplit(Operator):
    """Splits each int32 length into `n_split` even parts, the larger first: 5 in 3 is 2 2 1, and 2 in 3 is 1 1 0.

    The result is a vector, `n_split` times as long as `lengths`.
    """

    inputs = "lengths n_split?"
    outputs = "parts"

    n_split: int | None = arg(None, "The number of parts. The second input, a vector of one integer, overrides it.")

    def parts(self, given: Spec | None) -> int:
        parts = self.n_split
        if given is not None:
            given.expect(*INDICES, shape=[1])
            parts = int(given.value[0])
        if parts is None:
            raise OperatorError("n_split must be given, as an argument or as a second input")
        require(0 < parts < 2**31, f"n_split must be a positive int32, not {parts}")
        return parts

    def infer(self, lengths: Spec, n_split: Spec | None = None) -> Spec:
        lengths.expect(INT32)
        return Spec([lengths.size * self.parts(n_split)], INT32)

    def cpu(self, lengths: Spec, n_split: Spec | None = None) -> Kernel:
        return ragged.SplitLengths(self.parts(n_split))


@register()
class LengthsToOffsets(Operator):
    """Where each segment starts: [1, 3, 0, 2] gives [0, 1, 4, 4]."""

    inputs = "lengths"
    outputs = "offsets"

    include_last_offset: bool = arg(False, "Whether the sum of all the lengths follows.")

    def infer(self, lengths: Spec) -> Spec:
        lengths.expect(*INDICES, rank=1)
        return Spec([lengths.size + self.include_last_offset], lengths.dtype)

    def cpu(self, lengths: Spec) -> Kernel:
        return ragged.LengthsToOffsets()


@register()
class LengthsToRanges(Operator):
    """Each segment's start and length, as [n, 2]: [1, 3, 2] gives [[0, 1], [1, 3], [4, 2]]."""

    inputs = "lengths"
    outputs = "ranges"

    def infer(self, lengths: Spec) -> Spec:
        lengths.expect(*INDICES, rank=1)
        return Spec([lengths.size, 2], lengths.dtype)

    def cpu(self, lengths: Spec) -> Kernel:
        return ragged.LengthsToOffsets()


@register()
class LengthsToShape(Operator):
    """The shape of the matrix that n segments of one length make: [3, 3] gives [2, 3]."""

    inputs = "lengths"
    outputs = "shape"

    def infer(self, lengths: Spec) -> Spec:
        lengths.expect(*INDICES, rank=1)
        require(lengths.size, f"{lengths} must not be empty")
        return Spec([2], INT32)

    def cpu(self, lengths: Spec) -> Kernel:
        return ragged.LengthsToShape()


@register()
class LengthsToSegmentIds(Operator):
    """Each item's segment, as int32: [1, 3, 0, 2] gives [0, 1, 1, 1, 3, 3]."""

    inputs = "lengths"
    outputs = "segment_ids"

    def infer(self, lengths: Spec) -> Spec:
        lengths.expect(*INDICES, rank=1)
        return Spec([None], INT32)

    def cpu(self, lengths: Spec) -> Kernel:
        return ragged.ExpandIds()


@register()
class LengthsRangeFill(LengthsToSegmentIds):
    """Each item's place in its segment, as int32: [2, 3, 1] gives [0, 1, 0, 1, 2, 0]."""

    outputs = "places"

    def cpu(self, lengths: Spec) -> Kernel:
        return ragged.ExpandPlaces()


@register()
class LengthsToWeights(Operator):
    """For each item, one over a power of its segment's length, as float32 [sum of lengths]."""

    inputs = "lengths"
    outputs = "weights"

    power: float = arg(0.5, "The exponent.")

    def infer(self, lengths: Spec) -> Spec:
        lengths.expect(*INDICES, rank=1)
        return Spec([None])

    def cpu(self, lengths: Spec) -> Kernel:
        return ragged.ExpandWeights(self.power)

    def flops(self, lengths: Spec) -> int:
        return lengths.size


@register()
class SegmentIdsToLengths(Operator):
    """Counts sorted segment ids, as int32 [segments]: [0, 2, 2] gives [1, 0, 2].

    There are as many segments as `like` has rows, or without it one more than the last id.
    """

    inputs = "segment_ids like?"
    outputs = "lengths"

    def infer(self, ids: Spec, like: Spec | None = None) -> Spec:
        ids.expect(*INDICES, min_rank=1)
        require(ids.rank == 1 or (ids.rank == 2 and 1 in ids.shape), f"{ids} must be a vector")
        if like is not None:
            like.expect(min_rank=1)
        return Spec([None if like is None else like.shape[0]], INT32)

    def cpu(self, *_: Spec) -> Kernel:
        return ragged.CountIds()


@register()
class SegmentIdsToRanges(SegmentIdsToLengths):
    """As SegmentIdsToLengths, with each start before its length: [0, 2, 2] gives [[0, 1], [1, 0], [1, 2]].

    Segments after the last id are [0, 0].
    """

    outputs = "ranges"

    def infer(self, ids: Spec, like: Spec | None = None) -> Spec:
        return Spec([*super().infer(ids, like).dims, 2], INT32)


@register()
class BooleanMaskLengths(Operator):
    """The lengths that segments have after BooleanMask: how many of each one's items of `mask` are true."""

    inputs = "lengths mask"
    outputs = "masked_lengths"

    def infer(self, lengths: Spec, mask: Spec) -> Spec:
        lengths.expect(*INDICES, rank=1)
        mask.expect(BOOL, rank=1)
        return lengths

    def cpu(self, *_: Spec) -> Kernel:
        return ragged.CountMasked()
