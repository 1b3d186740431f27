"""Makes an FC of every product with constant weights, on the tensor in the shape that its readers use."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.passes.matching import is_float
from caffe_lite.ops.nn.linear import FC
from caffe_lite.ops.schema.sizes import same_shape


def _as_fc(node: OperatorNode) -> OperatorNode | None:
    operator: Any = node.operator
    if operator.type not in ("MatMul", "BatchMatMul") or len(node.inputs) != 2 or operator.trans_a:
        return None
    (a, b), y = node.inputs, node.outputs[0]
    if not (b.is_constant and b.spec.rank == 2 and a.spec.rank > 1 and is_float(a)):
        return None
    axis = a.spec.rank - 1
    if operator.type == "MatMul":
        splits = a.spec.axis(operator.axis_a, past_end=True), b.spec.axis(operator.axis_b, past_end=True)
        if (axis, *splits) != (1, 1, 1):
            return None
    bias = Value.constant(np.zeros(y.spec.shape[-1]))
    return OperatorNode.of("FC" if operator.trans_b else "FCTransposed", [a, b, bias], y, node, axis=axis)


def products_as_fc(graph: Graph) -> None:
    graph.nodes = [(isinstance(node, OperatorNode) and _as_fc(node)) or node for node in graph.nodes]


def skip_flattening(graph: Graph) -> None:
    """Where a tensor is made a matrix for an FC and its result gets the leading axes back, the FC keeps them."""
    uses = Uses(graph)
    for index, node in enumerate(graph.nodes):
        if not (node.is_view and uses.only_first_is_read(node) and is_float(y := node.outputs[0])):
            continue
        product = uses.feeder(node.inputs[0], OperatorNode)
        if (
            not product
            or not isinstance(fc := product.operator, FC)
            or product.inputs[0].spec.rank != 2
            or fc.axis != 1
        ):
            continue
        flat, *weights = product.inputs
        flattening: Node | None = uses.writer.get(flat)
        x = flattening.inputs[0] if flattening and flattening.is_view and flattening.outputs[0] is flat else None
        wanted = (*y.spec.shape[:-1], flat.spec.shape[1])
        if x and same_shape(x.spec.shape, wanted) and same_shape(y.spec.shape[-1:], node.inputs[0].spec.shape[1:]):
            settings = {"axis": x.spec.rank - 1, "axis_w": fc.axis_w}
            graph.nodes[index] = OperatorNode.of(fc.type, [x, *weights], y, product, **settings)
