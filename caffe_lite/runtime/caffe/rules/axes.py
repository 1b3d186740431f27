"""Layers that join, cut, rearrange or reduce along axes."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite.ops.schema.dtypes import INT64
from caffe_lite.runtime.caffe.draft import ANY, Layer, need, translates

_TO_THE_END = -1  # as a bound of Slice
_PAST_THE_START = -(2**62)  # as a bound of StridedSlice


@translates("Concat", bottoms=ANY)
def concat(layer: Layer) -> str:
    p = layer.definition.concat_param
    return layer.join(layer.bottoms, layer.axis(p.concat_dim if p.HasField("concat_dim") else p.axis))


@translates("Split", tops=ANY)
def split(layer: Layer) -> None:
    for top in layer.tops:
        layer.add("Copy", [layer.x], [top])


@translates("Slice", tops=ANY)
def cut(layer: Layer) -> None:
    p = layer.definition.slice_param
    axis = layer.axis(p.slice_dim if p.HasField("slice_dim") else p.axis)
    if not p.slice_point:
        layer.add("Split", [layer.x], layer.tops, axis=axis)
        return
    need(len(p.slice_point) == len(layer.tops) - 1, "it needs a slice_point between each two tops")
    need(layer.x not in layer.tops, "it cannot work in place")
    for top, start, end in zip(layer.tops, [0, *p.slice_point], [*p.slice_point, _TO_THE_END]):
        layer.add("Slice", [layer.x], [top], starts=[0] * axis + [start], ends=[_TO_THE_END] * axis + [end])


@translates("Crop", bottoms=2)
def crop(layer: Layer) -> str:
    """To the second bottom's sizes."""
    p = layer.definition.crop_param
    axes = range(layer.axis(p.axis), layer.rank)
    need(len(p.offset) in (0, 1, len(axes)), "it needs one offset, or one for each axis that it crops")
    offsets = list(p.offset) if len(p.offset) > 1 else list(p.offset or [0]) * len(axes)
    sizes = layer.Shape(layer.bottoms[1], axes=axes)
    if axes.start:
        sizes = layer.join([layer.Shape(layer.x, axes=range(axes.start)), sizes], 0)
    starts = layer.constant([0] * axes.start + offsets, INT64)
    # Slice would stop at the edge of a bottom that is too small, which the Reshape then refuses.
    return layer.reshape(layer.Slice(layer.x, starts, layer.Add(starts, sizes)), sizes)


def _replace_axes(layer: Layer, start: int, end: int, sizes: Sequence[int]) -> str:
    need(0 <= start <= end <= layer.rank, f"{layer.x!r} has {layer.rank} axes, and none from {start} up to {end}")
    leading, layer.top_rank = [0] * start + list(sizes), layer.rank - (end - start) + len(sizes)
    if end == layer.rank:
        return layer.reshape(layer.x, leading)
    trailing = layer.Shape(layer.x, axes=range(end, layer.rank))
    return layer.reshape(layer.x, layer.join([layer.constant(leading, INT64), trailing], 0))


@translates("Flatten")
def flatten(layer: Layer) -> str:
    p = layer.definition.flatten_param
    if (p.axis, p.end_axis) == (1, -1):
        layer.top_rank = 2
        return layer.Flatten(layer.x)
    return _replace_axes(layer, layer.axis(p.axis), layer.axis(p.end_axis) + 1, [-1])


@translates("Reshape")
def reshape(layer: Layer) -> str:
    p = layer.definition.reshape_param
    if (p.axis, p.num_axes) == (0, -1):
        layer.top_rank = len(p.shape.dim)
        return layer.reshape(layer.x, p.shape.dim)
    start = p.axis if p.axis >= 0 else layer.rank + 1 + p.axis
    return _replace_axes(layer, start, layer.rank if p.num_axes == -1 else start + p.num_axes, p.shape.dim)


@translates("Permute")
def permute(layer: Layer) -> str:
    order = list(layer.definition.permute_param.order)
    return layer.Transpose(layer.x, axes=order + [axis for axis in range(layer.rank) if axis not in order])


@translates("ShuffleChannel")
def shuffle(layer: Layer) -> str:
    return layer.ChannelShuffle(layer.x, group=layer.definition.shuffle_channel_param.group)


@translates("Tile")
def tile(layer: Layer) -> str:
    p = layer.definition.tile_param
    need(p.tiles > 0, "its tiles must be positive")
    return layer.Tile(layer.x, tiles=p.tiles, axis=layer.axis(p.axis))


@translates("Reduction")
def reduction(layer: Layer) -> str:
    p = layer.definition.reduction_param
    kind = {p.ASUM: "ReduceL1", p.MEAN: "ReduceMean"}.get(p.operation, "ReduceSum")
    axes = range(layer.axis(p.axis), layer.rank)
    x, layer.top_rank = layer.Sqr(layer.x) if p.operation == p.SUMSQ else layer.x, axes.start
    return layer.affine(layer.add(kind, [x], axes=axes, keepdims=False), p.coeff, 0)


@translates("Softmax")
def softmax(layer: Layer) -> str:
    """Along one axis, where Caffe2's is over all from that axis on."""
    axis, last = layer.axis(layer.definition.softmax_param.axis), layer.rank - 1
    moved = layer.Softmax(layer.to_last(layer.x, axis), axis=last)
    return moved if axis == last else layer.Transpose(moved, axes=[*range(axis), last, *range(axis, last)])


@translates("ArgMax")
def arg_max(layer: Layer) -> str:
    """Of equal items Caffe takes the last, so TopK sees them backwards."""
    p = layer.definition.argmax_param
    has_axis = p.HasField("axis")
    x, axis = (layer.x, layer.axis(p.axis)) if has_axis else (layer.reshape(layer.x, [0, 1, -1]), 2)
    backwards = layer.StridedSlice(x, *(layer.constant([each], INT64) for each in (-1, _PAST_THE_START, axis, -1)))
    values, places = layer.temporary("values"), layer.temporary("places")
    layer.add("TopK", [backwards], [values, places], k=p.top_k, axis=axis, exact=True)
    if has_axis and p.out_max_val:
        return values
    last = layer.Sub(layer.Shape(x, axes=[axis]), layer.constant([1], INT64))
    indices = layer.cast(layer.Sub(last, places), "float")
    if has_axis:
        return indices
    layer.top_rank = max(layer.rank, 3)
    both = layer.join([indices, values], 1) if p.out_max_val else indices
    return layer.reshape(both, [0, 0, 0] + [1] * (layer.top_rank - 3))
