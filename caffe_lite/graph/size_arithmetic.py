"""Operators on small tensors of sizes, worked out on expressions so that no kernel runs them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.engines.shape_query import ShapeQuery
from caffe_lite.ops.schema.dtypes import BOOL, INT32, INT64, Array
from caffe_lite.ops.schema.sizes import MOST_ITEMS, NotFixedError, is_fixed, is_positive, maximum, minimum

_LIMITS = {BOOL: (0, 1), INT32: (-(2**31), 2**31 - 1), INT64: (-(2**63), 2**63 - 1)}


def holds_sizes(spec: Spec) -> bool:
    """Whether its items could be expressions."""
    return spec.dtype in _LIMITS and spec.known and is_fixed(*spec.shape) and spec.size <= MOST_ITEMS


def _differs(a: int, b: int) -> int:
    return is_positive(a - b) + is_positive(b - a)


def _truncated_quotient(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


_ELEMENTWISE: dict[str, Callable[..., int]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _truncated_quotient,
    "Negative": operator.neg,
    "Sign": lambda a: is_positive(a) - is_positive(-a),
    "Sum": lambda *terms: sum(terms),
    "Max": lambda *terms: functools.reduce(maximum, terms),
    "Min": lambda *terms: functools.reduce(minimum, terms),
    "EQ": lambda a, b: 1 - _differs(a, b),
    "NE": _differs,
    "GT": lambda a, b: is_positive(a - b),
    "GE": lambda a, b: is_positive(a - b + 1),
    "LT": lambda a, b: is_positive(b - a),
    "LE": lambda a, b: is_positive(b - a + 1),
    "Not": lambda a: 1 - a,
    "And": minimum,
    "Or": maximum,
    "Where": lambda condition, a, b: b + condition * (a - b),
}
_TOTALS: dict[str, Callable[[int, int], int]] = {
    "ReduceSum": operator.add,
    "ReduceProd": operator.mul,
    "ReduceMax": maximum,
    "ReduceMin": minimum,
}


def _places(x: Spec, first: int = 0) -> Array:
    return np.arange(first, first + x.size).reshape(x.shape)


def _spread(x: Spec, shape: Sequence[int], y: Spec) -> list[int]:
    """The items of X, seen in this shape and broadcast to Y's."""
    items = x.flat_items()
    if len(items) in (1, y.size):
        return items * y.size if len(items) == 1 else items
    return [items[at] for at in np.broadcast_to(_places(x).reshape(shape), y.shape).flat]


def _mapped(op: Any, inputs: Sequence[Spec], y: Spec) -> list[int] | None:
    if getattr(op, "broadcast_on_rows", False):
        return None
    shapes = op.aligned_shapes(*inputs) if hasattr(op, "aligned_shapes") else [x.shape for x in inputs]
    return list(map(_ELEMENTWISE[op.type], *(_spread(x, shape, y) for x, shape in zip(inputs, shapes))))


def _moved(op: Any, inputs: Sequence[Spec], y: Spec) -> list[int] | None:
    """NumPy moves the items' places."""
    x, items = inputs[0], inputs[0].flat_items()
    match op.type:
        case "Concat" if all(part.rank <= 1 for part in (*inputs, y)):
            return [item for part in inputs for item in part.flat_items()]
        case "Concat":
            items = [item for part in inputs for item in part.flat_items()]
            parts = map(_places, inputs, np.cumsum([0, *(part.size for part in inputs)]))
            places = (np.stack if op.add_axis else np.concatenate)(list(parts), op.canonical_axis(x))
        case "Gather" if inputs[1].is_constant and not op.match_outer:
            size, indices = x.shape[x.axis(op.axis)], inputs[1].flat_items()
            if not size or not all(-size * op.wraps <= index < size for index in indices):
                return None
            places = _places(x).take(indices, op.axis) if indices else _places(y)
        case "StridedSlice" if x.rank == 1:
            ((start, length, step),) = op.runs(*inputs)
            return [items[start + at * step] for at in range(length)]
        case "StridedSlice" if x.rank and y.size:
            runs = [map(int, run) for run in op.runs(*inputs)]
            places = _places(x)[np.ix_(*(first + np.arange(count) * step for first, count, step in runs))]
        case "Slice" if x.rank == 1:
            return items[op.offset(*inputs) :][: y.size]
        case "Transpose":
            places = _places(x).transpose(op.permutation(x))
        case "Expand":
            return _spread(x, x.shape, y)
        case _:
            return None
    return [items[at] for at in places.flat]


def _first_output(op: Operator, inputs: Sequence[Spec], y: Spec) -> list[int] | None:
    if op.is_view:
        return inputs[0].flat_items()
    if op.type == "Cast":
        return [_differs(item, 0) if y.dtype == BOOL else item for item in inputs[0].flat_items()]
    if op.type in _TOTALS and y.size == 1 and inputs[0].size:
        return [functools.reduce(_TOTALS[op.type], inputs[0].flat_items())]
    return (_mapped if op.type in _ELEMENTWISE else _moved)(op, inputs, y)


def _all_outputs(op: Any, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> list[list[int]] | None:
    if isinstance(op, ShapeQuery):
        return [op.answer(*inputs)]
    if not inputs or not all(holds_sizes(x) and (x.items is not None or x.is_constant) for x in inputs):
        return None
    if op.type == "Split" and inputs[0].rank == 1:
        items = iter(inputs[0].flat_items())
        return [[next(items) for _ in range(y.size)] for y in outputs]
    if (first := _first_output(op, inputs, outputs[0])) is None:
        return None
    if len(outputs) == 1:
        return [first]
    if op.type == "Concat":
        return [first, op.sizes(*inputs)]
    return [first, list(inputs[0].shape)] if op.type == "Reshape" else None


def evaluate(op: Operator, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> list[list[int]] | None:
    """The items of each output. None leaves the operator to its kernel, as for an overflow or a bad index."""
    if not outputs or not op.is_pure or not all(map(holds_sizes, outputs)):
        return None
    try:
        found = _all_outputs(op, inputs, outputs)
    except (NotFixedError, ZeroDivisionError):
        return None
    for y, items in zip(outputs, found or ()):
        low, high = _LIMITS[y.dtype]
        # A SizeProgram refuses whatever is beyond int64, and the functions above give bools only as 0 or 1.
        if not all(low <= item <= high for item in items if is_fixed(item) or y.dtype == INT32):
            return None
    return found
