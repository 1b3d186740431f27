"""The layers from 8-bit images to 8-bit images that keep channels apart. Their activations can only clamp."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from caffe_lite._ext.ops import layers as native
from caffe_lite.ops.engines.layers.base import Layer
from caffe_lite.ops.engines.layers.integer import Coding, word_items_for
from caffe_lite.ops.schema.dtypes import INT8, INT16, INT32, Array

STAGED_WORDS = 4096  # of a depthwise layer at a time, which stay in the nearest cache


class ByteLayer(Layer):
    @property
    def name(self) -> str:
        """What a profile calls it."""
        return f"Int8{type(self).__name__.removeprefix('Byte')}"


@dataclass(frozen=True, eq=False, kw_only=True)
class ByteDepthwise(ByteLayer):
    """convolution(input, weights) * scale + shift counts the output's steps."""

    weights: Array  # less their zero points: [channels, height, width]
    scale: Array
    shift: Array
    input: Coding
    output: Coding
    entries: Array | None = None  # as a ByteTable's, for the result

    @property
    def name(self) -> str:
        return f"Int8Depthwise{self.window_name}" + "+Table" * (self.entries is not None)

    @property
    def flops(self) -> int:
        return 2 * super().flops

    def lower(self) -> list[native.Layer]:
        word_items = word_items_for(self.weights)
        weights, channels = self.weights, len(self.weights)
        if self.y.kernel == 1:  # a word's taps are columns
            weights = np.pad(weights[:, 0], [(0, 0), (0, -self.x.kernel % word_items)])
            weights = weights.reshape(channels, -1, word_items).swapaxes(1, 2)
        rows = np.pad(weights, [(0, 0), (0, -weights.shape[1] % word_items), (0, 0)])
        bundles = rows.reshape(channels, -1, word_items, weights.shape[2]).transpose(1, 3, 0, 2)
        words = np.ascontiguousarray(bundles, INT8 if word_items == 4 else INT16).view(INT32)
        layer = self._native(
            "integer_depthwise",
            table=words.ravel(),
            word_items=word_items,
            weight_sums=self.weights.sum((1, 2), INT32),
            block=max(16, 2 * self.x.kernel, STAGED_WORDS // (channels * self.x.stride * len(words))) // 4 * 4,
            scale=self.scale,
            shift=self.shift,
            input=self.input,
            output=self.output,
            entries=self.entries,
        )
        return [layer]


@dataclass(frozen=True, eq=False, kw_only=True)
class BytePooling(ByteLayer):
    """Every window meets the image. A maximum keeps the input's coding, and takes no activation."""

    average: bool
    count_padding: bool = False
    input: Coding
    output: Coding

    @property
    def name(self) -> str:
        return f"Int8{'Average' if self.average else 'Max'}Pool{self.window_name}"

    def lower(self) -> list[native.Layer]:
        kind = "byte_average_pool" if self.average else "byte_max_pool"
        return [self._native(kind, count_padding=self.count_padding, input=self.input, output=self.output)]


@dataclass(frozen=True, eq=False, kw_only=True)
class ByteMap(ByteLayer):
    """activation(input * scale + shift + residual), with each image as coded."""

    scale: Array | None = None
    shift: Array | None = None
    input: Coding
    output: Coding
    residual: Coding | None = None

    def lower(self) -> list[native.Layer]:
        scale = None if self.scale is None else self.scale * self.input.scale / self.output.scale
        shift = None if self.shift is None else self.shift / self.output.scale
        codings = {"input": self.input, "output": self.output, "residual": self.residual}
        return [self._native("byte_map", scale=scale, shift=shift, **codings)]


@dataclass(frozen=True, eq=False, kw_only=True)
class ByteTable(ByteLayer):
    """Each byte becomes its entry among 256; without them, a copy."""

    entries: Array | None = None

    @property
    def name(self) -> str:
        return "Copy" if self.entries is None else "Int8Table"

    def lower(self) -> list[native.Layer]:
        return [self._native("lookup", entries=self.entries)]


@dataclass(frozen=True, eq=False, kw_only=True)
class ByteShuffle(ByteLayer):
    groups: int

    def lower(self) -> list[native.Layer]:
        return [self._native("byte_shuffle", groups=self.groups)]
