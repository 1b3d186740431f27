"""Recognises LayerNorm and RMSNorm over the last axis, and GroupNorm, which most exporters spell out."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffe_lite.graph.ir import Node, OperatorNode, Uses, Value
from caffe_lite.graph.passes.matching import affine_of, feeder, scalar
from caffe_lite.ops.schema.sizes import is_fixed, same, same_shape


def _writer(value: Value, uses: Uses, kind: str) -> Any:
    node: Any = uses.writer.get(value)
    found = isinstance(node, OperatorNode) and node.operator.type == kind
    return node if found and not getattr(node.operator, "broadcast", False) else None


def _row_mean_of(value: Value, uses: Uses) -> Value | None:
    mean = _writer(value, uses, "ReduceMean")
    if not mean or not mean.operator.keepdims:
        return None
    x: Value = mean.inputs[0]
    return x if set(mean.operator.reduced_axes(x.spec)) == {x.spec.rank - 1} else None


def _is_square(value: Value | None, x: Value, uses: Uses) -> bool:
    node: Any = value and uses.writer.get(value)
    if not isinstance(node, OperatorNode) or any(operand is not x for operand in node.inputs):
        return False
    kind = node.operator.type
    return kind in ("Sqr", "Mul") or (kind == "Pow" and len(node.inputs) == 1 and vars(node.operator)["exponent"] == 2)


def _epsilon(root: Value, x: Value, uses: Uses) -> float | None:
    """If `root` is sqrt(mean(x * x) + epsilon)."""
    sqrt = _writer(root, uses, "Sqrt")
    add = sqrt and _writer(sqrt.inputs[0], uses, "Add")
    for mean, number in (add.inputs, add.inputs[::-1]) if add else ():
        if (epsilon := scalar(number)) is not None and epsilon >= 0 and _is_square(_row_mean_of(mean, uses), x, uses):
            return epsilon
    return None


def _normalized(value: Value, uses: Uses) -> tuple[Value, float] | None:
    """If it is x / sqrt(mean(x * x) + epsilon): x and epsilon."""
    pairs = []
    if divide := _writer(value, uses, "Div"):
        pairs = [divide.inputs]
    elif product := _writer(value, uses, "Mul"):
        for x, factor in (product.inputs, product.inputs[::-1]):
            if (inverse := _writer(factor, uses, "Div")) and scalar(inverse.inputs[0]) == 1:
                pairs.append((x, inverse.inputs[1]))
    return next(((x, epsilon) for x, root in pairs if (epsilon := _epsilon(root, x, uses)) is not None), None)


def _with_vector(node: Any, kind: str) -> tuple[Value, Value] | None:
    """If the node combines a tensor with a constant for each item of its rows: those two."""
    if not node or node.operator.type != kind or node.operator.broadcast:
        return None
    for x, vector in (node.inputs, node.inputs[::-1]):
        is_row = x.spec.rank >= vector.spec.rank > 0 and same_shape(vector.spec.shape[-1:], x.spec.shape[-1:])
        if vector.is_constant and not x.is_constant and is_row and vector.spec.size == vector.spec.shape[-1]:
            return x, vector
    return None


def row_norm(node: Any, uses: Uses) -> list[Node] | None:
    """At the norm's last operator, or at the product or the sum with constants after it."""
    y = value = node.outputs[0]
    if not y.spec.rank or not is_fixed(width := y.spec.shape[-1]):
        return None
    gamma = beta = None
    scaling = node
    if shifted := _with_vector(node, "Add"):
        value, beta = shifted
        scaling = feeder(value, uses, "Mul")
    if scaled := _with_vector(scaling, "Mul"):
        value, gamma = scaled
    if (found := _normalized(value, uses)) is None or not same_shape(found[0].spec.shape, y.spec.shape):
        return None
    (x, epsilon), axis = found, y.spec.rank - 1
    affine = [gamma or Value.constant(np.ones(width)), beta or Value.constant(np.zeros(width))]
    centring = _writer(x, uses, "Sub")
    if centring and (raw := _row_mean_of(centring.inputs[1], uses)) and raw is centring.inputs[0]:
        inputs = [raw, *affine]
        return [OperatorNode.of("LayerNorm", inputs, y, node, axis=axis, epsilon=epsilon, elementwise_affine=True)]
    return [OperatorNode.of("RMSNorm", [x, *affine], y, node, axis=axis, eps=epsilon)]


def group_norm(node: Any, uses: Uses) -> list[Node] | None:
    """An InstanceNorm of images that are reshaped to their groups and back, with any per-channel maps after it."""
    y = node.outputs[0]
    maps: list[OperatorNode] = []
    while node and node.operator.type != "Reshape" and y.spec.rank > 2 and len(maps) < 2:
        maps.append(node)
        node = next(filter(None, (feeder(x, uses, "Reshape", "Mul") for x in node.inputs)), None)
    norm = node and node.operator.type == "Reshape" and feeder(node.inputs[0], uses, "InstanceNorm")
    split = norm and feeder(norm.inputs[0], uses, "Reshape")
    if not split or y.spec.rank < 3 or norm.operator.channels_last or not all(v.is_constant for v in norm.inputs[1:]):
        return None
    x, (batch, groups, *_), channels = split.inputs[0], norm.inputs[0].spec.shape, y.spec.shape[1]
    alike = all(same_shape(value.spec.shape, y.spec.shape) for value in (x, node.outputs[0]))
    if not (alike and same(batch, y.spec.shape[0]) and is_fixed(groups, channels)) or channels % groups:
        return None
    gamma, beta = (np.repeat(value.spec.value, channels // groups) for value in norm.inputs[1:])
    for step in reversed(maps):
        if not (affine := affine_of(step, 1)):
            return None
        gamma, beta = gamma * affine[1], beta * affine[1] + affine[2]
    inputs = [x, Value.constant(gamma), Value.constant(beta)]
    return [OperatorNode.of("GroupNorm", inputs, y, norm, group=groups, epsilon=norm.operator.epsilon)]
