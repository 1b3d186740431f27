"""Sees through reshapes, transpositions, slices and repeats, so that a kernel can read the tensor behind them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from caffe_lite.graph.ir import OperatorNode, Uses, Value
from caffe_lite.graph.passes.matching import scaling_of
from caffe_lite.ops.engines.broadcast import padded
from caffe_lite.ops.schema.sizes import exact_quotient, same

DEEPEST = 12  # operators between a view and its tensor

Loops = list[tuple[int, int]]  # sizes and strides, outermost first; none has size 1


class StridedView(NamedTuple):
    """`factor` times the items of `source` from `start` on. An axis may run along several loops."""

    source: Value
    axes: list[Loops]
    start: int = 0
    factor: float = 1

    @classmethod
    def of(cls, value: Value) -> StridedView:
        loops = zip(value.spec.shape, value.spec.strides)
        return cls(value, [[] if same(size, 1) else [(size, stride)] for size, stride in loops])


def joined(axes: Sequence[Loops]) -> Loops:
    """The fewest loops that go through the same items in the same order."""
    found: Loops = []
    for size, stride in reversed([loop for axis in axes for loop in axis]):
        if found and same(stride, found[-1][0] * found[-1][1]):
            found[-1] = size * found[-1][0], found[-1][1]
        else:
            found.append((size, stride))
    return found[::-1]


def _reshaped(axes: Sequence[Loops], shape: Sequence[int]) -> list[Loops] | None:
    pending = joined(axes)[::-1]
    found: list[Loops] = []
    for wanted in shape:
        found.append([])
        while not same(wanted, 1):
            if not pending:
                return None
            size, stride = pending.pop()
            if (rest := exact_quotient(wanted, size)) is not None:
                found[-1].append((size, stride))
                wanted = rest
            elif (inner := exact_quotient(size, wanted)) is not None:
                found[-1].append((wanted, stride * inner))
                pending.append((inner, stride))
                wanted = 1
            else:
                return None
    return None if pending else found


def _sliced(view: StridedView, runs: Sequence[tuple[int, int, int]], x: Value) -> StridedView | None:
    axes, start = list(view.axes), view.start
    for axis, (first, length, step) in enumerate(runs):
        if same(length, x.spec.shape[axis]) and same(step, 1):
            continue
        if len(axes[axis]) != 1:
            return None
        stride = axes[axis][0][1]
        axes[axis], start = [] if same(length, 1) else [(length, stride * step)], start + first * stride
    return view._replace(axes=axes, start=start)


def through(view: StridedView, node: Any, x: Value, y: Value) -> StridedView | None:
    """The view of the node's output `y`, given that of its input `x`."""
    operator, axes = node.operator, None
    if node.is_view:
        axes = _reshaped(view.axes, y.spec.shape)
    elif operator.type == "Transpose":
        axes = [view.axes[axis] for axis in operator.permutation(x.spec)]
    elif operator.type == "Expand":
        own = zip([[]] * (y.spec.rank - x.spec.rank) + view.axes, (1,) * (y.spec.rank - x.spec.rank) + x.spec.shape)
        axes = []
        for (loops, size), goal in zip(own, y.spec.shape):
            if not (same(size, goal) or same(size, 1)):
                return None
            axes.append(loops if same(size, goal) else [(goal, 0)])
    elif operator.type == "StridedSlice":
        return _sliced(view, operator.runs(*(value.spec for value in node.inputs)), x)
    elif operator.type == "Split" and not operator.add_axis:
        axis = x.spec.axis(operator.given_axis)
        first = sum(piece.spec.shape[axis] for piece in node.outputs[: node.outputs.index(y)])
        return _sliced(view, [(first if at == axis else 0, size, 1) for at, size in enumerate(y.spec.shape)], x)
    elif scaling := scaling_of(node):
        return view._replace(factor=view.factor * scaling[1])
    return None if axes is None else view._replace(axes=axes)


def _input_of(node: Any, y: Value) -> Value | None:
    if not isinstance(node, OperatorNode) or not y.spec.known:
        return None
    kind = node.operator.type
    if kind == "Split" or (y is node.outputs[0] and (node.is_view or kind in ("Transpose", "Expand", "StridedSlice"))):
        return node.inputs[0]
    scaling = scaling_of(node)
    return scaling[0] if scaling else None


def views_of(value: Value, uses: Uses) -> Iterator[StridedView]:
    """The ways to read a value, the one that leaves out most operators first."""
    chain = [value]
    while len(chain) <= DEEPEST and (x := _input_of(uses.writer.get(chain[0]), chain[0])):
        chain.insert(0, x)
    for first in range(len(chain)):
        view: StridedView | None = StridedView.of(chain[first])
        for x, y in zip(chain[first:], chain[first + 1 :]):
            view = view and through(view, uses.writer[y], x, y)
        if view:
            yield view


class Rows(NamedTuple):
    """An operand [batch, heads, rows, items] whose items are contiguous."""

    source: Value
    strides: tuple[int, int, int, int]  # the start, then between samples, heads and rows
    group: int  # the consecutive heads that are one
    factor: float


def _as_rows(view: StridedView, *, transposed: bool = False) -> Rows | None:
    """For a view of [batch, heads, rows, items], or one with fewer leading axes."""
    batch, heads, rows, items = [[], [], [], *view.axes][-4:]
    if transposed:
        rows, items = items, rows
    group = 1
    if len(heads) == 2 and same(heads[1][1], 0):
        heads, group = heads[:1], heads[1][0]
    if any(len(loops) > 1 for loops in (batch, heads, rows, items)) or (items and not same(items[0][1], 1)):
        return None
    by_batch, by_head, by_row = (loops[0][1] if loops else 0 for loops in (batch, heads, rows))
    return Rows(view.source, (view.start, by_batch, by_head, by_row), group, view.factor)


def read_rows(
    value: Value, uses: Uses, *, transposed: bool = False, plain: bool = False, parted: Sequence[int] | None = None
) -> Rows | None:
    """With `plain`, one without a factor or groups. `parted` has the samples and heads that its first axis joins."""
    for view in views_of(value, uses):
        axes = _reshaped(view.axes, [*parted, *value.spec.shape[1:]]) if parted else view.axes
        found = None if axes is None else _as_rows(view._replace(axes=axes), transposed=transposed)
        if found and not (plain and (found.factor != 1 or not same(found.group, 1))):
            return found
    return None


def broadcasts_plainly(value: Value, leading: Sequence[int]) -> bool:
    """Whether each of its first sizes is the result's, or certainly 1."""
    return all(same(size, full) or same(size, 1) for size, full in zip(padded(value.spec.shape, 4), leading))
