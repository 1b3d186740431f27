"""Gives fake quantization the form of real quantization, so that its layers run on integers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.weights import DequantizedWeight, Weight
from caffe_lite.ops import Spec
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import INT8, UINT8, DType
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.proto.arguments import make_operator

# By name: shape inference imports this module, and must load no operator family.
_LAYERS = ("Conv", "Conv1D", "Conv2D", "Conv3D", "ConvRelu", "ConvTranspose", "FC", "FCTransposed")
# These make no NaN of finite inputs.
_TAME = (
    *(
        "Relu",
        "LeakyRelu",
        "PRelu",
        "Clip",
        "Sigmoid",
        "Tanh",
        "HardSigmoid",
        "HardSwish",
        "Swish",
        "Add",
        "Sum",
        "Mul",
    ),
    *("MaxPool", "AveragePool", "Concat", "ChannelShuffle", "Reshape", "Flatten", "Transpose", "ResizeNearest"),
    *("SpatialBN", "Dropout", *_LAYERS),
)


def _level_type(operator: Any) -> DType | None:
    """Of a FakeQuantize whose result is a byte times a step."""
    if not (operator.type == "FakeQuantize" and operator.dequantize and operator.bits <= 8):
        return None
    return INT8 if operator.signed else UINT8


def as_integers(operator: Any, inputs: Sequence[Spec], outputs: list[Weight]) -> list[Weight]:
    """The outputs of a folded operator, with a FakeQuantize's weight as levels and steps if those give it exactly."""
    dtype, limits = _level_type(operator), [*outputs[1:], *inputs[1:]]
    if dtype is None or not limits or (y := outputs[0]).rank < 2 or not y.size or y.tensor.device != "cpu":
        return outputs
    steps = np.asarray(limits[0].value.reshape(() if operator.axis is None else -1) / np.float32(operator.levels[1]))
    definition = make_operator("DequantizeLinear", ["x", "scale", "zero"], ["y"], {"axis": operator.axis or 0})
    dequantize: Any = registry.create(definition)
    levels = np.rint(y.value / dequantize.spread(np.where(steps, steps, 1), y.value)).astype(dtype)
    parts = [Weight(tensor_of(array)) for array in (levels, steps, np.zeros(steps.shape, dtype))]
    narrow = DequantizedWeight(dequantize, parts, y.name)
    return [narrow, *outputs[1:]] if np.array_equal(narrow.value, y.value) else outputs


def _has_integer_weights(node: Node | None) -> bool:
    is_layer = isinstance(node, OperatorNode) and node.operator.type in _LAYERS
    return is_layer and node is not None and isinstance(node.inputs[1].spec, DequantizedWeight)


def _through_integers(node: Any, uses: Uses, finite: set[Value]) -> list[Node] | None:
    """A FakeQuantize with one constant limit, in front of such layers. No integer holds NaN, so that is refused."""
    operator = node.operator
    if (dtype := _level_type(operator)) is None or operator.measures or not uses.only_first_is_read(node):
        return None
    (x, limit), y, (low, high) = node.inputs, node.outputs[0], operator.levels
    if not (limit.is_constant and limit.spec.size == 1 and all(map(_has_integer_weights, uses.readers[y]))):
        return None
    if not (x.spec.known and 1e-30 < (step := limit.spec.value.reshape(()) / np.float32(high)) < 1e30):
        return None
    nodes: list[Node] = []
    if (low, high) != (0, 255) or x not in finite:
        clipped = Value(Spec(x.spec.shape, name=x.spec.name))
        nodes.append(OperatorNode.of("Clip", [x], clipped, node, min=float(low * step), max=float(high * step)))
        if x not in finite:
            nodes.append(
                OperatorNode([clipped], [], node.place, registry.create(make_operator("EnforceFinite", ["X"], [])))
            )
        x = clipped
    coding = [Value.constant(np.asarray(step)), Value(Weight(tensor_of(np.zeros((), dtype))))]
    levels = Value(Spec(x.spec.shape, dtype, y.spec.name))
    nodes.append(OperatorNode.of("QuantizeLinear", [x, *coding], levels, node))
    return [*nodes, OperatorNode.of("DequantizeLinear", [levels, *coding], y, node)]


def _stays_finite(node: Node, finite: set[Value]) -> bool:
    if finite.isdisjoint(node.inputs) or not (isinstance(node, OperatorNode) and node.operator.type in _TAME):
        return False
    others = [value for value in node.inputs if value not in finite and not isinstance(value.spec, DequantizedWeight)]
    return all(value.is_constant and np.isfinite(value.spec.value).all() for value in others)


def rewrite_fake_quantization(graph: Graph) -> None:
    uses, nodes = Uses(graph), []
    finite: set[Value] = set()  # the values that come from integers, and so need no check
    for node in graph.nodes:
        made = _through_integers(node, uses, finite)
        if made or _stays_finite(node, finite):
            finite.add(node.outputs[0])
        nodes += made or [node]
    graph.nodes = nodes
