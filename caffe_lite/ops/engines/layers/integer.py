"""The layers on 8-bit images: into them, out of them, and convolution with exact sums."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from caffe_lite._ext.ops import layers as native
from caffe_lite._ext.ops.layers import LANES, QUADS_FLIP, WORD_ITEMS
from caffe_lite.ops.engines.layers.base import ChannelMap, Layer
from caffe_lite.ops.engines.layers.convolution import direct_blocking
from caffe_lite.ops.schema.dtypes import FLOAT32, INT8, INT16, INT32, UINT8, Array, DType
from caffe_lite.ops.schema.spec import Spec

BYTE_TYPES = (UINT8, INT8)
DEEPEST = 2**31 // 255**2  # products that an int32 can always sum


class Coding(NamedTuple):
    """An item stands for (item - zero) * scale."""

    dtype: DType
    scale: float = 1
    zero: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Quantization(Layer):
    """With `scale` and `shift`, input * scale + shift counts the output's steps. The activation can only clamp."""

    output: Coding
    scale: Array | None = None
    shift: Array | None = None

    def lower(self) -> list[native.Layer]:
        return [self._native("quantize", output=self.output, scale=self.scale, shift=self.shift)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Dequantization(Layer):
    input: Coding

    def lower(self) -> list[native.Layer]:
        return [self._native("dequantize", input=self.input)]


def sizes_of(layer: Layer) -> dict[str, Any]:
    """For another layer in its place."""
    return {name: getattr(layer, name) for name in ("batch", "y", "x", "inputs", "outputs")}


def item_by_item(x: Spec) -> dict[str, Any]:
    """The sizes of a layer that maps each item of a tensor of any rank."""
    *outer, width, channels = 1, 1, *x.shape
    return sizes_of(ChannelMap.copy_of(1, math.prod(outer), width, channels))


class _Packed(NamedTuple):
    words: native.Packed
    zeros: Array | None
    sums: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class IntegerConvolution(Layer):
    """activation(convolution(input, weights) * scales + bias + residual), with the input and results as coded.

    An 8-bit output takes an 8-bit residual, which is added after rounding to `own` if that is given.
    """

    source: Spec  # keeps the packed weights, under `key`
    key: Hashable
    weights: Callable[[], Array]  # less their zero points: [outputs, inputs / groups, height, width]
    groups: int = 1
    scales: Array
    bias: Array | None = None
    input: Coding
    output: Coding = Coding(FLOAT32)  # noqa: RUF009
    own: Coding | None = None
    residual: Coding | None = None
    from_planes: bool = False  # the input is channels-first
    in_whole_words: bool = True  # its pixels lie a multiple of four bytes apart

    @property
    def flops(self) -> int:
        return 2 * super().flops * self.inputs // self.groups

    @property
    def takes_planes(self) -> bool:
        return self.groups == 1 and self.inputs in (3, 4)

    @property
    def _merged(self) -> int:
        """How many narrow groups run as one, with zeros between their weights, to fill a vector of outputs."""
        return math.gcd(self.groups, max(1, LANES * self.groups // self.outputs))

    def _pack(self, layer: native.Layer) -> _Packed:
        centred = self.weights().reshape(self.outputs, self.inputs // self.groups, -1).astype(INT16, copy=False)
        if self._merged > 1:
            places = np.arange(self.outputs) // (self.outputs // self.groups) % self._merged
            spread = centred[:, None] * np.eye(self._merged, dtype=INT16)[places, :, None, None]
            centred = spread.reshape(self.outputs, -1, centred.shape[2])
        highest = centred.max((1, 2)).astype(INT32)
        fits = WORD_ITEMS == 2 or (highest.max() < 128 and centred.min() >= -128)
        zeros = None if fits else 127 - highest  # with these added, the weights are int8s
        outputs, channels, taps = centred.shape
        items = np.zeros((outputs, taps, channels + -channels % WORD_ITEMS), INT8 if WORD_ITEMS == 4 else INT16)
        items[:, :, :channels] = (centred if zeros is None else centred + zeros[:, None, None]).swapaxes(1, 2)
        words = layer.pack(items.view(FLOAT32).swapaxes(1, 2), None, False)
        return _Packed(words, zeros, centred.sum((1, 2), INT32))

    def lower(self) -> list[native.Layer]:
        groups = self.groups // self._merged
        channels = self.inputs // groups
        words = groups * math.ceil(channels / WORD_ITEMS)
        in_words = WORD_ITEMS == 4 and channels % 4 == 0 and self.in_whole_words and not self.from_planes
        as_it_is = in_words and (self.input.dtype == INT8) == bool(QUADS_FLIP)
        block, staged_rows = direct_blocking(self, words, staged=not (as_it_is and self.is_pointwise))

        def make(**fields: Any) -> native.Layer:
            sizes = self.batch, self.y, self.x, words, self.outputs
            return native.Layer("integer", *sizes, groups=groups, channels=self.inputs, word_items=WORD_ITEMS, **fields)

        packed = self.source.keep(("integer", WORD_ITEMS, self.groups, self.key), lambda: self._pack(make()))
        layer = make(
            block=block,
            staged_rows=staged_rows,
            scale=self.scales,
            bias=self.bias,
            activation=self.activation,
            weight_zeros=packed.zeros,
            weight_sums=packed.sums,
            input=self.input,
            output=self.output,
            own=self.own,
            residual=self.residual,
            from_planes=self.from_planes,
        )
        layer.use(packed.words)
        return [layer]
