"""Import rules for the operators that make, move and index tensors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from caffe_lite.onnx.draft import END, Size, Term, UnsupportedError, need, with_shapes
from caffe_lite.onnx.importing.axes import count_of, marks, varies, without
from caffe_lite.onnx.importing.builder import ANY, WIDER, NetDraft, as_is, imports, read, read_one, table
from caffe_lite.onnx.importing.math import remainder
from caffe_lite.onnx.inference import check_rank, dtype_of
from caffe_lite.ops.schema.dtypes import BOOL, CODES, FLOAT32, FLOAT64, INT32, INT64, NUMBERS, UINT8
from caffe_lite.ops.schema.sizes import is_fixed

_LARGE = 1 << 17  # items

# Every rule's results are cast to the dtypes that ONNX infers. `saturate` and `round_mode` are for float8 alone.
table(
    ANY,
    Identity=lambda b, x: x,
    Cast=lambda b, x, to, saturate=1, round_mode="up": x,
    CastLike=lambda b, x, like, saturate=1, round_mode="up": x,
    Size=lambda b, x: b.Size(x),
    Flatten=lambda b, x, axis=1: b.Flatten(x, axis=axis),
    Concat=lambda b, *parts, axis: b.Concat(*parts, axis=axis),
    Expand=as_is("Expand"),
    Tile=as_is("NumpyTile"),
    Where=NetDraft.where,
    ConstantOfShape=lambda b, shape, value=None: b.Expand(b.reshape(value or b.constant(0, FLOAT32), []), shape),
)
table(NUMBERS, Range=lambda b, start, limit, delta, stash_type=1: b.Range(start, limit, delta))


@imports("Transpose", ANY)
def transpose(b: NetDraft, x: Term, *, perm: Sequence[int] = ()) -> Term:
    """A large matrix of weights isn't copied here, since a product can read it as it is."""
    if x.array is None or x.rank != 2 or x.array.size < _LARGE or x.dtype != FLOAT32 or list(perm) not in ([], [1, 0]):
        return b.Transpose(x, axes=perm)
    return b.emit("Transpose", [x], Term(b, FLOAT32, x.dims[::-1], transposed=x))


@imports("Shape", ANY)
def shape(b: NetDraft, x: Term, *, start: int = 0, end: int | None = None) -> Term:
    if x.shape is None:
        return b.cut(b.Shape(x), 0, start, END if end is None else end)
    axes = range(x.rank)[start:end]
    return b.Shape(x, axes=axes) if axes else b.constant([])


@imports("Reshape", ANY)
def reshape(b: NetDraft, x: Term, shape: Term, *, allowzero: int = 0) -> Term:
    zeros = "zero" if allowzero else "keep"
    if shape.array is not None:
        sizes = read(shape, "shape")
        return b.Reshape(x, shape=sizes, zeros=zeros if 0 in sizes else None)
    y = b.Reshape(x, shape, zeros=zeros)
    if shape.shape is None or (rank := shape.dims[0]) is None:
        return y
    items = shape.items or [-1] * check_rank(rank)
    return b.shaped(y, [item if is_fixed(item) and item > 0 else -1 for item in items])


@imports("Gather", ANY)
def gather(b: NetDraft, x: Term, indices: Term, *, axis: int = 0) -> Term:
    """Along an empty axis our Gather gives the shape of X, as Caffe2's does, whatever that of the indices is."""
    y = b.Gather(x, indices, axis=axis, wrap_indices=1)
    if x.shape is None or indices.shape is None or indices.rank < 2 or x.dims[axis := x.axis(axis)]:
        return y
    return b.reshape(y, [*b.sizes(x)[:axis], *b.sizes(indices), *b.sizes(x)[axis + 1 :]])


@imports("Squeeze", ANY)
def squeeze(b: NetDraft, x: Term, axes: Any = None) -> Term:
    if axes is None:
        return _without_ones(b, x)
    if varies(axes):
        return without(b, x, marks(b, axes, x.rank), count_of(axes))
    axes = np.ravel(read(axes, "axes"))
    return b.Squeeze(x, dims=[x.axis(axis) if axis < 0 else axis for axis in axes]) if len(axes) else x


def _without_ones(b: NetDraft, x: Term) -> Term:
    """A free size decides the rank when the model runs."""
    y, shapes = x, [x.dims]
    for axis, size in reversed(list(enumerate(x.dims))):
        if size in (None, 1):
            (y,) = b.choose(
                b.EQ(b.vector([b.size(x, axis)]), 1),
                partial(b.node, "Squeeze", [y], 1, dims=[axis]),
                partial(list, [y]),
            )
            shapes = [shape[:axis] + shape[axis + 1 :] for shape in shapes] + shapes * (size is None)
            shapes = list(with_shapes(y, shapes).choices.values()) or [y.dims]
    return y


@imports("Unsqueeze", ANY)
def unsqueeze(b: NetDraft, x: Term, axes: Any) -> Term:
    if varies(axes):
        count = count_of(axes)
        if count is None:
            raise UnsupportedError("the number of its axes is not known in advance")
        is_new = b.cast(marks(b, axes, x.rank + count), BOOL)
        sizes = b.BooleanUnmask(is_new, [1] * count, b.Not(is_new), b.Shape(x))
        return b.shaped(b.Reshape(x, sizes, zeros="zero"), [-1] * (x.rank + count))
    axes = np.ravel(read(axes, "axes")).tolist()
    return b.unsqueeze(x, [axis + x.rank + len(axes) if axis < 0 else axis for axis in axes])


@imports("Split", ANY)
def split(b: NetDraft, x: Term, split: Any = None, *, axis: int = 0, num_outputs: int = 0) -> list[Term]:
    count = len(b.expected)
    if split is None and num_outputs:
        piece = (b.size(x, axis) + (count - 1)) // count
        split = b.vector([piece] * (count - 1) + [b.size(x, axis) - piece * (count - 1)])
    return b.pieces(b.node("Split", [x, split], count, axis=axis), x, axis)


@imports("Slice", ANY)
def cut(b: NetDraft, x: Term, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Term:
    if steps and not axes:
        axes = b.count_along(b.size(starts, 0))
    return b.StridedSlice(x, starts, ends, axes, steps)


@imports("Pad", ANY)
def pad(b: NetDraft, x: Term, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant") -> Term:
    value = b.constant(value, x.dtype) if isinstance(value, float) else value
    if varies(axes):
        amounts = b.reshape(pads, [2, b.size(axes, 0)])
        pads = b.ScatterElements(np.zeros((2, x.rank), INT64), b.Expand(axes, [2, 1]), amounts, axis=1)
        pads, axes = b.reshape(pads, [2 * x.rank]), None
    if axes is None and all(term.array is not None for term in (pads, value) if isinstance(term, Term)):
        amounts = read(pads, "pads")
        if not any(amounts):
            return x
        spatial = len(amounts) == 8 and not any(amounts[:2] + amounts[4:6]) and min(amounts) >= 0
        if spatial and x.dtype == FLOAT32 and mode != "wrap":
            return b.PadImage(x, pads=amounts[2:4] + amounts[6:], mode=mode, value=read_one(value, "value"))
    return b.PadTensor(x, pads, value, axes=read(axes, "axes"), mode=mode)


def _rearranged(b: NetDraft, x: Term, blocks: Sequence[Size], axes: Sequence[int], result: Sequence[Size]) -> Term:
    return b.reshape(b.transpose(b.reshape(x, blocks), axes), result)


@imports("DepthToSpace", ANY)
def depth_to_space(b: NetDraft, x: Term, *, blocksize: int, mode: str = "DCR") -> Term:
    need(mode in ("DCR", "CRD"), f"unsupported mode {mode!r}")
    (batch, depth, height, width), n = b.sizes(x), blocksize
    result = [batch, channels := depth // n**2, height * n, width * n]
    if mode == "DCR":
        return _rearranged(b, x, [batch, n, n, channels, height, width], [0, 3, 4, 1, 5, 2], result)
    return _rearranged(b, x, [batch, channels, n, n, height, width], [0, 1, 4, 2, 5, 3], result)


@imports("SpaceToDepth", ANY)
def space_to_depth(b: NetDraft, x: Term, *, blocksize: int, mode: str = "DCR") -> Term:
    need(mode in ("DCR", "CRD"), f"unsupported mode {mode!r}")
    (batch, channels, height, width), n = b.sizes(x), blocksize
    blocks = [batch, channels, height // n, n, width // n, n]
    axes = [0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4]
    return _rearranged(b, x, blocks, axes, [batch, channels * n**2, blocks[2], blocks[4]])


table(
    ANY,
    GatherElements=lambda b, x, indices, axis=0: b.GatherElements(x, indices, axis=axis),
    GatherND=lambda b, x, indices, batch_dims=0: b.GatherND(x, indices, batch_dims=batch_dims),
    NonZero=lambda b, x: b.NonZero(b.cast(x, BOOL)),
)


def _scattered(b: NetDraft, kind: str, x: Term, indices: Term, updates: Term, reduction: str, **settings: int) -> Term:
    """On bools, a sum or a maximum is an `or`, and a product or a minimum an `and`. A mean includes the old item."""
    if reduction == "mean":
        need(x.dtype != BOOL, "bools have no mean")
        wide = [b.cast(term, INT64 if x.dtype.kind in "iu" else FLOAT64) for term in (x, updates)]
        ones = [b.Expand(b.constant(1, term.dtype), b.Shape(term)) for term in wide]
        totals, counts = (_scattered(b, kind, old, indices, new, "add", **settings) for old, new in (wide, ones))
        return (totals - remainder(b, totals, counts) if totals.dtype == INT64 else totals) / counts
    dtype = x.dtype if reduction == "none" else INT32 if x.dtype == BOOL else WIDER.get(x.dtype, x.dtype)
    return b.node(kind, [b.cast(x, dtype), indices, b.cast(updates, dtype)], 1, reduction=reduction, **settings)[0]


@imports("ScatterND", ANY)
def scatter_tuples(b: NetDraft, x: Term, indices: Term, updates: Term, *, reduction: str = "none") -> Term:
    return _scattered(b, "ScatterND", x, indices, updates, reduction)


@imports("Scatter", ANY)
@imports("ScatterElements", ANY)
def scatter(b: NetDraft, x: Term, indices: Term, updates: Term, *, axis: int = 0, reduction: str = "none") -> Term:
    return _scattered(b, "ScatterElements", x, indices, updates, reduction, axis=axis)


@imports("TensorScatter", ANY)
def update_cache(
    b: NetDraft, cache: Term, update: Term, starts: Term | None = None, *, axis: int = -2, mode: str = "linear"
) -> Term:
    need(mode in ("linear", "circular"), f"unsupported mode {mode!r}")
    need(axis := cache.axis(axis), "its axis cannot be the batch's")
    sizes, count = b.sizes(cache), b.size(update, axis)
    batch, heads, length, width = sizes[0], b.product(sizes[1:axis]), sizes[axis], b.product(sizes[axis + 1 :])
    places = b.count_along(count) + b.reshape(starts, [batch, 1, 1]) if starts else b.count_along(count)
    places = remainder(b, places, b.vector([length])) if mode == "circular" else places
    lines = b.reshape(b.count_along(batch * heads), [batch, heads, 1])
    rows = lines * length + b.Gather(b.count_along(length), places, wrap_indices=0)  # which refuses any out of range
    update = b.reshape(update, [*sizes[:axis], count, *sizes[axis + 1 :]])
    return b.ResizeLike(b.ScatterAssign(b.reshape(cache, [batch * heads * length, width]), rows, update), cache)


@imports("ReverseSequence", ANY)
def reverse(b: NetDraft, x: Term, lengths: Term, *, batch_axis: int = 1, time_axis: int = 0) -> Term:
    need({batch_axis, time_axis} == {0, 1}, "batch_axis and time_axis must be 0 and 1")
    rank, steps = x.rank, b.size(x, time_axis)
    lengths = b.unsqueeze(b.Gather(b.count_along(steps + 1), lengths, wrap_indices=0), [1])  # refuses any out of range
    times = b.count_along(steps)
    sources = b.where(b.LT(times, lengths), lengths - 1 - times, times)
    return b.swap(b.Gather(b.swap(x, 0, batch_axis, rank), sources, axis=1, match_outer=1), 0, batch_axis, rank)


@imports("BitCast", ANY)
def reinterpret(b: NetDraft, x: Term, *, to: int) -> Term:
    """A bool is true for any byte but 0."""
    dtype = dtype_of(to)
    return b.BitCast(x, to=CODES[UINT8 if dtype == BOOL else dtype])


@imports("Compress", ANY)
def compress(b: NetDraft, x: Term, condition: Term, *, axis: int | None = None) -> Term:
    positions = b.BooleanMask(b.count_along(b.size(condition, 0)), condition)
    return b.Gather(b.FlattenToVec(x) if axis is None else x, positions, axis=axis or 0)


def _diagonals(b: NetDraft, x: Term) -> Term:
    """Each item's column less its row."""
    return b.count_along(b.size(x, -1)) - b.count_along(b.size(x, -2), 0, 2)


table(ANY, EyeLike=lambda b, x, dtype=None, k=0: b.EQ(_diagonals(b, x), k))
table(ANY, Trilu=lambda b, x, k=None, upper=1: b.where((b.GE if upper else b.LE)(_diagonals(b, x), k or 0), x, 0))


@imports("OneHot", NUMBERS)
def one_hot(b: NetDraft, indices: Term, depth: Term, values: Term, *, axis: int = -1) -> Term:
    rank, depth = indices.rank + 1, b.reshape(b.cast(depth, INT64), [1])
    indices, places = b.unsqueeze(b.cast(indices, INT64), [axis % rank]), b.count_along(depth, axis % rank, rank)
    return b.Gather(values, b.cast(b.Or(b.EQ(indices, places), b.EQ(indices, places - depth)), INT64))
