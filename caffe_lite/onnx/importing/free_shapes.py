"""The shapes of broadcasts and joins on free sizes, whose `infer` has too many outcomes to follow."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite.onnx.draft import Dims, Node, Term
from caffe_lite.ops.schema.sizes import is_fixed

_BROADCASTS = {
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Max",
    "Min",
    "EQ",
    "NE",
    "LT",
    "LE",
    "GT",
    "GE",
    "And",
    "Or",
    "Xor",
    "Where",
}


def _broadcast(shapes: Sequence[Dims]) -> Dims | None:
    rank, dims = max(map(len, shapes)), []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes)):
        fixed = set(sizes) - {1, None}
        if len(fixed) > 1:
            return None
        dims.append(fixed.pop() if fixed else None if None in sizes else 1)
    return tuple(dims)


def _joined(shapes: Sequence[Dims], axis: int) -> Dims | None:
    rank, dims = len(shapes[0]), []
    if any(len(shape) != rank for shape in shapes) or not -rank <= axis < rank:
        return None
    for at, sizes in enumerate(zip(*shapes)):
        fixed = set(sizes) - {None}
        if at == axis % rank:
            dims.append(None if None in sizes else sum(sizes))
        elif len(fixed) > 1:
            return None
        else:
            dims.append(fixed.pop() if fixed else None)
    return tuple(dims)


def free_shape(node: Node, inputs: Sequence[Term]) -> Dims | None:
    """Of the node's output. None leaves it to `infer`: all sizes are fixed, they don't fit, or it is no such node."""
    shapes = [x.dims for x in inputs]
    if node.kind == "Expand" and len(inputs) == 2 and (items := inputs[1].items):
        shapes[1] = tuple(item if is_fixed(item) and item >= 0 else None for item in items)
    elif node.kind != "Concat" and (node.kind not in _BROADCASTS or node.settings):
        return None
    if not any(None in shape for shape in shapes):
        return None
    if node.kind == "Concat":
        return _joined(shapes, node.settings["axis"]) if node.settings.keys() == {"axis"} else None
    return _broadcast(shapes)
