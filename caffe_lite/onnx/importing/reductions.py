"""Import rules for reductions, running totals and searches along axes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from caffe_lite.onnx.draft import END, Size, Term, need
from caffe_lite.onnx.importing.axes import around, count_of, marks, varies, without
from caffe_lite.onnx.importing.builder import Function, NetDraft, imports, read, read_one, table
from caffe_lite.onnx.importing.math import apply, magnitude
from caffe_lite.onnx.importing.products import multiply
from caffe_lite.ops.schema.dtypes import BOOL, FLOAT32, FLOAT64, INT8, INT32, INT64, NUMBERS, REALS, UINT8


def _over_given_axes(reduce: Callable[..., Term], b: NetDraft, x: Term, axes: Term, keepdims: int, noop: int) -> Term:
    """Each axis becomes one that stays and one that is reduced, and one of the two has size 1."""
    marked = marks(b, axes, x.rank)
    marked = marked if noop else marked + b.cast(b.EQ(b.Size(axes), 0), INT64)
    surplus = b.Shape(x) - 1
    pairs = b.Concat(surplus * (1 - marked) + 1, surplus * marked + 1, axis=1, add_axis=1)
    paired = b.shaped(b.Reshape(x, b.reshape(pairs, [-1]), zeros="zero"), [-1] * 2 * x.rank)
    y = reduce(b, paired, axes=range(1, 2 * x.rank, 2), keepdims=0)
    return y if keepdims else without(b, y, marked, count_of(axes))


def _over_axes(reduce: Callable[..., Term]) -> Function:
    """`reduce(net, x, axes=, keepdims=)` reduces over all axes if it is given none."""

    def rule(b: NetDraft, x: Term, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Term:
        if varies(axes) and x.rank:
            return _over_given_axes(reduce, b, x, axes, keepdims, noop_with_empty_axes)
        axes = [] if axes is None or (isinstance(axes, Term) and axes.array is None) else read(axes, "axes")
        if not axes and noop_with_empty_axes:
            lone = b.unsqueeze(x, [0])
            lone.shape = None if x.shape is None else (1, *x.shape)
            return reduce(b, lone, axes=[0], keepdims=0)
        return reduce(b, x, axes=axes, keepdims=keepdims)

    return rule


def _extreme(kind: str, b: NetDraft, x: Term, **settings: Any) -> Term:
    """Over no items ONNX gives an infinity, or for bools what changes nothing."""
    y = b.node(kind, [b.cast(x, INT32) if x.dtype == BOOL else x], 1, **settings)[0]
    has_items = x.shape and all(x.shape[axis] for axis in settings["axes"] or range(x.rank))
    if x.dtype in REALS and not has_items:
        return y * (b.cast(b.EQ(b.Size(x), 0), x.dtype) + 1)  # twice the largest float
    return b.GT(y, 0) if x.dtype == BOOL else y


def _real(b: NetDraft, x: Term) -> Term:
    return x if x.dtype in REALS else b.cast(x, FLOAT64)


def _log_sum_exp(b: NetDraft, x: Term, *, axes: Sequence[int], keepdims: int) -> Term:
    x = _real(b, x)
    largest = b.ReduceMax(x, axes=axes)
    largest = b.Clip(largest) if x.dtype == FLOAT32 else b.where(b.EQ(largest - largest, 0), largest, 0)
    total = apply("Log", b, b.ReduceSum(apply("Exp", b, x - largest), axes=axes, keepdims=keepdims))
    return total + b.ResizeLike(largest, total)


def _mean(b: NetDraft, x: Term, **settings: Any) -> Term:
    """That of integers is rounded towards zero."""
    if x.dtype in REALS:
        return b.ReduceMean(x, **settings)
    totals, one = b.ReduceSum(b.cast(x, INT64), **settings), b.constant(1, INT64)
    return totals / b.Max(b.Size(x) / b.Max(b.Size(totals), one), one)


def _l1_norm(b: NetDraft, x: Term, **settings: Any) -> Term:
    return b.ReduceL1(x, **settings) if x.dtype == FLOAT32 else b.ReduceSum(magnitude(b, x), **settings)


def _l2_norm(b: NetDraft, x: Term, **settings: Any) -> Term:
    x = _real(b, x)
    return b.ReduceL2(x, **settings) if x.dtype == FLOAT32 else b.Sqrt(b.ReduceSum(x * x, **settings))


table(
    NUMBERS,
    ReduceSum=_over_axes(lambda b, x, **settings: b.ReduceSum(x, **settings)),
    ReduceSumSquare=_over_axes(lambda b, x, **settings: b.ReduceSum(x * x, **settings)),
    ReduceProd=_over_axes(lambda b, x, **settings: b.ReduceProd(x, **settings)),
    ReduceMean=_over_axes(_mean),
    ReduceL1=_over_axes(_l1_norm),
    ReduceL2=_over_axes(_l2_norm),
    ReduceLogSum=_over_axes(lambda b, x, **settings: apply("Log", b, b.ReduceSum(_real(b, x), **settings))),
    ReduceLogSumExp=_over_axes(_log_sum_exp),
)
table((*NUMBERS, BOOL), **{kind: _over_axes(functools.partial(_extreme, kind)) for kind in ("ReduceMax", "ReduceMin")})


def _cumulate(kind: str, b: NetDraft, x: Term, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Term:
    if varies(axis):
        totals = _cumulate(kind, b, around(b, x, axis)[0], 1, exclusive=exclusive, reverse=reverse)
        return b.ResizeLike(totals, x)
    return b.node(kind, [x], 1, axis=read_one(axis, "axis"), exclusive=exclusive, reverse=reverse)[0]


def _locate(kind: str, b: NetDraft, x: Term, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Term:
    x = b.as_levels(x) if x.dtype in (INT8, UINT8) else x
    found = b.node(kind, [b.cut(x, axis, -1, -END, -1) if select_last_index else x], 1, axis=axis, keepdims=keepdims)[0]
    return b.reshape(b.vector([b.size(x, axis) - 1]), []) - found if select_last_index else found


table(NUMBERS, **{kind: functools.partial(_cumulate, kind) for kind in ("CumSum", "CumProd")})
table((*NUMBERS, INT8, UINT8), **{kind: functools.partial(_locate, kind) for kind in ("ArgMax", "ArgMin")})


def _labels(text: str, rank: int) -> list[str]:
    """An ellipsis becomes numbers that count from its end, so that those of different operands line up."""
    before, dots, after = text.partition("...")
    return [*before, *map(str, range(rank - len(before + after) if dots else 0)[::-1]), *after]


@imports("Einsum", NUMBERS)
def einsum(b: NetDraft, *operands: Term, equation: str) -> Term:
    """From left to right, as a stack of matrix products for each further operand."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = [_without_repeats(b, x, _labels(text, x.rank)) for x, text in zip(operands, left.split(","), strict=True)]
    spread = sorted({label for _, sizes in terms for label in sizes if label.isdigit()}, key=int, reverse=True)
    once = sorted(label for label in left if label.isalpha() and left.count(label) == 1)
    wanted = _labels(right, len(right.replace("...", "")) + len(spread)) if arrow else spread + once

    def keep(x: Term, sizes: dict[str, Size], labels: list[str]) -> Term:
        """Sums over the other labels, and puts these in order."""
        if gone := [axis for axis, label in enumerate(sizes) if label not in labels]:
            x = b.ReduceSum(x, axes=gone, keepdims=0)
        return b.transpose(x, [[label for label in sizes if label in labels].index(label) for label in labels])

    def matrices(x: Term, sizes: dict[str, Size], stack: list[str], rows: list[str], depth: list[str]) -> Term:
        sides = (b.product(sizes[label] for label in labels) for labels in (rows, depth))
        return b.reshape(keep(x, sizes, stack + rows + depth), [*(sizes[label] for label in stack), *sides])

    x, sizes = terms[0]
    for at, (other, more) in enumerate(terms[1:], 2):
        later = {*wanted, *(label for _, each in terms[at:] for label in each)}
        stack = [k for k in sizes if k in more and k in later]
        depth = [k for k in sizes if k in more and k not in later]
        rows, columns = ([k for k in own if k in later and k not in stack] for own in (sizes, more))
        (x, sizes), (other, more) = _stretched(b, x, sizes, more, depth), _stretched(b, other, more, sizes, depth)
        factors = matrices(x, sizes, stack, rows, depth), matrices(other, more, stack, columns, depth)
        x = b.shaped(multiply(b, *factors, trans_b=1), [-1] * (len(stack) + 2))
        sizes = dict(zip(stack, b.sizes(x))) | {k: sizes[k] for k in rows} | {k: more[k] for k in columns}
        x = b.reshape(x, list(sizes.values()))
    return keep(x, sizes, wanted)


def _stretched(
    b: NetDraft, x: Term, sizes: dict[str, Size], others: dict[str, Size], labels: list[str]
) -> tuple[Term, dict[str, Size]]:
    """Broadcasts X against another operand's sizes for these labels."""
    wanted = [others[label] if label in labels and others[label] != size else 1 for label, size in sizes.items()]
    if all(size == 1 for size in wanted):
        return x, sizes
    x = b.shaped(b.Expand(x, b.vector(wanted)), [-1] * len(wanted))
    return x, dict(zip(sizes, b.sizes(x)))


def _without_repeats(b: NetDraft, x: Term, labels: list[str]) -> tuple[Term, dict[str, Size]]:
    """The diagonal for each label that repeats, and the size for each label."""
    need(len(labels) == x.rank, "its equation doesn't suit its inputs")
    sizes, first = b.sizes(x), [labels.index(label) for label in labels]
    repeated = [axis for axis, own in enumerate(first) if own != axis]
    for axis in repeated:
        x = b.where(b.EQ(*(b.count_along(sizes[at], at, len(labels)) for at in (axis, first[axis]))), x, 0)
    return b.ReduceSum(x, axes=repeated, keepdims=0) if repeated else x, dict(zip(labels, sizes))
