"""Which device an operator runs on."""

from __future__ import annotations

from caffe_lite.ops.spec import OperatorError
from caffe_lite.proto import caffe2_pb2

_HOST_TYPES = (caffe2_pb2.CPU, caffe2_pb2.MKLDNN, caffe2_pb2.IDEEP)
_NAMES: dict[int, str] = {code: name.removeprefix("PROTO_") for name, code in caffe2_pb2.DeviceTypeProto.items()}


def device_of(option: caffe2_pb2.DeviceOption) -> str:
    """The name that tensors use for this device; raises for one that this build doesn't have."""
    if option.device_type in _HOST_TYPES:
        return "cpu"
    name = _NAMES.get(option.device_type, option.device_type)
    raise OperatorError(
        f"its device is {name}, but this build of caffe_lite runs on the CPU only; "
        "caffe_lite.load(..., device='cpu') moves a model there"
    )


def on_net_device(definition: caffe2_pb2.OperatorDef, net: caffe2_pb2.NetDef) -> caffe2_pb2.OperatorDef:
    """The definition, with the net's device option under its own; raises if that device is missing."""
    if net.HasField("device_option"):
        own, definition = definition, caffe2_pb2.OperatorDef(device_option=net.device_option)
        definition.MergeFrom(own)
    device_of(definition.device_option)
    return definition
