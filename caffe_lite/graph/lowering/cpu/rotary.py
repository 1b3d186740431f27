"""Runs a rotary position embedding, x * cos + concat(-second half of x, first half) * sin, as one kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from caffe_lite._ext.ops import nn
from caffe_lite.graph.ir import Graph, OperatorNode, Uses, Value
from caffe_lite.graph.lowering.cpu.nodes import KernelNode
from caffe_lite.graph.lowering.strided_views import broadcasts_plainly, read_rows
from caffe_lite.graph.passes.matching import feeder, is_float
from caffe_lite.ops import Kernel
from caffe_lite.ops.engines.broadcast import padded
from caffe_lite.ops.schema.sizes import same, same_shape


@dataclass(eq=False)
class RotaryNode(KernelNode):
    strides: Sequence[Sequence[int]]

    @property
    def flops(self) -> int:
        return 3 * self.outputs[0].spec.size

    def kernel(self) -> Kernel:
        return nn.Rotary(padded(self.outputs[0].spec.shape, 4), self.strides)


def _is_half(value: Value, x: Value, which: int, uses: Uses) -> bool:
    """Whether it is the first (0) or second (1) half of each row of x."""
    node: Any = uses.writer.get(value)
    *outer, half = value.spec.shape
    if not (isinstance(node, OperatorNode) and node.inputs[:1] == [x] and same_shape([*outer, 2 * half], x.spec.shape)):
        return False
    operator: Any = node.operator
    if operator.type == "Split":
        return len(node.outputs) == 2 and node.outputs[which] is value
    if operator.type != "StridedSlice":
        return False
    runs = operator.runs(*(each.spec for each in node.inputs))
    return all(same(run.step, 1) for run in runs) and same(runs[-1].start, which * half)


def _is_rotated(value: Value, x: Value, uses: Uses) -> bool:
    concat = feeder(value, uses, "Concat")
    if not concat or len(concat.inputs) != 2 or not same_shape(value.spec.shape, x.spec.shape):
        return False
    negation = feeder(concat.inputs[0], uses, "Negative")
    return bool(negation) and _is_half(negation.inputs[0], x, 1, uses) and _is_half(concat.inputs[1], x, 0, uses)


def _operands(add: Any, uses: Uses) -> tuple[Value, Value, Value] | None:
    """x, the cosines and the sines."""
    products = [feeder(term, uses, "Mul") for term in add.inputs]
    if not all(products) or any(node.operator.broadcast for node in (add, *products)):
        return None
    for plain, turned in (products, products[::-1]):
        for x, cosines in (plain.inputs, plain.inputs[::-1]):
            for rotated, sines in (turned.inputs, turned.inputs[::-1]):
                if _is_rotated(rotated, x, uses):
                    return x, cosines, sines
    return None


def _rotary(add: Any, uses: Uses) -> RotaryNode | None:
    if add.operator.type != "Add":
        return None
    y = add.outputs[0]
    if not (is_float(y) and 1 <= y.spec.rank <= 4 and (found := _operands(add, uses))):
        return None
    *leading, items = padded(y.spec.shape, 4)
    if not all(broadcasts_plainly(x, leading) and same_shape(x.spec.shape[-1:], [items]) for x in found):
        return None
    operands = list(filter(None, (read_rows(x, uses, plain=True) for x in found)))
    if len(operands) < len(found):
        return None
    return RotaryNode([each.source for each in operands], [y], add.place, [each.strides for each in operands])


def fuse_rotary(graph: Graph) -> None:
    """What is no longer read is left for `remove_dead_nodes`."""
    uses = Uses(graph)
    graph.nodes = [(isinstance(node, OperatorNode) and _rotary(node, uses)) or node for node in graph.nodes]
