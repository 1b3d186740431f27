"""The table of export rules, and the ONNX graph that they add to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from caffe_lite.onnx.draft import END, Body, Draft, Node, Size, Term, UnsupportedError
from caffe_lite.onnx.inference import CODES, infer, schema_of, type_of
from caffe_lite.ops.schema.dtypes import INT64, DType

OPSET, IR_VERSION = 18, 8

# rule(graph, operator, *inputs) gives the outputs that it can; those that nothing reads are dropped afterwards.
Rule = Callable[..., Term | Sequence[Term]]
R = TypeVar("R", bound=Rule)
RULES: dict[str, Rule] = {}


def exports(*kinds: str) -> Callable[[R], R]:
    def decorate(rule: R) -> R:
        RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return decorate


def as_is(kind: str, **renamed: str) -> Rule:
    """For an operator that is one node. `renamed` gives the operator's argument for each attribute."""
    return lambda g, op, *inputs: g.node(kind, inputs, 1, **{new: getattr(op, old) for new, old in renamed.items()})


def _attribute(name: str, value: Any) -> onnx.AttributeProto:
    if isinstance(value, Body):
        return helper.make_attribute(name, graph_of(value, name))
    if isinstance(value, np.ndarray):
        return helper.make_attribute(name, numpy_helper.from_array(value))
    if isinstance(value, list | tuple | range):
        is_whole = not any(isinstance(item, str | float) for item in value)
        return helper.make_attribute(name, list(value), attr_type=onnx.AttributeProto.INTS if is_whole else None)
    return helper.make_attribute(name, int(value) if isinstance(value, bool) else value)


def _proto(node: Node, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.NodeProto:
    attributes = [_attribute(name, value) for name, value in node.settings.items()]
    return onnx.NodeProto(op_type=node.kind, input=inputs, output=outputs, attribute=attributes)


def graph_of(body: Body, name: str) -> onnx.GraphProto:
    """For terms that all have their names."""
    nodes = [_proto(n, [x.name if x else "" for x in n.inputs], [y.name for y in n.outputs]) for n in body.nodes]
    return helper.make_graph(nodes, name, [], [helper.make_value_info(y.name, type_of(y)) for y in body.results])


class Graph(Draft):
    """Its nodes are ONNX's. The lower-case methods rearrange a constant at once, and skip what changes nothing."""

    takes_strings = True

    def outputs_of(self, node: Node, count: int) -> list[Term]:
        inputs = [f"x{at}" if term else "" for at, term in enumerate(node.inputs)]
        proto = _proto(node, inputs, [f"y{at}" for at in range(count)])
        attributes = {each.name: each for each in proto.attribute}
        outputs = infer(self, schema_of(node.kind, OPSET), proto, node.inputs, attributes, OPSET)
        if None in outputs:
            raise UnsupportedError("the types of its outputs are not known")
        return list(filter(None, outputs))

    def measure(self, x: Term, axis: int) -> Term:
        return self.Shape(x, start=axis, end=axis + 1)

    def cast(self, x: Term, dtype: DType) -> Term:
        return x if x.dtype == dtype else self.Cast(x, to=CODES[dtype])

    def reshape(self, x: Term, sizes: Sequence[Size]) -> Term:
        if tuple(sizes) == x.shape or (list(sizes) == [-1] and x.rank == 1):
            return x
        if x.array is not None and (wanted := self.vector(sizes).array) is not None:
            return self._moved(x, x.array.reshape(wanted))
        return self.shaped(self.Reshape(x, self.vector(sizes), allowzero=-1 not in sizes or None), sizes)

    def reshape_like(self, x: Term, like: Term) -> Term:
        if like.is_fixed:
            return self.reshape(x, self.sizes(like))
        y = self.Reshape(x, self.Shape(like), allowzero=1)
        y.shape = like.shape
        return y

    def matrix(self, x: Term, axis: int) -> Term:
        """The dimensions before `axis` become the rows."""
        axis = x.axis(axis, past_end=True)
        if (x.rank, axis) == (2, 1):
            return x
        if x.array is None:
            return self.Flatten(x, axis=axis)
        return self.reshape(x, [self.product(self.sizes(x)[:axis]), self.product(self.sizes(x)[axis:])])

    def transpose(self, x: Term, axes: Sequence[int]) -> Term:
        if list(axes) == list(range(x.rank)):
            return x
        return self.Transpose(x, perm=axes) if x.array is None else self._moved(x, x.array.transpose(axes))

    def _moved(self, x: Term, array: Any) -> Term:
        return Term(self, x.dtype, array.shape, array, x.name)

    def unsqueeze(self, x: Term, axes: Sequence[int]) -> Term:
        if x.array is not None:
            return self._moved(x, np.expand_dims(x.array, tuple(axes)))
        return self.Unsqueeze(x, list(axes)) if axes else x

    def along(self, vector: Term, axis: int, rank: int) -> Term:
        """Any tensor's items, shaped to broadcast along an axis."""
        return self.unsqueeze(self.reshape(vector, [-1]), range(1, rank - axis))

    def cut(self, x: Term, axis: int, start: Size, end: Size = END, step: int = 1) -> Term:
        return self.Slice(x, self.vector([start]), self.vector([end]), [axis], [step] if step != 1 else None)

    def count_to(self, end: Size) -> Term:
        """0, 1, and so on."""
        if isinstance(end, Term):
            return self.shaped(self.Range(0, self.reshape(end, []), 1), [end])
        return self.constant(np.arange(end, dtype=INT64))

    def filled(self, sizes: Sequence[Size] | Term, value: Any, dtype: DType) -> Term:
        if isinstance(sizes, Term):
            return self.Expand(np.array(value, dtype), sizes)
        return self.shaped(self.Expand(np.array(value, dtype), self.vector(sizes)), sizes)

    def reduce(self, kind: str, x: Term, axes: Sequence[int], *, keepdims: bool = False) -> Term:
        """Over no axes it only applies the kind's function of each item."""
        if not axes:
            return self.node(f"Reduce{kind}", [self.Unsqueeze(x, [0]), [0]], 1, keepdims=0)[0]
        return self.node(f"Reduce{kind}", [x, [x.axis(axis) for axis in axes]], 1, keepdims=keepdims)[0]


def read(x: Term, what: str) -> Any:
    """A constant's values, as a list or a number."""
    if x.array is None:
        raise UnsupportedError(f"its {what} must be constant, not {x.dtype} values that are computed or fed")
    return x.array.tolist()
