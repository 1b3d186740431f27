"""The convolution layer: which algorithm it gets, and how that is blocked for the caches."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np

from caffe_lite._ext.ops import layers as native
from caffe_lite._ext.ops.layers import LANES, PANEL_LANES
from caffe_lite.ops.dtypes import INT32, Array
from caffe_lite.ops.layers.base import Axis, ChannelMap, Layer
from caffe_lite.ops.layers.live import LiveFilters
from caffe_lite.ops.spec import Spec, require

# Cache budgets, in floats.
BLOCK_FLOATS = 48 << 10  # the input of a block of pixels, in L2
TILES_FLOATS = 64 << 10  # a block of transformed Winograd tiles, in L2

# Costs, in vector multiply-adds.
FETCH_COST = 12  # a vector of weights from memory
PACK_COST = 25  # a vector of weights into memory
TRANSFORM_COSTS = {4: 5.0, 6: 7.0, 8: 9.0}  # a vector through a Winograd transform of so many points
WINOGRAD_POINTS = {3: (4, 6, 8), 4: (6, 8), 5: (6, 8)}  # by kernel size; isa/winograd.c has these forms
MOST_PAIRS_AT_EIGHT = 32 << 10  # of input and output channels; each takes 64 floats at eight points
NARROW_GROUPS = {8: (2, 4), 16: (2, 4, 8)}.get(LANES, ())  # channels of a group, on the instruction sets with V_PICKS


@dataclass(frozen=True)
class Filters:
    """Where a layer's weights come from. They are read only when no packed copy is at hand."""

    source: Spec
    arrange: Callable[[Array], Array] = np.asarray  # gives [outputs, inputs / groups, height, width]
    key: Hashable = ()  # stands for `arrange`

    @property
    def finite(self) -> bool:
        """Only then may products with zero be skipped, or weights be mixed by a transform."""
        return self.source.derive("finite", lambda raw: bool(np.isfinite([raw.min(), raw.max()]).all()))

    def then(self, key: Hashable, change: Callable[[Array], Array]) -> Filters:
        return Filters(self.source, lambda weights: change(self.arrange(weights)), (self.key, key))


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(Layer):
    """activation(convolution(prologue(input)) * scales + bias + residual)"""

    filters: Filters | LiveFilters
    groups: int = 1
    scales: Array | None = None
    bias: Array | None = None
    prologue: ChannelMap | None = None  # only where `is_direct`
    sources: Array | None = None  # where each input channel lies in the pixel; only where `is_direct`
    planar: bool = False  # the input is channels-first; then there is neither of the two above
    batched: bool = False  # the whole batch, and packing the weights for it, count in choosing the algorithm

    @property
    def flops(self) -> int:
        return 2 * super().flops * self.inputs // self.groups

    @property
    def live(self) -> LiveFilters | None:
        if not isinstance(self.filters, LiveFilters):
            return None
        return self._space_to_depth()[1].live if self._gathers else self.filters

    @property
    def is_depthwise(self) -> bool:
        return self.groups == self.inputs == self.outputs > 1

    @property
    def is_lanewise(self) -> bool:
        """Whether the depthwise kernel takes it: also groups too narrow for a panel, as in ResNeXt."""
        if self.is_depthwise:
            return True
        x = self.x
        narrow = self.groups > 1 and self.inputs == self.outputs and self.inputs // self.groups in NARROW_GROUPS
        usual = self.y.kernel == x.kernel == 3 and x.stride <= (1 if x.dilation > 1 else 2)
        return narrow and usual and max(x.before, x.reach - x.before - x.size) <= x.dilation

    @property
    def is_pointwise(self) -> bool:
        return self.y.kernel == self.x.kernel == 1 and not (self.y.padded or self.x.padded)

    @property
    def is_direct(self) -> bool:
        return not self.is_lanewise and not self._best_form()[1]

    @property
    def prefers_planar(self) -> bool:
        """With so few channels, channels-first input is better read as it is than transposed."""
        return self.groups == 1 and self.inputs <= 4 and self.y.size * self.x.size > 1

    def lower(self) -> list[native.Layer]:
        if self.is_lanewise:
            return [self._packed("depthwise")]
        if self._gathers:
            gather, unit_stride = self._space_to_depth()
            return [gather, *unit_stride.lower()]
        points = self._best_form()[1]
        return [self._winograd(points) if points else self._direct()]

    @property
    def _gathers(self) -> bool:
        """Whether planar input is better regrouped, to let Winograd in."""
        if not self.planar:
            return False
        unit_stride = self._space_to_depth()[1]
        cost, points = unit_stride._best_form()
        cost += 4 * unit_stride.y.size * unit_stride.x.size * unit_stride.inputs
        return points > 0 and cost < self._best_form()[0]

    def _best_form(self) -> tuple[float, int]:
        """The least cost of one image, and the Winograd points that give it (0 for direct convolution).

        Unless `batched`, the batch size plays no part, so that it changes neither the packed weights nor an image's
        result.
        """
        channels, vectors = self.inputs // self.groups, math.ceil(self.outputs / self.groups / LANES)

        def cost(positions: int, uses: int, transform: float) -> float:
            images = self.batch if self.batched else 1
            multiplying, fetching = channels * vectors * uses, channels * vectors * FETCH_COST / images
            transforming = uses * transform * (math.ceil(channels / LANES) + vectors)
            packing = channels * vectors * PACK_COST / images if self.batched else 0
            return self.groups * positions * (math.hypot(multiplying, fetching) + transforming + packing)

        options = [(cost(self.y.kernel * self.x.kernel, self.y.steps * self.x.steps, 0), 0)]
        plain = all(axis.stride == axis.dilation == 1 for axis in (self.y, self.x)) and not self.planar
        plain = plain and self.y.kernel == self.x.kernel and self.filters.finite
        for points in WINOGRAD_POINTS.get(self.y.kernel, ()) if plain else ():
            if points == 8 and channels * vectors * LANES > MOST_PAIRS_AT_EIGHT:
                continue
            tile = points - self.y.kernel + 1
            tiles = math.ceil(self.y.steps / tile) * math.ceil(self.x.steps / tile)
            options.append((cost(points**2, tiles, TRANSFORM_COSTS[points]), points))
        return min(options)

    def _packed(self, kind: str, **fields: object) -> native.Layer:
        layer = self._native(kind, groups=self.groups, bias=self.bias, **fields)
        if isinstance(filters := self.filters, Filters):
            scales = None if self.scales is None else self.scales.tobytes()
            key = kind, fields.get("points"), self.groups, filters.key, scales
            layer.use(filters.source.derive(key, lambda raw: layer.pack(filters.arrange(raw), self.scales)))
        return layer

    def _winograd(self, points: int) -> native.Layer:
        channels = self.inputs // self.groups
        block = max(24, min(96, TILES_FLOATS // (points**2 * (channels + PANEL_LANES)) // 6 * 6))
        offsets = np.arange(channels, dtype=INT32)
        return self._packed("winograd", points=points, tile=points - self.y.kernel + 1, block=block, offsets=offsets)

    def _direct(self) -> native.Layer:
        y, x = self.y, self.x
        pixel_floats = self.inputs * min(y.stride, y.span) * min(x.stride, x.span)
        block = max(96, min(768, BLOCK_FLOATS // pixel_floats // 12 * 12))
        staged_rows = 0
        if self.planar or self.prologue or not self.is_pointwise:
            rows = min(math.ceil(block / x.steps) + 1, self.batch * y.steps)
            images = min(math.ceil(rows / y.steps), self.batch)
            staged_rows = rows * min(y.stride, y.span) + images * max(0, y.span - y.stride)
        require(staged_rows * x.reach * self.inputs < 2**31, "the window covers too much of a padded image")
        taps = np.arange(y.kernel)[:, None] * y.dilation * x.reach + np.arange(x.kernel) * x.dilation
        channels = (np.arange(self.inputs) if self.sources is None else self.sources).reshape(self.groups, 1, -1)
        tap_step, channel_step = (1, staged_rows * x.reach) if self.planar else (self.inputs, 1)
        offsets = taps.reshape(-1, 1) * tap_step + channels * channel_step
        before = self.prologue
        return self._packed(
            "direct",
            offsets=offsets.astype(INT32).ravel(),
            block=block,
            planar=self.planar,
            skips_zeros=self.groups == 1 and self.sources is None and self.inputs >= 32 and self.filters.finite,
            staged_rows=staged_rows,
            **({"scale": before.scale, "shift": before.shift, "prologue": before.activation} if before else {}),
        )

    def _space_to_depth(self) -> tuple[native.Layer, Convolution]:
        """The same convolution with stride 1, on an image whose pixels are stride x stride blocks of this one's."""
        y, x = self.y, self.x
        height, width = math.ceil(y.span / y.stride), math.ceil(x.span / x.stride)
        blocks = [
            Axis(axis.size, axis.steps + kernel - 1, axis.stride, axis.stride, 1, axis.before)
            for axis, kernel in ((y, height), (x, width))
        ]
        channels = self.inputs * y.stride * x.stride

        def regroup(weights: Array) -> Array:
            spread = np.zeros((len(weights), self.inputs, height * y.stride, width * x.stride), weights.dtype)
            spread[:, :, : y.span : y.dilation, : x.span : x.dilation] = weights
            split = spread.reshape(-1, self.inputs, height, y.stride, width, x.stride)
            return split.transpose(0, 1, 3, 5, 2, 4).reshape(-1, channels, height, width)

        unit_stride = replace(
            self,
            y=Axis(blocks[0].steps, y.steps, height),
            x=Axis(blocks[1].steps, x.steps, width),
            inputs=channels,
            planar=False,
            filters=self.filters.then(("blocks", y.stride, x.stride, y.dilation, x.dilation), regroup),
        )
        return native.Layer("space_to_depth", self.batch, blocks[0], blocks[1], self.inputs, channels), unit_stride
