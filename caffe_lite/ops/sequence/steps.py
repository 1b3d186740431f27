"""Operators that arrange, mask or encode time steps."""

from __future__ import annotations

import math

from caffe_lite._ext.ops import sequence
from caffe_lite.ops import REQUIRED, Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES

_FAR = 1 << 61


@register()
class PackRNNSequence(Operator):
    """Lays sequences side by side, as [longest, N, ...] padded with zeros; sequence n is the next `lengths[n]` rows.

    With `like` [T, ...] there are at least T steps.
    """

    inputs = "values lengths like?"
    outputs = "packed"

    def infer(self, values: Spec, lengths: Spec, *like: Spec) -> Spec:
        for spec in (values, *like):
            spec.expect(min_rank=1)
        lengths.expect(*INDICES, rank=1)
        return Spec([None, lengths.size, *values.shape[1:]], values.dtype)

    def cpu(self, *inputs: Spec) -> Kernel:
        return sequence.Pack()


class _OnPacked(Operator):
    inputs = "packed lengths"

    def check(self, packed: Spec, lengths: Spec) -> None:
        packed.expect(min_rank=2)
        lengths.expect(*INDICES, shape=packed.shape[1:2])


@register()
class UnpackRNNSequence(_OnPacked):
    """The first `lengths[n]` steps of each sequence of `packed` [T, N, ...], one sequence after another."""

    outputs = "values"

    def infer(self, packed: Spec, lengths: Spec) -> Spec:
        self.check(packed, lengths)
        return Spec([None, *packed.shape[2:]], packed.dtype)

    def cpu(self, packed: Spec, lengths: Spec) -> Kernel:
        return sequence.Unpack()


@register()
class ReversePackedSegs(_OnPacked):
    """Reverses the first `lengths[n]` steps of each sequence of `packed` [T, N, ...]; the padding stays in place."""

    outputs = "reversed"

    def infer(self, packed: Spec, lengths: Spec) -> Spec:
        self.check(packed, lengths)
        return packed

    def cpu(self, packed: Spec, lengths: Spec) -> Kernel:
        return sequence.Reverse()


@register()
class SequenceMask(Operator):
    """Replaces part of each row by `fill_val`. The dimensions before `axis` number the rows i, the rest the columns j.

    | Mode | Replaces |
    |---|---|
    | sequence | j >= anchors[i] |
    | window | abs(j - anchors[i]) > radius |
    | upper, upperdiag | j > i, j >= i |
    | lower, lowerdiag | j < i, j <= i |
    """

    inputs = "X anchors?"
    in_place = {0: 0}
    mode: str = arg(REQUIRED, "One of the names above.")
    axis: int = arg(1, "The first dimension of the columns.")
    batch: int | None = arg(
        None, "The dimensions up to and including this one number matrices, which are masked alike."
    )
    repeat_from_axis: int | None = arg(None, "In sequence mode, the dimensions from this one on share their column.")
    radius: int = arg(10, "For window mode.")
    fill_val: float = arg(-math.inf, "What replaces the masked values.")
    grad: bool = arg(False, "Fill with zeros instead, as the gradient does.")

    def check_arguments(self) -> None:
        radius = max(-_FAR, min(self.radius, _FAR))
        # How far before and after its anchor a row is kept.
        kept = {
            "sequence": (_FAR, -1),
            "window": (radius, radius),
            "upper": (_FAR, 0),
            "upperdiag": (_FAR, -1),
            "lower": (0, _FAR),
            "lowerdiag": (-1, _FAR),
        }
        require(self.mode in kept, f"there is no mode {self.mode!r}; there are {', '.join(kept)}")
        self.before, self.after = kept[self.mode]
        wanted = 2 if self.mode in ("sequence", "window") else 1
        require(self.input_count == wanted, f"mode {self.mode!r} takes {wanted} input{'s' * (wanted != 1)}")
        require(self.repeat_from_axis is None or self.mode == "sequence", "repeat_from_axis needs mode 'sequence'")

    def _sizes(self, x: Spec) -> tuple[int, int, int]:
        """The rows of a matrix, its columns, and the items in each."""
        axis = x.axis(self.axis)
        first = 0 if self.batch is None else x.axis(self.batch) + 1
        end = x.rank if self.repeat_from_axis is None else x.axis(self.repeat_from_axis)
        require(first <= axis, "batch must come before axis")
        require(axis <= end, "repeat_from_axis must not come before axis")
        return math.prod(x.shape[first:axis]), math.prod(x.shape[axis:end]), x.size_from(end)

    def infer(self, x: Spec, anchors: Spec | None = None) -> Spec:
        x.expect(FLOAT32)
        rows = self._sizes(x)[0]
        if anchors:
            anchors.expect(*INDICES)
            require(anchors.size >= rows, f"{anchors} must have an item for each of the {rows} rows")
        return x

    def cpu(self, x: Spec, anchors: Spec | None = None) -> Kernel:
        return sequence.Mask(*self._sizes(x), self.before, self.after, 0 if self.grad else self.fill_val)


@register()
class SinusoidPositionEncoding(Operator):
    """Encodes each of the integer `positions` [M, K], as float32 [M, K, embedding_size].

    Item i is `amplitude * sin(position / alpha^(i / embedding_size))`, with cos in place of sin where i is odd.
    """

    inputs = "positions"
    outputs = "encoding"
    embedding_size: int = arg(100, "The number of items for each position.")
    alpha: float = arg(10000.0, "Sets the longest wavelength.")
    amplitude: float = arg(1.0, "Multiplies the result.")

    def check_arguments(self) -> None:
        require(self.embedding_size >= 0, "embedding_size must not be negative")

    def infer(self, positions: Spec) -> Spec:
        positions.expect(*INDICES, rank=2)
        return Spec([*positions.shape, self.embedding_size])

    def cpu(self, positions: Spec) -> Kernel:
        return sequence.Sinusoid(self.alpha, self.amplitude)

    def flops(self, positions: Spec) -> int:
        return positions.size * self.embedding_size
