"""Makes one FC of a product with constant weights, the constants added to it, and its activation.

A Reshape or Squeeze before it costs nothing: the memory plan lays its output on its input.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.passes.patterns import activation_of, affine_of, is_float
from caffe_lite.ops.nn.linear import FC, FCTransposed
from caffe_lite.proto.arguments import make_operator


def _product_as_fc(node: OperatorNode) -> None:
    operator: Any = node.operator
    if operator.type not in ("MatMul", "BatchMatMul") or len(node.inputs) != 2 or operator.trans_a:
        return
    a, b = node.inputs
    if b.is_constant and b.spec.rank == 2 and a.spec.rank > 1 and is_float(a):
        axis = a.spec.rank - 1
        if operator.type == "MatMul" and (axis, a.spec.axis(operator.axis_a, past_end=True)) != (1, 1):
            return
        if operator.type == "MatMul" and b.spec.axis(operator.axis_b, past_end=True) != 1:
            return
        schema = FC if operator.trans_b else FCTransposed
        names = [*operator.definition.input, "bias"]
        node.operator = schema(make_operator(schema.__name__, names, operator.definition.output, {"axis": axis}))
        node.inputs.append(Value.constant(np.zeros(node.outputs[0].spec.shape[-1])))


def fuse_linear(graph: Graph) -> None:
    uses = Uses(graph)
    absorbed: set[Node] = set()
    for node in graph.nodes:
        if not isinstance(node, OperatorNode) or len(node.outputs) != 1 or not is_float(y := node.outputs[0]):
            continue
        _product_as_fc(node)
        for x in node.inputs:
            fc = uses.feeder(x, OperatorNode)
            if fc and isinstance(fc.operator, FC) and not fc.operator.activation and _absorb(fc, node, x):
                fc.outputs, uses.writer[y] = [y], fc
                absorbed.add(node)
                break
    graph.remove(absorbed)


def _absorb(fc: OperatorNode, node: OperatorNode, x: Value) -> bool:
    axis, bias = x.spec.rank - 1, fc.inputs[2]
    if x is node.inputs[0] and (activation := activation_of(node, axis)):
        operator: Any = copy.copy(fc.operator)
        operator.activation, fc.operator = activation, operator
        return True
    affine = affine_of(node, axis)
    if affine and bias.is_constant and np.all(affine[1] == 1):
        fc.inputs[2] = Value.constant(bias.spec.value.ravel() + affine[2])
        return True
    return False
