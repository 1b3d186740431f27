"""Views, strided copies, joins and casts."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import divisor
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import reduce
from caffe_lite.ops.tensor.gpu.moves import convert, launch_words, strided_copy, transpose, word_for

if TYPE_CHECKING:
    from caffe_lite.ops import Operator
    from caffe_lite.ops.engines.shape_query import ShapeQuery
    from caffe_lite.ops.tensor.backward.strided import SliceGradient
    from caffe_lite.ops.tensor.joining import Concat, Split
    from caffe_lite.ops.tensor.strided import Slice, Tiling, Transpose

_PIECES = 8  # in one launch


@on_gpu("Reshape")
def reshape(op: Operator, plan: Launches, x: Spec, *new_shape: Spec) -> None:
    plan.copy(x, plan.outputs[0])
    plan.host_output(1, x.shape)


@on_gpu("Shape", "Size", "IsEmpty", "HasElements")
def shape_query(op: ShapeQuery, plan: Launches, *inputs: Spec) -> None:
    y = plan.outputs[0]
    plan.host_output(0, np.array(op.answer(*inputs), y.dtype).reshape(y.shape))


@on_gpu("Transpose")
def reorder(op: Transpose, plan: Launches, x: Spec) -> None:
    transpose(plan, x, op.permutation(x), plan.outputs[0])


@on_gpu("Slice")
def take_slice(op: Slice, plan: Launches, x: Spec, *bounds: Spec) -> None:
    y = plan.outputs[0]
    strided_copy(plan, x, y, y.shape, x.strides, y.strides, op.offset(x, *bounds))


@on_gpu("SliceGradient")
def slice_gradient(op: SliceGradient, plan: Launches, x: Spec, *others: Spec) -> None:
    (*bounds, dy), dx = others, plan.outputs[0]
    plan.zero(dx)
    strided_copy(plan, dy, dx, dy.shape, dy.strides, dx.strides, 0, op.offset(x, *bounds))


@on_gpu("Tile", "NumpyTile", "Expand")
def tile(op: Tiling, plan: Launches, x: Spec, *others: Spec) -> None:
    strided_copy(plan, x, plan.outputs[0], *op.as_copy(x, *others))


@on_gpu("TileGradient", "NumpyTileGradient", "ExpandGradient")
def tile_gradient(op: Any, plan: Launches, dy: Spec, *others: Spec) -> None:
    copies = dy.viewed(*(count for loop in op.loops(dy, *others) for count in loop))
    reduce(plan, "sum", copies, range(0, copies.rank, 2), plan.outputs[0])


def _interleave(plan: Launches, rows: int, whole: Spec, pieces: Sequence[Spec], *, splitting: bool) -> None:
    """Each of the `rows` of `whole` is one of each piece, side by side."""
    pieces = [piece for piece in pieces if piece.size]
    word = word_for(*(piece.nbytes // rows for piece in pieces))
    done = 0
    for first in range(0, len(pieces), _PIECES):
        some = pieces[first : first + _PIECES]
        widths = [piece.nbytes // rows // word for piece in some]
        *starts, span = itertools.accumulate(widths, initial=0)
        table = *zip(some, starts, widths), *[(None, 0, 0)] * (_PIECES - len(some))
        layout = len(some), *table, divisor(span), whole.nbytes // rows // word
        start = plan.at(whole, done * word // whole.dtype.itemsize)
        launch_words(plan, "tensor_move", "interleave", word, rows * span * word, layout, start, splitting)
        done += span


@on_gpu("Concat", "DepthConcat")
def concat(op: Concat, plan: Launches, *inputs: Spec) -> None:
    axis = op.canonical_axis(inputs[0])
    _interleave(plan, inputs[0].size_to(axis), plan.outputs[0], inputs, splitting=False)
    plan.host_output(1, op.sizes(*inputs))


@on_gpu("Split", "DepthSplit")
def split(op: Split, plan: Launches, x: Spec, *sizes: Spec) -> None:
    _interleave(plan, x.size_to(x.axis(op.given_axis)), x, plan.outputs, splitting=True)


@on_gpu("Cast", "CastGradient")
def cast(op: Operator, plan: Launches, x: Spec, *like: Spec) -> None:
    convert(plan, x, plan.outputs[0])
