"""Turns fused nodes into the operators whose GPU kernels have an epilogue."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from caffe_lite._ext.tensor import Tensor
from caffe_lite.graph.ir import Epilogue, FusedNode, Graph, Node, OperatorNode, Value
from caffe_lite.graph.weights import Weight
from caffe_lite.ops import Cost, Operator, Spec, in_python
from caffe_lite.ops.engines.halves import narrowed, shapes_of, widened
from caffe_lite.ops.engines.layers.base import Activation
from caffe_lite.ops.execution.binding import OperatorLocation, Unexplained, run_once
from caffe_lite.ops.nn.channels import AffineChannel
from caffe_lite.ops.nn.conv_transpose import ConvTranspose
from caffe_lite.ops.nn.convolution import Conv
from caffe_lite.ops.nn.linear import FC, BatchMatMul, FCTransposed, MatMul
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import FLOAT32, Array
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.proto.arguments import make_operator


class Fused(Operator):
    """An operator of up to three inputs, then a residual if there is a fourth, then an activation."""

    activation: Activation | None = None
    result_dtype = FLOAT32

    def cpu(self, *inputs: Spec) -> Any:
        """A cold path, for the rare form that its GPU kernel declines."""
        definition = copy.deepcopy(self.definition)
        del definition.input[3:]
        plain: Any = registry.create(definition)

        def compute(*arrays: Array) -> Array:
            tensors = (Tensor.from_numpy(widened(array)) for array in arrays[:3])
            (result,) = run_once(Unexplained(plain, OperatorLocation(definition)), tensors, 1)
            y = _activated(sum(arrays[3:], result.numpy()), self.activation, getattr(plain, "channels_last", True))
            return narrowed(y, self.result_dtype)

        return in_python(compute)


def _activated(y: Array, activation: Activation | None, channels_last: bool) -> Array:
    if activation is None:
        return y
    if activation.kind == "hard_swish":
        return (y * np.clip(y / 6 + 0.5, 0, 1)).astype(FLOAT32)
    if activation.slopes is not None:
        return np.where(y < 0, y * activation.slopes.reshape(-1, *[1] * (0 if channels_last else y.ndim - 2)), y)
    return np.clip(y, 0 if activation.kind == "relu" else activation.low, activation.high).astype(FLOAT32)


class FusedProduct(Fused):
    """Its first two inputs, and then its result too, may have one of the 16-bit formats."""

    def infer_all(self, inputs: Sequence[Spec]) -> list[Spec]:
        (y,) = super().infer_all([*shapes_of(*inputs[:2]), *inputs[2:]])
        return [Spec(y.dims, self.result_dtype, y.name)]

    def cost(self, inputs: Sequence[Spec]) -> Cost:
        wide = super().cost([*shapes_of(*inputs[:2]), *inputs[2:]])
        learnt = sum(spec.nbytes for at, spec in enumerate(inputs) if at in self.parameters)
        return wide._replace(bytes_read=sum(spec.nbytes for spec in inputs), params_bytes=learnt)


class FusedConv(FusedProduct, Conv):
    """activation(convolution + bias + residual)."""

    inputs = "X filter bias? residual?"
    in_place = {0: 3}

    def infer(self, x: Spec, w: Spec, bias: Spec | None = None, residual: Spec | None = None) -> Spec:
        return super().infer(x, w, *filter(None, [bias]))

    def flops(self, x: Spec, w: Spec, bias: Spec | None = None, residual: Spec | None = None) -> int:
        return super().flops(x, w)


class FusedConvTranspose(FusedProduct, ConvTranspose):
    """activation(transposed convolution + bias)."""


class FusedAffine(Fused, AffineChannel):
    """activation(X * scale + bias)."""


class FusedFC(FusedProduct, FC):
    """activation(FC)."""


class FusedFCTransposed(FusedProduct, FCTransposed):
    """activation(FCTransposed)."""


class FusedMatMul(FusedProduct, MatMul):
    """It has no epilogue."""


class FusedBatchMatMul(FusedProduct, BatchMatMul):
    """It has no epilogue."""


def as_fused(operator: Operator) -> FusedProduct | None:
    """A product or a convolution, with nothing added."""
    kinds: dict[type[Operator], type[FusedProduct]] = {
        Conv: FusedConv,
        ConvTranspose: FusedConvTranspose,
        FCTransposed: FusedFCTransposed,
        FC: FusedFC,
        MatMul: FusedMatMul,
        BatchMatMul: FusedBatchMatMul,
    }
    for plain, kind in kinds.items():
        if isinstance(operator, plain):
            fused = kind(operator.definition)
            fused.activation = getattr(operator, "activation", None)
            return fused
    return None


def _can_run(node: FusedNode, epilogue: Epilogue) -> bool:
    head = node.head.operator if node.head else None
    if (activation := epilogue.activation) and (activation.is_curve or (activation.scale, activation.shift) != (1, 0)):
        return False
    if head is None:
        return epilogue.scale is not None and not epilogue.residual
    if isinstance(head, FC) and epilogue.scale is not None and (epilogue.scale != 1).any():
        return False
    return isinstance(head, Conv) or (isinstance(head, ConvTranspose | FC) and not epilogue.residual)


def _by_weight(scale: Array, operator: Conv | ConvTranspose, w: Spec) -> Array:
    """The output channels' scales, shaped to multiply the filter."""
    if isinstance(operator, ConvTranspose):
        scale = np.repeat(scale.reshape(operator.group, -1), w.shape[0] // operator.group, 0)
    return scale.reshape(operator.join_shape(w.shape[0], -1, (1,) * (w.rank - 2)))


def _convolution(head: OperatorNode, epilogue: Epilogue, device: str) -> tuple[Fused, list[Value]]:
    operator: Any = head.operator
    x, w, *given = head.inputs
    bias = given[0] if given else Value.constant(np.zeros(operator.split_shape(head.outputs[0].spec)[1]), device)
    if (scale := epilogue.scale) is not None:
        factors = _by_weight(scale, operator, w.spec)
        scaled = w.spec.derive(
            ("scaled", factors.shape, factors.tobytes()),
            lambda raw: Weight(tensor_of((raw * factors).astype(FLOAT32), device)),
        )
        w, bias = Value(scaled), Value.constant(bias.spec.value * scale + epilogue.shift, device)
    inputs = [x, w, bias, *filter(None, [epilogue.residual])]
    definition = copy.deepcopy(operator.definition)
    definition.input.extend(["bias", "residual"][len(given) : len(inputs) - 2])
    return (FusedConvTranspose if isinstance(operator, ConvTranspose) else FusedConv)(definition), inputs


def _operator(node: FusedNode, epilogue: Epilogue, device: str) -> tuple[Fused, list[Value]]:
    """The one operator that does the head and the epilogue, and its inputs."""
    constant, head = partial(Value.constant, device=device), node.head
    if head is None:
        assert epilogue.scale is not None and epilogue.shift is not None
        names = [node.inputs[0].spec.name, "scale", "bias"], node.place.definition.output[:1]
        affine = FusedAffine(make_operator("AffineChannel", *names, {"order": "NCHW" if node.axis == 1 else "NHWC"}))
        return affine, [node.inputs[0], constant(epilogue.scale), constant(epilogue.shift)]
    if isinstance(head.operator, FC):
        x, w, bias = head.inputs
        bias = bias if epilogue.shift is None else constant(bias.spec.value.ravel() + epilogue.shift)
        return (FusedFCTransposed if head.operator.transposed else FusedFC)(head.operator.definition), [x, w, bias]
    return _convolution(head, epilogue, device)


def _lowered(node: FusedNode, device: str) -> list[OperatorNode]:
    """As many of its operators as can be in one, and then the others."""
    count = max((at + 1 for at, (_, epilogue) in enumerate(node.parts) if _can_run(node, epilogue)), default=0)
    if count + bool(node.head) < 2:
        return node.unfused()
    last, epilogue = node.parts[count - 1]
    operator, inputs = _operator(node, epilogue, device)
    operator.activation = epilogue.activation or getattr(node.head and node.head.operator, "activation", None)
    return [OperatorNode(inputs, last.outputs[:1], node.place, operator), *(part for part, _ in node.parts[count:])]


def lower_epilogues(graph: Graph, device: str) -> None:
    nodes: list[Node] = []
    for node in graph.nodes:
        nodes += _lowered(node, device) if isinstance(node, FusedNode) else [node]
    graph.nodes = nodes
