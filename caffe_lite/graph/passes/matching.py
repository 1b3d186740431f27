"""What the passes ask of operators: whether one is an activation, a per-channel map, a sum or a product by a number."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffe_lite.graph.ir import OperatorNode, Uses, Value
from caffe_lite.ops.engines.layers.base import RELU, Activation
from caffe_lite.ops.schema.dtypes import FLOAT32, INT8, UINT8, Array
from caffe_lite.ops.schema.sizes import is_fixed, same_shape


def is_float(value: Value) -> bool:
    """And of a known, non-empty shape."""
    return value.spec.known and value.spec.dtype == FLOAT32 and all(value.spec.shape)


def is_float_or_bytes(value: Value) -> bool:
    """And of a known, non-empty shape."""
    return value.spec.known and value.spec.dtype in (FLOAT32, UINT8, INT8) and all(value.spec.shape)


def feeder(value: Value, uses: Uses, *kinds: str) -> Any:
    """The operator of one of these kinds that writes the value, for one reader."""
    node = uses.feeder(value, OperatorNode)
    return node if node and node.operator.type in kinds else None


def scalar(value: Value) -> float | None:
    return float(value.spec.value.item()) if value.is_constant and value.spec.size == 1 else None


def scaling_of(node: Any) -> tuple[Value, float] | None:
    """The operator as a tensor times a number."""
    kind, operands = node.operator.type, node.inputs
    found = None
    if kind == "Scale":
        found = operands[0], node.operator.scale
    elif kind == "Div" and (divisor := scalar(operands[1])):
        found = operands[0], 1 / divisor
    elif kind == "Mul":
        found = next(((x, factor) for x, other in (operands, operands[::-1]) if (factor := scalar(other))), None)
    return found if found and same_shape(found[0].spec.shape, node.outputs[0].spec.shape) else None


def channel_axis(operator: Any, rank: int) -> int:
    return rank - 1 if operator.channels_last else 1


def activation_of(node: OperatorNode, axis: int) -> Activation | None:
    """The operator as an activation of its first input, whose channels are along `axis`."""
    operator: Any = node.operator
    x, *others = node.inputs
    match operator.type:
        case "Relu":
            return RELU
        case "ReluN":
            return Activation("clamp", 0, operator.n)
        case "Clip" if not np.isnan([operator.min, operator.max]).any():
            return Activation("clamp", operator.min, operator.max)
        case "HardSwish":
            return Activation("hard_swish")
        case "Swish":
            return Activation("swish")
        case "Gelu":
            return Activation("fast_gelu" if operator.fast_gelu else "gelu")
        case "LeakyRelu" if is_fixed(x.spec.shape[axis]):
            return Activation("slopes", slopes=np.full(x.spec.shape[axis], operator.alpha, FLOAT32))
        case "PRelu" if others[0].is_constant and channel_axis(operator, x.spec.rank) == axis:
            if is_fixed(channels := x.spec.shape[axis]):
                return Activation("slopes", slopes=np.resize(others[0].spec.value, channels))
    return None


def affine_of(node: OperatorNode, axis: int) -> tuple[Value, Array, Array] | None:
    """The operator as x * scale + shift along `axis`: x, and both vectors in float64."""
    operator: Any = node.operator
    variables = [value for value in node.inputs if not value.is_constant]
    if len(variables) != 1 or not same_shape(variables[0].spec.shape, node.outputs[0].spec.shape):
        return None
    if not is_fixed(variables[0].spec.shape[axis]):
        return None
    x, first = variables[0], node.inputs[0] is variables[0]
    ones = np.ones(x.spec.shape[axis])

    def vectors() -> list[Array]:
        return [value.spec.value.astype(np.float64).ravel() for value in node.inputs if value.is_constant]

    match operator.type:
        case "SpatialBN" if first and operator.is_test and channel_axis(operator, x.spec.rank) == axis:
            scale, shift, mean, variance = vectors()[:4]
            scale = scale / np.sqrt(variance + operator.epsilon)
            shift = shift - mean * scale
        case "AffineChannel" if first and channel_axis(operator, x.spec.rank) == axis:
            scale, shift = vectors()
        case "Scale":
            scale, shift = operator.scale * ones, 0 * ones
        case "Mul" | "Add" | "Sub" | "Div" if first or operator.type in ("Mul", "Add"):
            shape = operator.aligned_shapes(*(value.spec for value in node.inputs))[first]
            if any(size != 1 for at, size in enumerate(shape) if at != axis):
                return None
            vector = vectors()[0] * ones
            scale = {"Mul": vector, "Div": 1 / vector}.get(operator.type, ones)
            shift = {"Add": vector, "Sub": -vector}.get(operator.type, 0 * ones)
        case _:
            return None
    representable = np.isfinite([scale.astype(FLOAT32), shift.astype(FLOAT32)]).all()
    return (x, scale, shift) if representable else None


def is_plain_sum(node: OperatorNode) -> bool:
    """Of two or more tensors of the output's shape."""
    alike = all(same_shape(value.spec.shape, node.outputs[0].spec.shape) for value in node.inputs)
    return node.operator.type in ("Sum", "Add", "SumRelu") and alike and len(node.inputs) > 1
