"""Padding segments, and taking the padding off."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from caffe_lite._ext.ops import ragged
from caffe_lite.ops import REQUIRED, Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import BOOL, INDICES, INT32, INT64, NUMBERS

MAX_WIDTH = 2**31 - 1


def check_width(name: str, width: int, least: int) -> None:
    require(least <= width <= MAX_WIDTH, f"{name} must be from {least} to {MAX_WIDTH}, not {width}")


@register()
class PackSegments(Operator):
    """Turns the segments of `data` [rows, ...] into `packed` [n, width, ...], each padded at its end.

    The width is `max_length`, to which longer segments are cut, or else the longest length. `presence_mask`
    [n, width] is true where `packed` has data.

    `like` [n, width, ...] gives the width instead. `data` then holds only the rows that fit, as UnpackSegments left it.
    """

    inputs = "lengths data like?"
    outputs = "packed presence_mask?"

    max_length: int = arg(-1, "The width; -1 for the longest length.")
    pad_minf: bool = arg(False, "Whether floats are padded with minus infinity. All else is padded with zeros.")
    return_presence_mask: bool = arg(False, "Whether a second output must be named for the mask.")

    def check_arguments(self) -> None:
        check_width("max_length", self.max_length, -1)
        require(self.output_count == 2 or not self.return_presence_mask, "return_presence_mask needs a second output")

    def width(self, like: Spec | None) -> int:
        if like is None:
            return self.max_length
        like.expect(min_rank=2)
        return like.shape[1]

    def infer(self, lengths: Spec, data: Spec, like: Spec | None = None) -> list[Spec]:
        lengths.expect(*INDICES, rank=1)
        data.expect(min_rank=1)
        grid = [lengths.size, None if self.width(like) < 0 else self.width(like)]
        return [Spec([*grid, *data.shape[1:]], data.dtype), Spec(grid, BOOL)]

    def cpu(self, lengths: Spec, data: Spec, like: Spec | None = None) -> Kernel:
        minf = self.pad_minf and data.dtype.kind == "f"
        return ragged.Pack(self.width(like), np.array(-np.inf, data.dtype) if minf else np.zeros(1))


@register()
class UnpackSegments(Operator):
    """The inverse of PackSegments: the first `lengths[i]` rows of each `packed[i]`, as [rows, ...]."""

    inputs = "lengths packed"
    outputs = "data"

    max_length: int = arg(-1, "The packed width, to which longer lengths are cut; with -1 they are an error.")
    restore_lengths: bool = arg(False, "Whether a segment that is cut gets its length back, in rows of zeros.")

    def infer(self, lengths: Spec, packed: Spec) -> Spec:
        packed.expect(min_rank=2)
        lengths.expect(*INDICES, shape=packed.shape[:1])
        require(
            self.max_length in (-1, packed.shape[1]), f"max_length, {self.max_length}, is not the width of {packed}"
        )
        return Spec([None, *packed.shape[2:]], packed.dtype)

    def cpu(self, *_: Spec) -> Kernel:
        return ragged.Unpack(self.max_length >= 0, self.restore_lengths)


@register()
class LengthsPad(Operator):
    """Pads the end of each of the n segments of `data` [rows, ...], giving [n * target_length, ...]."""

    inputs = "data lengths"
    outputs = "padded"

    target_length: int = arg(REQUIRED, "Every segment's new length; a longer segment is an error.")
    padding_value: float = arg(-1.0, "The padding, rounded towards zero for integers.")

    def check_arguments(self) -> None:
        check_width("target_length", self.target_length, 1)

    def infer(self, data: Spec, lengths: Spec) -> Spec:
        data.expect(*NUMBERS, min_rank=1)
        lengths.expect(*INDICES, rank=1)
        if data.dtype in INDICES:
            limits = np.iinfo(data.dtype)
            require(limits.min <= self.padding_value <= limits.max, f"padding_value does not fit {data}")
        return Spec([lengths.size * self.target_length, *data.shape[1:]], data.dtype)

    def cpu(self, data: Spec, lengths: Spec) -> Kernel:
        return ragged.PadToLength(self.target_length, np.array(self.padding_value, data.dtype))


@register()
class PadEmptySamples(Operator):
    """Gives each empty segment one row of zeros in every feature [rows, ...], and the length 1."""

    inputs = "lengths features*"
    outputs = "padded_lengths padded_features*"

    def check_arguments(self) -> None:
        require(self.input_count == self.output_count, "it needs one output for each input")

    def infer(self, lengths: Spec, *features: Spec) -> list[Spec]:
        lengths.expect(*INDICES, rank=1)
        for feature in features:
            feature.expect(min_rank=1)
            require(feature.shape[0] == features[0].shape[0], f"{feature} must have as many rows as {features[0]}")
        return [lengths, *(Spec([None, *feature.shape[1:]], feature.dtype) for feature in features)]

    def cpu(self, *_: Spec) -> Kernel:
        return ragged.PadEmpty()


class Margins(Operator):
    """Rows of padding at both ends of each segment."""

    engine: ClassVar[type[ragged.Margins]]

    padding_width: int = arg(1, "The rows of padding at the start of a segment.")
    end_padding_width: int = arg(-1, "The rows at its end; if negative, as many as at the start.")

    def check_arguments(self) -> None:
        if self.end_padding_width < 0:
            self.end_padding_width = self.padding_width
        check_width("padding_width", self.padding_width, 0)
        check_width("end_padding_width", self.end_padding_width, 0)

    def new_lengths(self, data: Spec, lengths: Spec | None) -> Spec:
        """Checks both inputs."""
        data.expect(min_rank=1)
        if lengths is None:
            return Spec([1], INT32)
        lengths.expect(*INDICES)
        return Spec([lengths.size], lengths.dtype)

    def cpu(self, *_: Spec) -> Kernel:
        return self.engine(self.padding_width, self.end_padding_width)


@register()
class AddPadding(Margins):
    """Puts rows before and after each segment of `data` [rows, ...], which without `lengths` is one segment.

    The padding is zeros, or the row `start_padding`; `end_padding` gives the ends a row of their own.
    """

    inputs = "data lengths? start_padding? end_padding?"
    outputs = "padded padded_lengths?"
    engine = ragged.AddMargins

    def infer(self, data: Spec, lengths: Spec | None = None, *paddings: Spec) -> list[Spec]:
        new_lengths = self.new_lengths(data, lengths)
        for padding in paddings:
            padding.expect(data.dtype)
            require(padding.size == data.size_from(1), f"{padding} must be as large as a row of {data}")
        rows = data.shape[0] + new_lengths.size * (self.padding_width + self.end_padding_width)
        return [Spec([rows, *data.shape[1:]], data.dtype), new_lengths]


@register()
class RemovePadding(Margins):
    """The inverse of AddPadding: drops rows from both ends of each segment of `data` [rows, ...]."""

    inputs = "data lengths?"
    outputs = "trimmed trimmed_lengths?"
    engine = ragged.RemoveMargins

    def infer(self, data: Spec, lengths: Spec | None = None) -> list[Spec]:
        return [Spec([None, *data.shape[1:]], data.dtype), self.new_lengths(data, lengths)]


@register()
class GatherPadding(Margins):
    """Sums the rows that RemovePadding would drop: those at the starts and those at the ends, or with one output all.

    A sum is shaped as a row. Where both widths are 0 it is, as in Caffe2, a single int64 zero.
    """

    inputs = "data lengths"
    outputs = "padding_sum end_padding_sum?"
    engine = ragged.SumMargins

    def infer(self, data: Spec, lengths: Spec) -> list[Spec]:
        data.expect(*NUMBERS, min_rank=1)
        lengths.expect(*INDICES)
        padded = self.padding_width or self.end_padding_width
        return [Spec(data.shape[1:], data.dtype) if padded else Spec([], INT64)] * 2

    def flops(self, data: Spec, lengths: Spec) -> int:
        return lengths.size * (self.padding_width + self.end_padding_width) * data.size_from(1)


@register()
class VariableLengthSequencePadding(Operator):
    """X [T, N, ...], with zeros for example n from step `lengths[n]` on."""

    inputs = "X lengths"
    updates = {0: 0}

    def infer(self, x: Spec, lengths: Spec) -> Spec:
        x.expect(min_rank=2)
        lengths.expect(*INDICES, shape=x.shape[1:2])
        return x

    def cpu(self, x: Spec, lengths: Spec) -> Kernel:
        return ragged.ClearPastLengths()
