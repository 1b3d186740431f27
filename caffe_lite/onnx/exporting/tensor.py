"""Export rules for the tensor family. Fills without inputs need none: they become constants."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffe_lite.onnx.draft import END, Size, Term, need
from caffe_lite.onnx.exporting.builder import RULES, Graph, as_is, exports, read
from caffe_lite.ops.schema.dtypes import BOOL, BYTES, FLOAT16, FLOAT32, INT32, INT64

_COPIES = ("Copy", "CopyFromCPUInput", "EnsureCPUOutput", "CopyOnDeviceLike", "CopyCPUToGPU", "CopyGPUToCPU")
_MARKS = ("StopGradient", "EnsureDense", "NegateGradient", "Alias", "AliasWithName")

RULES.update({kind: lambda g, op, x, *others: x for kind in (*_COPIES, *_MARKS)})
RULES.update(
    FloatToHalf=lambda g, op, x: g.cast(g.Clip(x, -65504, 65504) if op.clip else x, FLOAT16),
    HalfToFloat=lambda g, op, x: g.cast(x, FLOAT32),
    Flatten=lambda g, op, x: g.matrix(x, op.axis),
    FlattenToVec=lambda g, op, x: g.reshape(x, [g.product(g.sizes(x))]),
    MergeDim=lambda g, op, x: g.reshape(x, [g.product(g.sizes(x)[:2]), *g.sizes(x)[2:]]),
    PrependDim=lambda g, op, x: g.reshape(x, [op.dim_size, g.size(x, 0) // op.dim_size, *g.sizes(x)[1:]]),
    ExpandDims=lambda g, op, x: g.Unsqueeze(x, sorted(set(op.dims))),
    Squeeze=lambda g, op, x: g.Squeeze(x, sorted(set(op.dims))),
    ResizeLike=lambda g, op, x, like: g.reshape_like(x, like),
    Transpose=lambda g, op, x: g.transpose(x, op.axes or range(x.rank)[::-1]),
    Shape=lambda g, op, x: g.vector([g.size(x, axis) for axis in op.axes] or g.sizes(x)),
    Size=as_is("Size"),
    IsEmpty=lambda g, op, x: g.Equal(g.Size(x), 0),
    HasElements=lambda g, op, *inputs: g.Greater(sum(map(g.Size, inputs)), 0),
    NumpyTile=lambda g, op, x, repeats: g.Tile(x, g.cast(repeats, INT64)),
    StridedSlice=lambda g, op, x, *vectors: g.Slice(x, *(g.cast(vector, INT64) for vector in vectors)),
    Append=lambda g, op, a, b: b if a.dims[0] == 0 else g.Concat(a, b, axis=0),
)


@exports("Cast")
def cast(g: Graph, op: Any, x: Term) -> Term:
    need(op.dtype != BYTES or x.dtype == BYTES, "ONNX writes numbers as text in another way")
    return g.cast(x, op.dtype)


@exports("Reshape")
def reshape(g: Graph, op: Any, x: Term, new_shape: Term | None = None) -> list[Term]:
    sizes = new_shape or g.constant(op.shape)
    zero_is_zero = op.zeros == "zero" or (not op.zeros and 0 in (x.shape or ()))
    y = g.Reshape(x, g.cast(sizes, INT64), allowzero=zero_is_zero or None)
    y.shape = (None,) * sizes.fixed(0) if y.shape is None else y.shape
    return [y, g.cast(g.Shape(x), sizes.dtype)]


@exports("Concat", "DepthConcat")
def concat(g: Graph, op: Any, *parts: Term) -> list[Term]:
    if op.add_axis:
        parts = tuple(g.Unsqueeze(part, [op.given_axis]) for part in parts)
    sizes = g.vector([g.size(part, op.given_axis) for part in parts])
    return [g.Concat(*parts, axis=op.given_axis), g.cast(sizes, INT32)]


@exports("Split", "DepthSplit")
def split(g: Graph, op: Any, x: Term, sizes: Term | None = None) -> list[Term]:
    count, axis = op.output_count, op.given_axis
    if op.add_axis:
        return [g.Squeeze(piece, [axis]) for piece in g.node("Split", [x, [1] * count], count, axis=axis)]
    if sizes is None:
        sizes = g.vector(op.split or [g.size(x, axis) // count] * count)
    return g.pieces(g.node("Split", [x, g.cast(g.reshape(sizes, [-1]), INT64)], count, axis=axis), x, axis)


@exports("Slice")
def cut(g: Graph, op: Any, x: Term, *bounds: Term) -> Term:
    """Caffe2's -1 is the end of the axis, so its negative bounds are one further on than ONNX's."""
    if not all(bound.array is not None for bound in bounds):
        wide = [g.cast(bound, INT64) for bound in bounds]
        return g.Slice(x, *(g.Where(g.Equal(at, -1), END, g.Where(g.Less(at, 0), at + 1, at)) for at in wide))
    given = [read(bound, "bounds") for bound in bounds] or (op.starts, op.ends)
    need(len(given) == 2 and None not in given, "it needs both starts and ends")
    return g.Slice(x, *([END if at == -1 else at + (at < 0) for at in bound] for bound in given)) if given[0] else x


@exports("PadTensor")
def pad(g: Graph, op: Any, x: Term, pads: Term, value: Term | None = None) -> Term:
    if op.mode == "constant":
        return g.Pad(x, g.cast(pads, INT64), value and g.reshape(value, []), op.axes or None)
    amounts, axes = read(pads, "pads"), op.axes or range(x.rank)
    for axis, before, after in zip(axes, amounts, amounts[len(axes) :]):
        if before or after:
            kept = np.arange(max(-before, 0), x.fixed(axis) + min(after, 0), dtype=INT64)
            x = g.Gather(x, np.pad(kept, (max(before, 0), max(after, 0)), op.mode), axis=axis)
    return x


@exports("Tile")
def tile(g: Graph, op: Any, x: Term, tiles: Term | None = None, axis: Term | None = None) -> Term:
    repeats: list[Size] = [1] * x.rank
    count = op.tiles if tiles is None else g.cast(g.reshape(tiles, [1]), INT64)
    need(count is not None, "it needs `tiles`")
    repeats[x.axis(op.axis if axis is None else read(g.reshape(axis, []), "axis"))] = count
    return g.Tile(x, g.vector(repeats))


@exports("Expand")
def expand(g: Graph, op: Any, x: Term, shape: Term) -> Term:
    y = g.Expand(x, g.Abs(g.cast(shape, INT64)) if shape.array is None else np.abs(shape.array).astype(INT64))
    y.shape = (None,) * max(x.rank, shape.fixed(0)) if y.shape is None else y.shape
    return y


@exports("Gather", "BatchGather")
def gather(g: Graph, op: Any, data: Term, indices: Term) -> Term:
    axis = data.axis(op.axis)
    if data.dims[axis] == 0:
        return data
    if not op.match_outer or axis == 0:
        return g.Gather(data, indices, axis=axis)
    return g.GatherND(data, g.Unsqueeze(g.cast(indices, INT64), [-1]), batch_dims=axis)


@exports("ScatterAssign", "CopyRowsToTensor")
def assign_rows(g: Graph, op: Any, data: Term, indices: Term, rows: Term) -> Term:
    """Item by item, since ScatterND promises nothing for repeated indices."""
    indices = g.along(indices, 0, data.rank)
    sizes = [g.size(indices, 0), *g.sizes(data)[1:]]
    rows = g.reshape(rows, sizes) if op.type == "ScatterAssign" else g.Expand(rows, g.vector(sizes))
    return g.ScatterElements(data, g.Expand(indices, g.vector(sizes)), rows)


@exports("Scatter")
def scatter(g: Graph, op: Any, data: Term, indices: Term, values: Term) -> Term:
    return g.ScatterElements(data, indices, g.Slice(values, [0] * data.rank, g.Shape(indices)), axis=op.axis)


@exports("Where", "Conditional")
def choose(g: Graph, op: Any, condition: Term, if_true: Term, if_false: Term) -> Term:
    return g.Where(g.along(condition, 0, if_true.rank) if op.broadcast_on_rows else condition, if_true, if_false)


@exports("BooleanMask")
def mask_rows(g: Graph, op: Any, data: Term, mask: Term) -> list[Term]:
    positions = g.Squeeze(g.NonZero(mask), [0])
    return [g.Gather(data, positions), positions]


@exports("BooleanUnmask")
def unmask(g: Graph, op: Any, *pairs: Term) -> Term:
    """Finds each position's place among all the values."""
    taken, start, places = g.filled(g.sizes(pairs[0]), False, BOOL), g.constant([0]), g.constant([0])
    for mask, values in zip(pairs[::2], pairs[1::2]):
        fresh = g.And(mask, g.Not(taken))
        places = g.Where(fresh, g.CumSum(g.cast(fresh, INT64), 0, exclusive=1) + start, places)
        taken, start = g.Or(taken, mask), start + g.size(values, 0)
    return g.Gather(g.Concat(*pairs[1::2], axis=0), places)


@exports("TopK")
def largest(g: Graph, op: Any, x: Term, k: Term | None = None) -> list[Term]:
    """An axis with fewer than k items gives 0 and -1 for the rest."""
    axis, sizes = x.axis(op.axis), g.sizes(x)
    count = g.vector([op.k]) if k is None else g.cast(g.reshape(k, [1]), INT64)
    need(count.array is None or count.array[0], "ONNX's checks refuse a constant k of 0")
    enough = op.exact or (count.array is not None and count.array[0] <= (x.dims[axis] or 0))
    taken = count if enough else g.Min(count, g.vector([sizes[axis]]))
    values, indices = g.node("TopK", [x, taken], 2, axis=axis)
    flat = g.GatherElements(g.reshape(g.count_to(g.product(sizes)), sizes), indices, axis=axis)
    if not enough:
        pads = g.vector([0, count - taken])
        values, indices, flat = (g.Pad(y, pads, fill, [axis]) for y, fill in ((values, 0), (indices, -1), (flat, -1)))
    sizes[axis] = count if count.array is None else int(count.array[0])
    return [g.shaped(values, sizes), g.shaped(indices, sizes), g.reshape(flat, [-1])]


@exports("Unique")
def unique(g: Graph, op: Any, x: Term) -> list[Term]:
    values, _, places = g.node("Unique", [g.cast(x, INT64)], 3)
    return [g.cast(values, x.dtype), g.cast(places, INT32)]


@exports("Range")
def count(g: Graph, op: Any, *terms: Term) -> Term:
    given: list[Any] = [g.reshape(term, []) for term in terms]
    return g.Range(*([0, *given, 1] if len(given) == 1 else [*given, 1][:3]))


def _fill_sizes(g: Graph, op: Any, like: Term | None = None) -> list[Size]:
    if like is None:
        return list(op.shape)
    if not op.input_as_shape:
        return [*g.sizes(like), *op.extra_shape]
    return [*(g.cut(g.cast(like, INT64), 0, at, at + 1) for at in range(like.fixed(0))), *op.extra_shape]


@exports("ConstantFill", "Float16ConstantFill")
def fill(g: Graph, op: Any, like: Term, value: Term | None = None) -> Term:
    sizes = _fill_sizes(g, op, like)
    if value:
        return g.shaped(g.Expand(g.reshape(value, []), g.vector(sizes)), sizes)
    return g.filled(sizes, *((op.item[0], op.item.dtype) if op.type == "ConstantFill" else (op.value, FLOAT16)))


@exports("RangeFill")
def ramp(g: Graph, op: Any, like: Term) -> Term:
    sizes = _fill_sizes(g, op, like)
    return g.reshape(g.cast(g.count_to(g.product(sizes)), FLOAT32), sizes)


@exports("DiagonalFill")
def diagonal(g: Graph, op: Any, like: Term) -> Term:
    sizes = _fill_sizes(g, op, like)
    first, *others = (g.along(g.count_to(size), axis, len(sizes)) for axis, size in enumerate(sizes))
    offset = sum(g.Abs(first - other) for other in others)
    return g.Where(g.Equal(offset, 0), op.item.reshape(()), np.zeros((), op.item.dtype))


@exports(
    "GivenTensorFill", *(f"GivenTensor{kind}Fill" for kind in ("Double", "Int16", "Int", "Int64", "Bool", "String"))
)
def given(g: Graph, op: Any, like: Term) -> Term:
    return g.reshape(g.constant(op.items), _fill_sizes(g, op, like))


@exports("UniformFill", "GaussianFill", "RandomUniform", "RandomNormal")
def draw(g: Graph, op: Any, like: Term | None = None, *bounds: Term) -> Term:
    zeros = g.filled(_fill_sizes(g, op, like), 0, FLOAT32)
    if op.type in ("GaussianFill", "RandomNormal"):
        return g.Add(g.RandomNormalLike(zeros) * op.std, op.mean)
    need(not bounds, "its bounds must be arguments")
    return g.RandomUniformLike(zeros, low=op.min, high=op.max)
