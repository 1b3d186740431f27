"""Reads what lies between attention's first product and its Softmax as one factor and one mask."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from caffe_lite.graph.ir import Node, OperatorNode, Uses, Value
from caffe_lite.graph.passes.matching import is_float, scalar, scaling_of
from caffe_lite.ops import Spec
from caffe_lite.ops.engines.broadcast import broadcast_shape, padded
from caffe_lite.ops.schema.dtypes import INT64
from caffe_lite.ops.schema.sizes import same, same_shape

LONGEST = 10  # operators between the two
ABSORBING = -1e38  # a number this low is the same after a score is added to it


@dataclass
class Scores:
    """product * factor + mask; but where the mask is at most `floor`, the mask alone."""

    product: Any
    queries: Value
    shape: Sequence[int]  # with an axis for the heads, if any step has one
    factor: float = 1
    mask: Value | None = None
    floor: float = -math.inf
    nodes: list[Node] = field(default_factory=list)  # that make the mask

    def _add(self, kind: str, inputs: list[Value], **arguments: object) -> Value:
        node = OperatorNode.of(kind, inputs, y := Value(Spec([])), self.product, **arguments)
        (found,) = node.operator.infer_all([x.spec for x in inputs])
        y.spec = Spec(found.shape, found.dtype)
        self.nodes.append(node)
        return y

    def _sizes(self, shape: Sequence[int]) -> Value:
        sizes = Value(Spec([len(shape)], INT64))
        sizes.spec.items = list(shape)
        return sizes

    def part(self, shape: Sequence[int]) -> bool:
        """Gives the samples and the heads an axis each."""
        joined, self.shape = self.shape[0], shape
        if not self.mask or same(own := padded(self.mask.spec.shape, 3)[0], 1):
            return True
        if not same(own, joined):
            return False
        self.mask = self._add("Reshape", [self.mask, self._sizes([*shape[:2], *self.mask.spec.shape[1:]])])
        return True

    def add_by_window(self, term: Value, shape: Sequence[int]) -> bool:
        """To the scores as [images, windows, heads, queries, keys]."""
        own = padded(term.spec.shape, 5)[2:]
        expanded = self._add("Expand", [term, self._sizes([*shape[:2], *own])])
        return self.add(self._add("Reshape", [expanded, self._sizes([self.shape[0], *own])]))

    def scale_rows(self, factors: Value) -> bool:
        """Such as by a temperature for each head. The queries take it."""
        is_first = not self.mask and same_shape(self.queries.spec.shape[:-1], self.shape[:-1])
        if not (is_first and same(padded(factors.spec.shape, 4)[-1], 1)):
            return False
        self.queries = self._add("Mul", [self.queries, factors])
        return True

    def scale(self, factor: float) -> bool:
        self.factor *= factor
        self.mask = self.mask and self._add("Scale", [self.mask], scale=factor)
        return self.floor == -math.inf and (factor > 0 or not self.mask)

    def add(self, term: Value) -> bool:
        self.mask = self._add("Add", [self.mask, term]) if self.mask else term
        return self.floor <= ABSORBING

    def fill(self, condition: Value, where: bool, number: float) -> bool:
        """Puts a negative number where the condition is `where`."""
        absorbs = number <= ABSORBING
        if not (number < 0 and (absorbs or not self.mask) and self.floor <= ABSORBING):
            return False
        kept, filled = self.mask or Value.constant(np.zeros(())), Value.constant(np.array(number))
        sizes = self._sizes(broadcast_shape(kept.spec.shape, condition.spec.shape))
        operands = (condition, filled, kept) if where else (condition, kept, filled)
        self.mask = self._add("Where", [self._add("Expand", [x, sizes]) for x in operands])
        self.floor = max(number, ABSORBING)
        return True


def unexpanded(value: Value, uses: Uses) -> Value:
    while isinstance(node := uses.writer.get(value), OperatorNode) and node.operator.type == "Expand":
        value = node.inputs[0]
    return value


def is_product(node: Any) -> bool:
    if not isinstance(node, OperatorNode) or node.operator.type != "BatchMatMul" or vars(node.operator)["trans_a"]:
        return False
    return all(2 <= x.spec.rank <= 4 for x in node.inputs) and is_float(node.outputs[0])


def regroups_heads(node: Any) -> bool:
    """Whether it only joins or parts the axes of the samples and the heads."""
    x, y = node.inputs[0].spec, node.outputs[0].spec
    return bool(node.is_view) and {x.rank, y.rank} == {3, 4} and same_shape(x.shape[-2:], y.shape[-2:])


def _regroups_windows(node: Any) -> bool:
    """Whether it only joins or parts the axes of the images and their windows."""
    x, y = node.inputs[0].spec, node.outputs[0].spec
    return bool(node.is_view) and {x.rank, y.rank} == {4, 5} and same_shape(x.shape[-3:], y.shape[-3:])


def _extended(scores: Scores, node: Any, x: Value, uses: Uses) -> bool:
    """By one more operator, which reads them as `x`."""
    y = node.outputs[0].spec
    if regroups_heads(node):
        if y.rank == 4 and len(scores.shape) == 3:
            return scores.part(y.shape)
        return y.rank == 3 or same_shape(y.shape, scores.shape)
    if _regroups_windows(node):
        return len(scores.shape) == 4
    if scaling := scaling_of(node):
        return scores.scale(scaling[1])
    kind, other = node.operator.type, node.inputs[node.inputs[0] is x]
    if not same_shape(x.spec.shape, y.shape) or getattr(node.operator, "broadcast", False):
        return False
    if y.rank == 5:
        return kind == "Add" and scores.add_by_window(other, y.shape)
    if not same_shape(y.shape, scores.shape):
        return False
    if kind != "Where":
        return scores.add(other) if kind == "Add" else scores.scale_rows(other)
    condition, if_true, if_false = node.inputs
    number = scalar(unexpanded(if_true if x is if_false else if_false, uses))
    if number is None or getattr(node.operator, "broadcast_on_rows", False):
        return False
    return scores.fill(unexpanded(condition, uses), x is if_false, number)


def scores_of(value: Value, uses: Uses, steps: int = LONGEST) -> Scores | None:
    node = uses.feeder(value, OperatorNode)
    if node and is_product(node):
        return Scores(node, node.inputs[0], value.spec.shape)
    if not (node and steps and node.inputs):
        return None
    if scaling := scaling_of(node):
        candidates = [scaling[0]]
    elif regroups_heads(node) or _regroups_windows(node):
        candidates = node.inputs[:1]
    else:
        candidates = {"Add": node.inputs, "Mul": node.inputs, "Where": node.inputs[1:]}.get(node.operator.type, [])
    for x in candidates:
        if (scores := scores_of(x, uses, steps - 1)) and _extended(scores, node, x, uses):
            return scores
    return None
