"""The layers on 8-bit images: into them, out of them, and convolution with exact sums."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from caffe_lite._ext.ops import layers as native
from caffe_lite._ext.ops.layers import HAS_SMALL_QUADS, LANES, QUADS_FLIP, WORD_ITEMS
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.engines.layers.base import Axis, ChannelMap, Layer
from caffe_lite.ops.engines.layers.convolution import direct_blocking
from caffe_lite.ops.engines.layers.unpacking import items_of
from caffe_lite.ops.schema.dtypes import FLOAT32, INT8, INT16, INT32, UINT8, Array, DType
from caffe_lite.ops.schema.sizes import ceil_div, same, typical
from caffe_lite.ops.schema.spec import Spec

BYTE_TYPES = (UINT8, INT8)
FEWEST_NARROWED = 1 << 16  # weights; fewer stay in cache
LARGEST_PAIR_SUM = 2**15 // 255
DEEPEST = 2**31 // 255**2  # products that an int32 can always sum

# Winograd's transform of three taps, in whole numbers; isa/integer_winograd.c has the other two.
TAPS_TO_POINTS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 6]], FLOAT32)
LARGEST_WINOGRAD_SUM = 2**25 - 1
WINOGRAD_BLOCK = 18  # tiles


class WinogradLimits(NamedTuple):
    fewest_channels: int
    least_filled: float  # the share of its tiles that is image
    most_cached: int  # inputs times outputs
    fewest_tiles: int  # that pay for reading more weights than that from memory


WINOGRAD_LIMITS = {
    4: WinogradLimits(32, 0.7, 256 * 256, 25),
    2: WinogradLimits(16, 0.45, 384 * 384, 16),
}  # by WORD_ITEMS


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


def _are_int8s(weights: Array) -> bool:
    return bool(weights.min() >= -128 and weights.max() < 128)


def word_items_for(weights: Array) -> int:
    """The most that can multiply these integers as they are."""
    return WORD_ITEMS if _are_int8s(weights) else 2


def largest_pair_sums(weights: Array) -> Array:
    """For each output of weights [outputs, channels, ...]: the largest size of a sum of channels 2i and 2i + 1.

    x86 CPUs without VNNI multiply bytes in such pairs, into an int16 that saturates beyond LARGEST_PAIR_SUM.
    """
    pairs = weights.shape[1] // 2
    sums = abs(weights[:, 0 : 2 * pairs : 2] + weights[:, 1::2]).reshape(len(weights), -1)
    largest: Array = sums.max(1, initial=0)
    return largest


def _narrowed(pairs: native.Packed) -> native.Packed:
    """Packed int16s as bytes that count 128 more, since a product with few rows takes as long as reading them."""
    narrow = Tensor([pairs.storage.nbytes // 2])
    np.add(items_of(pairs.storage, INT16), 128, out=narrow.mutable_data(UINT8), casting="unsafe")
    assert narrow.storage
    return native.Packed(narrow.storage, "uint8", True)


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
    entries: Array | None = None  # as a ByteTable's, for an 8-bit output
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

    def _centred(self) -> Array:
        """The weights as [outputs, channels of a merged group, taps]."""
        centred = self.weights().reshape(self.outputs, self.inputs // self.groups, -1).astype(INT16, copy=False)
        if self._merged > 1:
            places = np.arange(self.outputs) // (self.outputs // self.groups) % self._merged
            spread = centred[:, None] * np.eye(self._merged, dtype=INT16)[places, :, None, None]
            centred = spread.reshape(self.outputs, -1, centred.shape[2])
        return centred

    @property
    def _takes_small_quads(self) -> bool:
        """Whether the weights let a CPU without VNNI multiply bytes exactly."""

        def are_small() -> bool:
            centred = self._centred()
            return _are_int8s(centred) and largest_pair_sums(centred).max() <= LARGEST_PAIR_SUM

        if WORD_ITEMS == 4 or not HAS_SMALL_QUADS or self.from_planes:
            return False
        return self.source.keep(("small quads", self.groups, self.key), are_small)

    def _pack(self, layer: native.Layer, word_items: int) -> _Packed:
        centred = self._centred()
        highest = centred.max((1, 2)).astype(INT32)
        fits = word_items == 2 or _are_int8s(centred)
        zeros = None if fits else 127 - highest  # with these added, the weights are int8s
        outputs, channels, taps = centred.shape
        items = np.zeros((outputs, taps, channels + -channels % word_items), INT8 if word_items == 4 else INT16)
        items[:, :, :channels] = (centred if zeros is None else centred + zeros[:, None, None]).swapaxes(1, 2)
        words = layer.pack(items.view(FLOAT32).swapaxes(1, 2), None, False)
        is_matrix = same(self.y.size, 1) and taps == 1 and centred.size >= FEWEST_NARROWED
        if word_items == 2 and is_matrix and _are_int8s(centred):
            words = _narrowed(words)
        return _Packed(words, zeros, centred.sum((1, 2), INT32))

    @property
    def _segments(self) -> int:
        """Of 3 x 3 taps, along each side of the kernel."""
        return math.ceil(self.x.kernel / 3)

    @property
    def _suits_winograd(self) -> bool:
        """At the typical sizes: the results are the same. Its weights are 36 int16s for every 9 bytes."""
        kernel, channels, columns = self.x.kernel, self.inputs // self.groups, self.outputs // self.groups
        if (WORD_ITEMS == 4 and QUADS_FLIP) or kernel not in (3, 5, 6):
            return False
        if not all((axis.kernel, axis.stride, axis.dilation) == (kernel, 1, 1) for axis in (self.y, self.x)):
            return False
        limits = WINOGRAD_LIMITS[WORD_ITEMS]
        tiles = typical(ceil_div(self.y.steps, 4) * ceil_div(self.x.steps, 4))
        wanted = typical(self.y.steps * self.x.steps) * kernel**2
        filled = wanted >= 16 * tiles * (3 * self._segments) ** 2 * limits.least_filled
        is_cached = self._segments**2 * channels * self.outputs <= limits.most_cached
        enough = typical(self.batch) * tiles >= (4 if is_cached else limits.fewest_tiles)
        return filled and enough and min(channels, columns) >= limits.fewest_channels

    def _pack_points(self, words: int) -> native.Packed | None:
        """None unless they fit in int16s, and every sum is small enough to be exact."""
        weights, count = self.weights().astype(INT16), self._segments
        largest = 255 * max(np.maximum(side, 0).sum((1, 2, 3), np.int64).max() for side in (weights, -weights))
        missing = 3 * count - self.x.kernel
        weights = np.pad(weights, [(0, 0), (0, weights.shape[1] % 2), (0, missing), (0, missing)])
        segments = weights.reshape(self.outputs, -1, count, 3, count, 3).transpose(0, 2, 4, 1, 3, 5)
        taps, matrix = segments.reshape(self.outputs, 2 * words, 9), np.kron(TAPS_TO_POINTS, TAPS_TO_POINTS)
        if largest > LARGEST_WINOGRAD_SUM:
            return None
        items, tile, inputs = np.empty((self.outputs, 36, 2 * words), INT16), Axis(6, 1, 6), self.groups * words
        for first in range(0, self.outputs, LANES):  # a few at a time, to spare memory
            points = matrix @ taps[first : first + LANES].swapaxes(1, 2).astype(FLOAT32)
            if abs(points).max() >= 2**15:
                return None
            items[first : first + LANES] = points
        like = native.Layer(
            "integer", 1, tile, tile, inputs, self.outputs, groups=self.groups, channels=2 * inputs, word_items=2
        )
        return like.pack(items.view(FLOAT32).swapaxes(1, 2), None, False)

    def _made(self, kind: str, words: int, word_items: int, **fields: Any) -> native.Layer:
        return native.Layer(
            kind,
            *(self.batch, self.y, self.x, words, self.outputs),
            channels=self.inputs,
            word_items=word_items,
            scale=self.scales,
            bias=self.bias,
            activation=self.activation,
            input=self.input,
            output=self.output,
            own=self.own,
            residual=self.residual,
            entries=self.entries,
            **fields,
        )

    def _winograd(self) -> native.Layer | None:
        words = self._segments**2 * math.ceil(self.inputs / self.groups / 2)
        if not (
            packed := self.source.keep(("integer points", self.groups, self.key), lambda: self._pack_points(words))
        ):
            return None
        fields = {"tile": 4, "block": WINOGRAD_BLOCK, "weight_sums": np.zeros(self.outputs), "table": np.arange(words)}
        layer = self._made("integer_winograd", words, WORD_ITEMS, groups=self.groups, **fields)
        layer.use(packed)
        return layer

    def lower(self) -> list[native.Layer]:
        if self._packs_densely:
            return [self._in_words()._direct(segment=WORD_ITEMS)]
        return [(self._suits_winograd and self._winograd()) or self._direct()]

    @property
    def _packs_densely(self) -> bool:
        """Whether a row of a window on three planes takes fewer words if its items follow each other with no gap."""
        x = self.x
        if not (self.from_planes and self.inputs == 3 and x.dilation == 1 and x.stride % WORD_ITEMS == 0):
            return False
        fewer = math.ceil(3 * x.kernel / WORD_ITEMS) * WORD_ITEMS < 4 * x.kernel
        return fewer and self.source.keep(("int8", self.key), lambda: _are_int8s(self.weights()))

    def _in_words(self) -> IntegerConvolution:
        """Each word of a row counts as a pixel, but in the size and the padding along x."""
        x, weights = self.x, self.weights
        words = math.ceil(3 * x.kernel / WORD_ITEMS)

        def regrouped() -> Array:
            rows = weights().transpose(0, 2, 3, 1).reshape(self.outputs, -1, 3 * x.kernel)
            padded = np.pad(rows, [(0, 0), (0, 0), (0, words * WORD_ITEMS - 3 * x.kernel)])
            return padded.reshape(self.outputs, -1, words, WORD_ITEMS).transpose(0, 3, 1, 2)

        along = replace(x, kernel=words, stride=3 * x.stride // WORD_ITEMS)
        return replace(self, x=along, inputs=WORD_ITEMS, weights=regrouped, key=(self.key, "words", WORD_ITEMS))

    def _direct(self, segment: int = 0) -> native.Layer:
        groups = self.groups // self._merged
        channels = self.inputs // groups
        small_quads = self._takes_small_quads
        items = 4 if small_quads else WORD_ITEMS
        words = groups * math.ceil(channels / items)
        in_words = items == 4 and channels % 4 == 0 and self.in_whole_words and not self.from_planes
        as_it_is = in_words and (self.input.dtype == INT8) == bool(QUADS_FLIP)
        block, staged_rows = direct_blocking(self, words, staged=not (as_it_is and self.is_pointwise))
        make = partial(
            self._made, "integer", words, items, groups=groups, from_planes=self.from_planes, segment=segment
        )
        packed = self.source.keep(("integer", items, self.groups, self.key), lambda: self._pack(make(), items))
        fields = {"weight_zeros": packed.zeros, "weight_sums": packed.sums, "small_quads": small_quads}
        layer = make(block=block, staged_rows=staged_rows, **fields)
        layer.use(packed.words)
        return layer
