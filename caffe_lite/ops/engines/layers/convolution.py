"""The convolution layer: which algorithm it gets, and how that is blocked for the caches."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from caffe_lite._ext.ops import layers as native
from caffe_lite._ext.ops.layers import LANES, PANEL_LANES
from caffe_lite.ops.engines.layers.base import Axis, ChannelMap, Layer
from caffe_lite.ops.engines.layers.live import LiveFilters
from caffe_lite.ops.engines.layers.unpacking import MOST_WEIGHTS, unpack
from caffe_lite.ops.schema.dtypes import FLOAT32, UINT16, Array
from caffe_lite.ops.schema.sizes import ceil_div, is_fixed, maximum, minimum, square_root, typical
from caffe_lite.ops.schema.spec import Spec, require

# Cache budgets, in floats.
BLOCK_FLOATS = 80 << 10  # the input of a block of pixels, in L2
TILES_FLOATS = 64 << 10  # a block of transformed Winograd tiles, in L2

# Costs, in vector multiply-adds.
FETCH_COST = 12  # a vector of weights from memory
NEAR_FETCH_COST, MOST_NEAR_PAIRS = 8, 16 << 10  # for so few pairs of channels, which often stay in L3
PACK_COST = 25  # a vector of weights into memory
TRANSFORM_COSTS = {4: 5, 5: 6, 6: 7, 7: 8, 8: 9}  # a vector through a Winograd transform of so many points
WINOGRAD_POINTS = {3: (4, 5, 6, 7, 8), 4: (6, 8), 5: (6, 8)}  # by kernel size; isa/winograd.c has these forms
MOST_PAIRS_AT_EIGHT = 32 << 10  # of input and output channels; each takes 64 floats at eight points
MOST_DILATION = 64  # for Winograd

# Of isa/winograd_rows.c.
ROW_POINTS, MOST_SEGMENT, ROW_TRANSFORM_COST = 8, 5, 6
FEWEST_ROW_CHANNELS = 16

WIDEST_FOLDED = 3  # vectors, in isa/folded.h

FEWEST_STREAMED = 1 << 21  # weights of a matrix that a single row is likely to find in no cache
FEWEST_WIDENED = 192  # rows of a block for which narrow weights are widened
MOST_PAIRED_COST = 0.93  # of Winograd's inner product, over the plain one's

SKIPS_ZEROS = LANES >= 8  # on the instruction sets with V_COMPRESSES
NARROW_GROUPS = {8: (2, 4), 16: (2, 4, 8)}.get(LANES, ())  # channels of a group, on the instruction sets with V_PICKS


class Form(NamedTuple):
    """An algorithm."""

    points: int = 0  # of a Winograd tile's side; 0 for direct convolution
    gathers: bool = False  # planar input is regrouped into blocks first, to let Winograd in
    segment: int = 0  # taps at a time, for Winograd along the rows of a kernel that has one


def _cheapest(costs: dict[Form, int]) -> Form:
    return min(costs, key=costs.__getitem__)


def _folded_cost(columns: int, fold: int) -> int:
    """Of a term, in 64ths of a multiply-add. With a single vector, the loads set the pace."""
    return max(64 * math.ceil(columns * fold / LANES), 80) // fold


def _as_bfloat16(values: Array) -> Array:
    """The bits of finite floats, rounded to even."""
    bits = values.view(np.uint32)
    rounded: Array = (bits + (0x7FFF + (bits >> 16 & 1))) >> 16
    return rounded


def direct_blocking(layer: Layer, pixel_floats: int, *, staged: bool) -> tuple[int, int]:
    """The pixels of a block, and the input rows that are staged for it."""
    y, x = layer.y, layer.x
    floats = pixel_floats * min(y.stride, y.span) * min(x.stride, x.span)
    block = maximum(96, minimum(768, BLOCK_FLOATS // floats // 12 * 12))
    if not staged:
        return block, 0
    rows = minimum(ceil_div(block, x.steps) + 1, layer.batch * y.steps)
    images = minimum(ceil_div(rows, y.steps), layer.batch)
    staged_rows = rows * min(y.stride, y.span) + images * max(0, y.span - y.stride)
    require(staged_rows * x.reach * pixel_floats < 2**31, "the window covers too much of a padded image")
    return block, staged_rows


@dataclass(frozen=True)
class Filters:
    """Where a layer's weights come from. They are read only when no packed copy is at hand."""

    source: Spec
    arrange: Callable[[Array], Array] = np.asarray  # gives [outputs, inputs / groups, height, width]
    key: Hashable = ()  # stands for `arrange`

    @property
    def finite(self) -> bool:
        """Only then may a transform mix the weights."""
        return self.source.derive("finite", lambda raw: bool(np.isfinite([raw.min(), raw.max()]).all()))

    def then(self, key: Hashable, change: Callable[[Array], Array]) -> Filters:
        arrange = self.arrange  # a weight may keep the function, which must not keep the weight in turn
        return Filters(self.source, lambda weights: change(arrange(weights)), (self.key, key))


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(Layer):
    """activation(convolution(prologue(input)) * scales + bias + residual)"""

    filters: Filters | LiveFilters
    groups: int = 1
    scales: Array | None = None
    bias: Array | None = None
    prologue: ChannelMap | None = None  # only where it `takes_prologue`
    sources: Array | None = None  # where each input channel lies in the pixel; only where `is_direct`
    planar: bool = False  # the input is channels-first; then there is neither of the two above
    transposed: bool = False  # it is a matrix product on live filters, whose input is [inputs, x.size]
    unfolded: bool = False  # its input comes from an Unfolding, a band at a time
    batched: bool = False  # the whole batch, and packing the weights for it, count in choosing the algorithm
    steady: bool = False  # it keeps the algorithm of its typical size, unless another is much cheaper
    bfloat16: bool = False  # its direct form may round both operands to that
    pairs: bool = False  # its direct form may use Winograd's inner product
    streamed: bool = False  # it is a matrix product that mostly takes one row, with weights from memory
    rectified: bool = False  # it is a matrix product whose input comes from a Relu

    @property
    def flops(self) -> int:
        return 2 * super().flops * self.inputs // self.groups

    @property
    def live(self) -> LiveFilters | None:
        if not isinstance(self.filters, LiveFilters):
            return None
        return self._in_blocks().live if self._form.gathers else self.filters

    @property
    def is_depthwise(self) -> bool:
        return self.groups == self.inputs == self.outputs > 1

    @property
    def repeats_channels(self) -> bool:
        """Whether it is depthwise but for a small multiplier, by which its input is repeated first."""
        return 1 < self.groups == self.inputs < self.outputs < LANES * self.inputs

    @property
    def is_lanewise(self) -> bool:
        """Whether the depthwise kernel takes it: also groups too narrow for a panel, as in ResNeXt."""
        if self.is_depthwise or self.repeats_channels:
            return True
        x = self.x
        narrow = self.groups > 1 and self.inputs == self.outputs and self.inputs // self.groups in NARROW_GROUPS
        usual = self.y.kernel == x.kernel == 3 and x.stride <= (1 if x.dilation > 1 else 2)
        return narrow and usual and maximum(x.before, x.reach - x.before - x.size) <= x.dilation

    @property
    def is_direct(self) -> bool:
        """At its typical size."""
        return not self.is_lanewise and _cheapest(self._costs(typical)) == Form()

    @property
    def takes_prologue(self) -> bool:
        """Without losing the algorithm of its typical size."""
        return not (self.is_lanewise or _cheapest(self._costs(typical)).points)

    @property
    def prefers_planar(self) -> bool:
        """With so few channels, channels-first input is better read as it is than transposed."""
        return self.groups == 1 and self.inputs <= 4 and self.y.size * self.x.size > 1

    def lower(self) -> list[native.Layer]:
        if self.repeats_channels:
            y, x = Axis.plain(self.y.size), Axis.plain(self.x.size)
            repeat = native.Layer("repeat", self.batch, y, x, self.inputs, self.outputs)
            return [repeat, *replace(self, inputs=self.outputs, groups=self.outputs).lower()]
        if self.is_lanewise:
            return [self._packed("depthwise")]
        if self.rectified and self.inputs * self.outputs >= FEWEST_STREAMED and not self.bfloat16 and self.x.steps == 1:
            return [self._packed("sparse_row", skips_zeros=True)]
        form = self._form
        if form.gathers:
            blocks = self._in_blocks()
            y, x = (
                Axis(axis.size, inner.size, axis.stride, axis.stride, 1, axis.before)
                for axis, inner in ((self.y, blocks.y), (self.x, blocks.x))
            )
            gather = native.Layer("space_to_depth", self.batch, y, x, self.inputs, blocks.inputs)
            return [gather, blocks._winograd(form.points)]
        if form.segment:
            return [self._winograd_rows(form.segment)]
        return [self._winograd(form.points) if form.points else self._direct()]

    @property
    def _form(self) -> Form:
        """It follows from the sizes alone, so that a result doesn't depend on what ran before."""
        costs = self._costs(lambda size: size)
        varies = not is_fixed(self.y.steps, self.x.steps, self.batch if self.batched else 1)
        if self.steady and varies:  # each form needs packed weights of its own
            usual = _cheapest(self._costs(typical))
            quarters = 8 if self.inputs * self.outputs // self.groups > MOST_PAIRS_AT_EIGHT else 5
            if 4 * costs[usual] <= quarters * reduce(minimum, costs.values()):
                return usual
        return _cheapest(costs)

    @property
    def _suits_winograd_rows(self) -> bool:
        y, x = self.y, self.x
        if not (isinstance(self.filters, Filters) and self.sources is None and self.groups == 1 and not self.planar):
            return False
        wide = self.inputs >= FEWEST_ROW_CHANNELS
        bulky = x.kernel <= 3 and self.inputs * self.outputs > MOST_PAIRS_AT_EIGHT * 4  # it would grow the most
        return (
            wide
            and not bulky
            and y.span == y.stride == x.stride == 1 < x.kernel
            and x.dilation <= MOST_DILATION
            and not y.padded
        )

    def _costs(self, measure: Callable[[int], int]) -> dict[Form, int]:
        """Of each form that it can take, in sixteenths of a vector multiply-add, at the sizes that `measure` gives.

        Unless `batched`, the batch size plays no part, so that it changes neither the packed weights nor an image's
        result.
        """
        y, x = self.y, self.x
        plain = all(axis.stride == 1 and axis.dilation <= MOST_DILATION for axis in (y, x)) and y.kernel == x.kernel
        square = plain and y.kernel in WINOGRAD_POINTS and not self.prologue and self.sources is None
        along_rows = self._suits_winograd_rows
        if not (self.planar or ((square or along_rows) and self.filters.finite)):
            return {Form(): 0}
        channels, vectors = self.inputs // self.groups, ceil_div(self.outputs // self.groups, LANES)
        images, height, width = measure(self.batch) if self.batched else 1, measure(y.steps), measure(x.steps)
        fetching = NEAR_FETCH_COST if self.inputs * vectors * LANES <= MOST_NEAR_PAIRS else FETCH_COST

        def cost(positions: int, uses: int, transform: int) -> int:
            few = minimum(images * uses, 4096)  # fetching the weights overlaps with multiplying by them
            multiplying = square_root(256 * (few * few + fetching**2)) + 16 * (images * uses - few)
            transforming = 16 * images * uses * transform * (ceil_div(channels, LANES) + vectors)
            packing = 16 * PACK_COST * self.batched
            return self.groups * positions * (channels * vectors * (multiplying + packing) + transforming)

        costs = {Form(): cost(y.kernel * x.kernel, self._rows_multiplied(height) * width, 0)}
        if (fold := self._fold) > 1:
            costs[Form()] = costs[Form()] * _folded_cost(int(self.outputs // self.groups), fold) // 64
        if self.planar:
            blocks = self._in_blocks()
            gathering = 64 * images * measure(blocks.y.size) * measure(blocks.x.size) * blocks.inputs
            found = blocks._costs(measure).items()
            return costs | {Form(form.points, True): each + gathering for form, each in found if form.points}
        if along_rows:
            for segment in range(2, min(x.kernel, MOST_SEGMENT) + 1):
                tiles = x.dilation * ceil_div(width, (ROW_POINTS + 1 - segment) * x.dilation)
                of_row = cost(ROW_POINTS * ceil_div(x.kernel, segment), tiles, ROW_TRANSFORM_COST)
                costs[Form(segment=segment)] = height * of_row  # each row reads the weights anew
            return costs
        for points in WINOGRAD_POINTS[y.kernel]:
            if points <= 6 or channels * vectors * LANES <= MOST_PAIRS_AT_EIGHT:
                tile = points - y.kernel + 1
                periods = ceil_div(height, tile * y.dilation) * ceil_div(width, tile * x.dilation)
                tiles = periods * y.dilation * x.dilation
                costs[Form(points)] = cost(points**2, tiles, TRANSFORM_COSTS[points])
        return costs

    @property
    def _fold(self) -> int:
        """The lanes that each output of the direct form takes."""
        channels, columns = self.inputs // self.groups, self.outputs // self.groups
        if self.planar or self.transposed or self.sources is not None or not 0 < columns <= LANES:
            return 1
        depth, folds = channels * self.y.kernel * self.x.kernel, [1]
        while (fold := 2 * folds[-1]) <= LANES and columns * fold <= WIDEST_FOLDED * LANES:
            if channels % fold or depth < 4 * max(fold, 4):
                break
            folds.append(fold)
        return min(folds, key=partial(_folded_cost, int(columns)))

    def _rows_multiplied(self, height: int) -> int:
        """By the direct form, for each tap. Where it skips zeros, it skips a dilated kernel's padding."""
        y = self.y
        if not (SKIPS_ZEROS and self._may_skip_zeros and y.dilation > 1 and is_fixed(y.before)):
            return height
        above = sum(minimum(far, height) for far in range(y.before, 0, -y.dilation)[: y.kernel // 2])
        return height - 2 * above // y.kernel

    @property
    def _may_skip_zeros(self) -> bool:
        return self.groups == 1 and self.sources is None and self.inputs >= 16

    def _packed(self, kind: str, *, balanced: bool = False, **fields: Any) -> native.Layer:
        layer = self._native(kind, groups=self.groups, bias=self.bias, **fields)
        if not isinstance(filters := self.filters, Filters):
            return layer
        is_reordered = kind in ("direct", "sparse_row") and not fields.get("fold")
        source, is_matrix = filters.source, is_reordered and self.y.kernel == self.x.kernel == 1
        scales = self._scales_key
        key = kind, *map(fields.get, ("points", "segment", "fold")), self.groups, filters.key, scales, balanced
        streamed = self.streamed and kind == "direct"  # it changes no result, and so is not in the key
        packed = source.derive(
            key, lambda raw: layer.pack(filters.arrange(raw), self.scales, is_matrix, balanced, streamed)
        )
        layer.use(packed)
        if is_reordered and scales is None and packed.finite and source.size <= MOST_WEIGHTS:
            source.stored_as(partial(unpack, layer, filters.arrange, packed, source.shape))
        return layer

    def _winograd(self, points: int) -> native.Layer:
        channels = self.inputs // self.groups
        fewest = 54 if self.outputs // self.groups > PANEL_LANES else 24  # more weights come from afar for each block
        block = max(fewest, min(96, TILES_FLOATS // (points**2 * (channels + PANEL_LANES)) // 6 * 6))
        rows = (points - self.y.kernel + 1) * self.y.dilation
        return self._packed("winograd", points=points, tile=rows, block=block, skips_zeros=True)

    def _winograd_rows(self, segment: int) -> native.Layer:
        depth = self.inputs * ceil_div(self.x.kernel, segment)
        tiles = max(24, min(96, TILES_FLOATS // (ROW_POINTS * (depth + PANEL_LANES)) // 24 * 24))
        block = max(1, tiles // self.x.dilation)
        layer = self._packed("winograd_rows", segment=segment, block=block, **self._prologue_fields)
        layer.fall_back_on(self._packed("direct"))
        return layer

    @property
    def _prologue_fields(self) -> dict[str, Any]:
        before = self.prologue
        return {"scale": before.scale, "shift": before.shift, "prologue": before.activation} if before else {}

    def _in_bfloat16(self, filters: Filters) -> native.Layer:
        pairs = math.ceil(self.inputs / 2)
        sizes = self.batch, self.y, self.x, pairs, self.outputs

        def pack(raw: Array) -> native.Packed:
            weights = filters.arrange(raw).reshape(self.outputs, self.inputs, -1).swapaxes(1, 2)
            items = np.zeros((*weights.shape[:2], 2 * pairs), UINT16)
            scaled = weights if self.scales is None else weights * self.scales[:, None, None]
            items[:, :, : self.inputs] = _as_bfloat16(scaled.astype(FLOAT32, copy=False))
            words = native.Layer("integer", *sizes, channels=self.inputs, word_items=2)  # which packs them as they are
            return words.pack(items.view(FLOAT32).swapaxes(1, 2), None, False)

        block, staged_rows = direct_blocking(self, pairs, staged=True)
        fields: dict[str, Any] = {"block": block, "staged_rows": staged_rows, "channels": self.inputs, "word_items": 2}
        layer = native.Layer("direct", *sizes, bias=self.bias, activation=self.activation, **fields)
        layer.use(filters.source.derive(("bfloat16", filters.key, self._scales_key), pack))
        return layer

    @property
    def _scales_key(self) -> bytes | None:
        return None if self.scales is None else self.scales.tobytes()

    @property
    def _is_plain(self) -> bool:
        return self.groups == 1 and not (self.planar or self.prologue) and self.sources is None

    @property
    def _paired_cost(self) -> float:
        """Over the plain product's. Each row must be balanced, and each sum started and restored."""
        suits = self.pairs and self._is_plain and not self.unfolded
        if not (suits and self.inputs >= 2 * LANES and self.outputs):
            return math.inf
        return 0.76 + 15 / int(self.outputs) + 8 / int(self.inputs * self.y.kernel * self.x.kernel)

    @property
    def gains_by_pairs(self) -> bool:
        """In its direct form. That samples the whole image first, so it cannot take it in bands."""
        return self._paired_cost < MOST_PAIRED_COST

    def _direct(self) -> native.Layer:
        if self.bfloat16 and self._is_plain and isinstance(self.filters, Filters) and self.filters.finite:
            return self._in_bfloat16(self.filters)
        fields: dict[str, Any] = {
            "sources": self.sources,
            "planar": self.planar,
            "transposed": self.transposed,
            "skips_zeros": self._may_skip_zeros,
            "paired_cost": self._paired_cost,
            **self._prologue_fields,
        }
        if (fold := self._fold) > 1:
            fields |= {"fold": fold, "skips_zeros": False}
        staged = self.planar or self.prologue is not None or not self.is_pointwise
        block, staged_rows = direct_blocking(self, self.inputs, staged=staged)
        if self.streamed:
            block = maximum(block, FEWEST_WIDENED)
        return self._packed("direct", balanced=self.gains_by_pairs, block=block, staged_rows=staged_rows, **fields)

    def _in_blocks(self) -> Convolution:
        """The same convolution with stride 1, on an image whose pixels are stride x stride blocks of this one's."""
        y, x = self.y, self.x
        height, width = math.ceil(y.span / y.stride), math.ceil(x.span / x.stride)
        channels = self.inputs * y.stride * x.stride

        def regroup(weights: Array) -> Array:
            spread = np.zeros((len(weights), self.inputs, height * y.stride, width * x.stride), weights.dtype)
            spread[:, :, : y.span : y.dilation, : x.span : x.dilation] = weights
            split = spread.reshape(-1, self.inputs, height, y.stride, width, x.stride)
            return split.transpose(0, 1, 3, 5, 2, 4).reshape(-1, channels, height, width)

        return replace(
            self,
            y=Axis(y.steps + height - 1, y.steps, height),
            x=Axis(x.steps + width - 1, x.steps, width),
            inputs=channels,
            planar=False,
            filters=self.filters.then(("blocks", y.stride, x.stride, y.dilation, x.dilation), regroup),
        )
