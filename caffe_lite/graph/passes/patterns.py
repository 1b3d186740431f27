"""Reads operators as the few things that layers can absorb: activations, per-channel maps and sums."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffe_lite.graph.ir import OperatorNode, Value
from caffe_lite.ops.dtypes import FLOAT32, Array
from caffe_lite.ops.layers.base import RELU, Activation


def is_float(value: Value) -> bool:
    """And of a known, non-empty shape."""
    return value.spec.known and value.spec.dtype == FLOAT32 and value.spec.size > 0


def _channel_axis(operator: Any, rank: int) -> int:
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
        case "LeakyRelu":
            return Activation("slopes", slopes=np.full(x.spec.shape[axis], operator.alpha, FLOAT32))
        case "PRelu" if others[0].is_constant and _channel_axis(operator, x.spec.rank) == axis:
            return Activation("slopes", slopes=np.resize(others[0].spec.value, x.spec.shape[axis]))
    return None


def affine_of(node: OperatorNode, axis: int) -> tuple[Value, Array, Array] | None:
    """The operator as x * scale + shift along `axis`: x, and both vectors in float64."""
    operator: Any = node.operator
    variables = [value for value in node.inputs if not value.is_constant]
    if len(variables) != 1 or variables[0].spec.shape != node.outputs[0].spec.shape:
        return None
    x, first = variables[0], node.inputs[0] is variables[0]
    ones = np.ones(x.spec.shape[axis])

    def vectors() -> list[Array]:
        return [value.spec.value.astype(np.float64).ravel() for value in node.inputs if value.is_constant]

    match operator.type:
        case "SpatialBN" if first and operator.is_test and _channel_axis(operator, x.spec.rank) == axis:
            scale, shift, mean, variance = vectors()[:4]
            scale = scale / np.sqrt(variance + operator.epsilon)
            shift = shift - mean * scale
        case "AffineChannel" if first and _channel_axis(operator, x.spec.rank) == axis:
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
    same = all(value.spec.shape == node.outputs[0].spec.shape for value in node.inputs)
    return node.operator.type in ("Sum", "Add", "SumRelu") and same and len(node.inputs) > 1
