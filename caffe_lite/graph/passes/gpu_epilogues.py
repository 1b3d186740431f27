"""On a GPU: folds per-channel maps, a residual and an activation into the convolution or the norm before them."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from caffe_lite._ext.tensor import Tensor
from caffe_lite.graph.ir import Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.passes.patterns import activation_of, affine_of, is_float, is_plain_sum
from caffe_lite.ops import Operator, Spec, in_python, registry
from caffe_lite.ops.binding import Place, Unexplained, run_once
from caffe_lite.ops.dtypes import FLOAT32, Array
from caffe_lite.ops.layers.base import RELU, Activation
from caffe_lite.ops.nn.channels import AffineChannel
from caffe_lite.ops.nn.conv_transpose import ConvTranspose
from caffe_lite.ops.nn.convolution import Conv, FilterOperator
from caffe_lite.ops.spec import tensor_of
from caffe_lite.proto.arguments import make_operator


class Fused(Operator):
    """An image operator of up to three inputs, then a residual if there is a fourth, then an activation."""

    activation: Activation | None = None

    def cpu(self, *inputs: Spec) -> Any:
        """A cold path, for the rare form that its GPU kernel declines."""
        definition = copy.deepcopy(self.definition)
        del definition.input[3:]
        plain: Any = registry.create(definition)

        def compute(*arrays: Array) -> Array:
            (result,) = run_once(Unexplained(plain, Place(definition)), map(Tensor.from_numpy, arrays[:3]), 1)
            return _activated(sum(arrays[3:], result.numpy()), self.activation, plain.channels_last)

        return in_python(compute)


def _activated(y: Array, activation: Activation | None, channels_last: bool) -> Array:
    if activation is None:
        return y
    if activation.kind == "hard_swish":
        return (y * np.clip(y / 6 + 0.5, 0, 1)).astype(FLOAT32)
    if activation.slopes is not None:
        return np.where(y < 0, y * activation.slopes.reshape(-1, *[1] * (0 if channels_last else y.ndim - 2)), y)
    return np.clip(y, 0 if activation.kind == "relu" else activation.low, activation.high).astype(FLOAT32)


class FusedConv(Fused, Conv):
    """activation(convolution + bias + residual)."""

    inputs = "X filter bias residual?"
    in_place = {0: 3}

    def infer(self, x: Spec, w: Spec, bias: Spec | None = None, residual: Spec | None = None) -> Spec:
        return super().infer(x, w, bias)

    def flops(self, x: Spec, w: Spec, bias: Spec | None = None, residual: Spec | None = None) -> int:
        return super().flops(x, w, bias)


class FusedConvTranspose(Fused, ConvTranspose):
    """activation(transposed convolution + bias)."""


class FusedAffine(Fused, AffineChannel):
    """activation(X * scale + bias)."""


@dataclass
class _Chain:
    """activation(head * scale + shift + residual), where the head is a convolution, or else the value `x` itself."""

    first: OperatorNode
    axis: int
    x: Value | None = None
    scale: Array | None = None
    shift: Array | None = None
    residual: Value | None = None
    activation: Activation | None = None

    def absorb(self, node: OperatorNode, result: Value) -> bool:
        """Takes on a node that reads the chain's result, if the order of the terms allows."""
        if self.activation:
            return False
        if result is node.inputs[0] and (activation := activation_of(node, self.axis)):
            self.activation = activation
            return True
        if self.residual or isinstance(self.first.operator, ConvTranspose):
            return False
        if self.x is None and len(node.inputs) == 2 and is_plain_sum(node):
            self.residual = node.inputs[node.inputs[0] is result]
            self.activation = RELU if node.operator.type == "SumRelu" else None
            return True
        foldable = self.x or all(value.is_constant for value in self.first.inputs[1:])
        if foldable and (affine := affine_of(node, self.axis)):
            _, scale, shift = affine
            self.shift = shift if self.shift is None else self.shift * scale + shift
            self.scale = scale if self.scale is None else self.scale * scale
            return True
        return False


def _start(node: OperatorNode) -> _Chain | None:
    operator: Any = node.operator
    if not isinstance(operator, Conv | ConvTranspose) and operator.type not in ("SpatialBN", "AffineChannel"):
        return None
    if not all(map(is_float, node.inputs + node.outputs)):
        return None
    rank = node.outputs[0].spec.rank
    axis = rank - 1 if operator.channels_last else 1
    if isinstance(operator, FilterOperator):
        return _Chain(node, axis, activation=getattr(operator, "activation", None))
    affine = affine_of(node, axis)
    return affine and _Chain(node, axis, *affine)


def _fused(chain: _Chain, device: str) -> tuple[Operator, list[Value]]:
    """The one operator that does a chain's work, and its inputs."""
    constant = partial(Value.constant, device=device)
    original: Any = chain.first.operator
    scale, shift = chain.scale, chain.shift
    fused: Fused
    if chain.x and scale is not None and shift is not None:
        inputs = [chain.x, constant(scale), constant(shift)]
        names = original.definition.input[:3], original.definition.output
        fused = FusedAffine(make_operator("AffineChannel", *names, {"order": original.order}))
    elif isinstance(original, ConvTranspose):
        fused, inputs = FusedConvTranspose(original.definition), chain.first.inputs
    else:
        x, w, *given = chain.first.inputs
        bias = given[0] if given else constant(np.zeros(w.spec.shape[0]))
        if scale is not None:
            by_filter = scale.reshape(-1, *[1] * (w.spec.rank - 1))
            scaled = w.spec.derive(
                ("scaled", scale.tobytes()), lambda raw: tensor_of((raw * by_filter).astype(FLOAT32), device)
            )
            w, bias = Value(Spec.of(scaled)), constant(bias.spec.value * scale + shift)
        inputs = [x, w, bias, *filter(None, [chain.residual])]
        definition = copy.deepcopy(original.definition)
        definition.input.extend(["bias", "residual"][len(given) : len(inputs) - 2])
        fused = FusedConv(definition)
    fused.activation = chain.activation
    return fused, inputs


def fuse_epilogues(graph: Graph, device: str) -> None:
    """A fused node stands where its last operator stood, so that the residual has been computed."""
    uses = Uses(graph)
    chains: dict[OperatorNode, _Chain] = {}  # by their last nodes
    absorbed: set[Node] = set()
    for node in graph.nodes:
        if not isinstance(node, OperatorNode) or len(node.outputs) != 1 or not is_float(node.outputs[0]):
            continue
        for value in node.inputs:
            feeder = uses.feeder(value, OperatorNode)
            if feeder in chains and chains[feeder].absorb(node, value):
                chains[node] = chains.pop(feeder)
                absorbed.add(feeder)
                break
        else:
            if chain := _start(node):
                chains[node] = chain
    for last, chain in chains.items():
        if last is not chain.first:
            (last.operator, last.inputs), last.place = _fused(chain, device), chain.first.place
    graph.remove(absorbed)
