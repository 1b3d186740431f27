"""Puts fake quantization into a net; see docs/quantization.md."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from caffe_lite.ops.nn.conv_transpose import ConvTranspose
from caffe_lite.ops.nn.convolution import Conv
from caffe_lite.ops.nn.linear import FC
from caffe_lite.ops.schema import registry
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.python.net import Net

AnyNet = TypeVar("AnyNet", Net, caffe2_pb2.NetDef)


def fake_quantize(net: AnyNet, ranges: Mapping[str, tuple[Any, Any]], bits: int = 8) -> AnyNet:
    """A copy of a forward net in which each Conv, ConvTranspose and FC reads rounded inputs and weights.

    `ranges` is an observer's `ranges()`. An input is rounded within its range, to unsigned levels if that has no
    negative values; one without a range stays as it is. Weights are measured on every run, for each output channel.
    """
    if isinstance(net, Net):
        return Net(_quantized(net.Proto(), ranges, bits))
    if not isinstance(net, caffe2_pb2.NetDef):
        raise TypeError(f"expected a Net or a NetDef, such as a model's `net`, not {type(net).__name__}")
    return _quantized(net, ranges, bits)


def _quantized(net: caffe2_pb2.NetDef, ranges: Mapping[str, tuple[Any, Any]], bits: int) -> caffe2_pb2.NetDef:
    if not 2 <= bits <= 16:
        raise ValueError(f"bits must be from 2 to 16, not {bits}")
    if any(operator.is_gradient_op for operator in net.op):
        raise ValueError("the net has gradient operators: quantize the forward net, and add them afterwards")
    result = copy.deepcopy(net)
    del result.op[:]
    taken = {*net.external_input, *(name for operator in net.op for name in (*operator.input, *operator.output))}
    last_writer = {name: at for at, operator in enumerate(net.op) for name in operator.output}

    def add(kind: str, inputs: list[str], outputs: list[str], beside: caffe2_pb2.OperatorDef, **arguments: Any) -> str:
        """Gives the name of the first output, which is lengthened if it is taken."""
        while taken.intersection(outputs):
            outputs = [f"{name}_" for name in outputs]
        taken.update(outputs)
        result.op.append(make_operator(kind, inputs, outputs, arguments))
        if beside.HasField("device_option"):
            result.op[-1].device_option.CopyFrom(beside.device_option)
        return outputs[0]

    settings = {"bits": bits, "dequantize": True}
    for at, operator in enumerate(map(copy.deepcopy, net.op)):
        if (axis := _filter_axis(operator)) is not None:
            x, w = operator.input[:2]
            if x in ranges:
                if last_writer.get(x, -1) >= at:
                    raise ValueError(
                        f"the range of {x!r} is of a later value than {operator.type} reads: rename one of them"
                    )
                signed, largest = _extent(x, *ranges[x])
                limit = add("ConstantFill", [], [f"{x}_limit"], operator, shape=[1], value=largest)
                operator.input[0] = add(
                    "FakeQuantize", [x, limit], [f"{x}_rounded"], operator, signed=signed, **settings
                )
            operator.input[1] = add(
                "FakeQuantize", [w], [f"{w}_rounded", f"{w}_limit"], operator, axis=axis, **settings
            )
        result.op.append(operator)
    return result


def _filter_axis(definition: caffe2_pb2.OperatorDef) -> int | None:
    """Where the output channels are in the operator's weights, if it is one to quantize."""
    if not issubclass(registry.find(definition.type) or object, Conv | ConvTranspose | FC):
        return None
    operator = registry.create(definition)
    if isinstance(operator, ConvTranspose):
        return -1 if operator.channels_last else 1
    return -1 if isinstance(operator, FC) and operator.transposed else 0


def _extent(name: str, lows: Any, highs: Any) -> tuple[bool, float]:
    """Whether a range has negative values, and its largest magnitude; over all channels, if it has them."""
    low, high = float(np.min(lows)), float(np.max(highs))
    if not (low <= high and max(-low, high) <= float(np.finfo(np.float32).max)):
        raise ValueError(f"the range of {name!r} must be finite and in order, not from {low} to {high}")
    return low < 0, max(-low, high)
