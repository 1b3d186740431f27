"""Import rules for sequences and optionals. Where a sequence's tensors are known, the net never makes it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from caffe_lite.onnx.draft import MisfitError, Term, either, need
from caffe_lite.onnx.importing.builder import ANY, NetDraft, imports, read
from caffe_lite.onnx.inference import dtype_of, term_of
from caffe_lite.onnx.standard import protos
from caffe_lite.ops.control.containers import piece_sizes
from caffe_lite.ops.schema.dtypes import BOOL, INT64, DType

MOST_PIECES = 256  # of a split that is made at import


def _known(b: NetDraft, dtype: DType, elements: Sequence[Term]) -> Term:
    """A new term for a sequence of these."""
    shape = reduce(partial(either, b), elements).shape if elements else None
    return Term(b, dtype, shape, is_sequence=True, elements=list(elements))


def construct(b: NetDraft, dtype: DType, elements: Sequence[Term]) -> Term:
    return b.emit("SequenceConstruct", elements, _known(b, dtype, elements))


def _place(sequence: Term, position: Term | None, default: int, *, past_end: bool = False) -> int | None:
    """Among the sequence's known elements, if it is known too."""
    if sequence.elements is None or (position and (position.array is None or position.array.size != 1)):
        return None
    length = len(sequence.elements)
    place = int(position.array.item()) if position and position.array is not None else length + default
    if not -length <= place < length + past_end:
        raise MisfitError(f"position {place} is out of range for a sequence of {length}")
    return place + length if place < 0 else place


@imports("SequenceEmpty", ANY)
def sequence_empty(b: NetDraft, dtype: int = protos.TensorProto.FLOAT) -> Term:
    return construct(b, dtype_of(dtype), [])


@imports("SequenceConstruct", ANY)
def sequence_construct(b: NetDraft, *elements: Term) -> Term:
    return construct(b, elements[0].dtype, elements)


@imports("SequenceAt", ANY)
def sequence_at(b: NetDraft, sequence: Term, position: Term) -> Term:
    if (place := _place(sequence, position, 0)) is not None and sequence.elements:
        return sequence.elements[place]
    return b.emit("SequenceAt", [sequence, position], Term(b, sequence.dtype, sequence.shape))


@imports("SequenceInsert", ANY)
def sequence_insert(b: NetDraft, sequence: Term, x: Term, position: Term | None = None) -> Term:
    longer = either(b, sequence, _known(b, x.dtype, [x]))
    if (place := _place(sequence, position, 0, past_end=True)) is not None and sequence.elements is not None:
        longer.elements = [*sequence.elements[:place], x, *sequence.elements[place:]]
    return b.emit("SequenceInsert", [sequence, x, position], longer)


@imports("SequenceErase", ANY)
def sequence_erase(b: NetDraft, sequence: Term, position: Term | None = None) -> Term:
    shorter = Term(b, sequence.dtype, sequence.shape, is_sequence=True)
    if (place := _place(sequence, position, -1)) is not None and sequence.elements:
        shorter = _known(b, sequence.dtype, sequence.elements[:place] + sequence.elements[place + 1 :])
    return b.emit("SequenceErase", [sequence, position], shorter)


@imports("SequenceLength", ANY)
def sequence_length(b: NetDraft, sequence: Term) -> Term:
    if sequence.elements is not None:
        return b.constant(len(sequence.elements), INT64)
    return b.emit("SequenceLength", [sequence], Term(b, INT64, ()))


def _pieces(b: NetDraft, x: Term, split: Term | None, axis: int, *, drops_axis: bool) -> list[Term] | None:
    """If their number is known, and not large."""
    total = x.dims[axis]
    if split and split.shape is not None and split.rank == 1 and 0 < (count := split.shape[0] or 0) <= MOST_PIECES:
        return b.pieces(b.node("Split", [x, split], count, axis=axis), x, axis)
    if not total or (split and (split.array is None or split.rank)):
        return None
    size = read(split, "split") if split else 1
    if total > size * MOST_PIECES:
        return None
    if drops_axis:
        return b.node("Split", [x], total, axis=axis, add_axis=1)
    sizes = piece_sizes(total, size)
    return b.node("Split", [x], len(sizes), axis=axis, split=sizes)


@imports("SplitToSequence", ANY)
def split_to_sequence(b: NetDraft, x: Term, split: Term | None = None, axis: int = 0, keepdims: int = 1) -> Term:
    """As PyTorch's `unbind` and ONNX Runtime have it, a scalar split of 1 doesn't override `keepdims`."""
    if split and not keepdims and not split.rank and read(split, "split") == 1:
        split = None
    axis, drops_axis = x.axis(axis), not (split or keepdims)
    if pieces := _pieces(b, x, split, axis, drops_axis=drops_axis):
        return construct(b, x.dtype, pieces)
    along = () if drops_axis else (None if split else 1,)
    sequence = Term(b, x.dtype, (*x.dims[:axis], *along, *x.dims[axis + 1 :]), is_sequence=True)
    return b.emit("SplitToSequence", [x, split], sequence, axis=axis, keepdims=keepdims)


@imports("ConcatFromSequence", ANY)
def concat_from_sequence(b: NetDraft, sequence: Term, axis: int, new_axis: int = 0, **settings: Any) -> Term:
    y = Term(b, sequence.dtype)
    if sequence.shape is not None:
        rank = sequence.rank + new_axis
        need(-rank <= axis < rank, f"axis {axis} is out of range for {rank} dimensions")
        axis %= rank
        y.shape = (*sequence.shape[:axis], None, *sequence.shape[axis + 1 - new_axis :])
        if sequence.elements:
            return b.Concat(*(b.unsqueeze(x, [axis] * new_axis) for x in sequence.elements), axis=axis)
    return b.emit("ConcatFromSequence", [sequence], y, axis=axis, new_axis=new_axis, **settings)


@imports("Optional", ANY)
def optional(b: NetDraft, x: Term | None = None, type: protos.TypeProto | None = None) -> Term:
    need(x or type, "it needs an input or a type")
    y = either(b, x, x) if x else term_of(b, type or protos.TypeProto())
    y.is_optional = True
    return b.emit("Assign", [x], y)


@imports("OptionalHasElement", ANY)
def optional_has_element(b: NetDraft, x: Term | None = None) -> Term:
    if x and x.is_optional:
        return b.emit("OptionalHasElement", [x], Term(b, BOOL, ()))
    return b.constant(x is not None, BOOL)


@imports("OptionalGetElement", ANY)
def optional_get_element(b: NetDraft, x: Term) -> Term:
    if not x.is_optional:
        return x
    y = either(b, x, x)
    y.is_optional = False
    return b.emit("OptionalGetElement", [x], y)
