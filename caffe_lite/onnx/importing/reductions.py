"""Import rules for reductions, running totals and searches along axes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from caffe_lite.onnx.draft import END, Size, Term, need
from caffe_lite.onnx.importing.builder import FLOAT, Function, NetDraft, imports, read, read_one, table
from caffe_lite.ops.schema.dtypes import BOOL, INT32, NUMBERS, REALS


def _over_axes(reduce: Callable[..., Term]) -> Function:
    """`reduce(net, x, axes=, keepdims=)` reduces over all axes if it is given none."""

    def rule(b: NetDraft, x: Term, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Term:
        axes = [] if axes is None or (isinstance(axes, Term) and axes.shape == (0,)) else read(axes, "axes")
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


def _log_sum_exp(b: NetDraft, x: Term, *, axes: Sequence[int], keepdims: int) -> Term:
    largest = b.Clip(b.ReduceMax(x, axes=axes))
    total = b.Log(b.ReduceSum(b.Exp(x - largest), axes=axes, keepdims=keepdims))
    return total + b.ResizeLike(largest, total)


table(
    NUMBERS,
    ReduceSum=_over_axes(lambda b, x, **settings: b.ReduceSum(x, **settings)),
    ReduceSumSquare=_over_axes(lambda b, x, **settings: b.ReduceSum(x * x, **settings)),
    ReduceProd=_over_axes(lambda b, x, **settings: b.ReduceProd(x, **settings)),
)
table((*NUMBERS, BOOL), **{kind: _over_axes(functools.partial(_extreme, kind)) for kind in ("ReduceMax", "ReduceMin")})
table(REALS, ReduceMean=_over_axes(lambda b, x, **settings: b.ReduceMean(x, **settings)))
table(
    FLOAT,
    ReduceL1=_over_axes(lambda b, x, **settings: b.ReduceL1(x, **settings)),
    ReduceL2=_over_axes(lambda b, x, **settings: b.ReduceL2(x, **settings)),
    ReduceLogSum=_over_axes(lambda b, x, **settings: b.Log(b.ReduceSum(x, **settings))),
    ReduceLogSumExp=_over_axes(_log_sum_exp),
)


def _cumulate(kind: str, b: NetDraft, x: Term, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Term:
    return b.node(kind, [x], 1, axis=read_one(axis, "axis"), exclusive=exclusive, reverse=reverse)[0]


def _locate(kind: str, b: NetDraft, x: Term, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Term:
    found = b.node(kind, [b.cut(x, axis, -1, -END, -1) if select_last_index else x], 1, axis=axis, keepdims=keepdims)[0]
    return b.reshape(b.vector([b.size(x, axis) - 1]), []) - found if select_last_index else found


table(NUMBERS, **{kind: functools.partial(_cumulate, kind) for kind in ("CumSum", "CumProd")})
table(NUMBERS, **{kind: functools.partial(_locate, kind) for kind in ("ArgMax", "ArgMin")})


def _labels(text: str, rank: int) -> list[str]:
    """An ellipsis becomes numbers that count from its end, so that those of different operands line up."""
    before, dots, after = text.partition("...")
    return [*before, *map(str, range(rank - len(before + after) if dots else 0)[::-1]), *after]


@imports("Einsum", REALS)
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
        factors = matrices(x, sizes, stack, rows, depth), matrices(other, more, stack, columns, depth)
        x = b.shaped(b.BatchMatMul(*factors, trans_b=1, broadcast=1), [-1] * (len(stack) + 2))
        sizes = dict(zip(stack, b.sizes(x))) | {k: sizes[k] for k in rows} | {k: more[k] for k in columns}
        x = b.reshape(x, list(sizes.values()))
    return keep(x, sizes, wanted)


def _without_repeats(b: NetDraft, x: Term, labels: list[str]) -> tuple[Term, dict[str, Size]]:
    """The diagonal for each label that repeats, and the size for each label."""
    need(len(labels) == x.rank, "its equation doesn't suit its inputs")
    sizes, first = b.sizes(x), [labels.index(label) for label in labels]
    repeated = [axis for axis, own in enumerate(first) if own != axis]
    for axis in repeated:
        x = b.where(b.EQ(*(b.count_along(sizes[at], at, len(labels)) for at in (axis, first[axis]))), x, 0)
    return b.ReduceSum(x, axes=repeated, keepdims=0) if repeated else x, dict(zip(labels, sizes))


@imports("TopK")
def top(b: NetDraft, x: Term, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Term]:
    """Our TopK pads an axis that is too short. ONNX's must fail there, so K goes through a look-up that would."""
    k = k if isinstance(k, Term) else b.constant([k])
    if x.shape is not None and (k.array is None or x.dims[x.axis(axis)] is None):
        k = b.Gather(b.count_along(b.size(x, axis) + 1), k)
    values, indices = b.node("TopK", [x if largest else b.Negative(x), k], 2, axis=axis)
    return [values if largest else b.Negative(values), indices]
