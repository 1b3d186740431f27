"""Which device an operator runs on, and what binds it there."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from caffe_lite import gpu
from caffe_lite._ext.storage import device_name
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.execution.binding import BlobBinder, OperatorBinder, OperatorLocation
from caffe_lite.ops.execution.gpu_fallback import on_cpu_copies
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.operator import BlobOperator, Operator, Scope
from caffe_lite.ops.schema.spec import OperatorError
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_nets, nets_in

if TYPE_CHECKING:
    from caffe_lite.ops.execution.gpu_step import GpuStep

_HOST_TYPES = (caffe2_pb2.CPU, caffe2_pb2.MKLDNN, caffe2_pb2.IDEEP)
_GPU_TYPES = {"cuda": caffe2_pb2.CUDA, "hip": caffe2_pb2.HIP}
_NAMES: dict[int, str] = {code: name.removeprefix("PROTO_") for name, code in caffe2_pb2.DeviceTypeProto.items()}
_HINT = "caffe_lite.load(..., device='cpu') moves a model to the CPU, and caffe_lite.compat --device cpu a program"


def gpus_on_cpu() -> bool:
    """Whether the CPU stands in for every GPU that a device option names. Child processes inherit that."""
    return os.environ.get("CAFFE_LITE_GPUS_ON_CPU") == "1"


def device_of(option: caffe2_pb2.DeviceOption) -> str:
    """The name that tensors use for this device; raises if it is missing."""
    if option.device_type in _HOST_TYPES:
        return "cpu"
    kind = _NAMES.get(option.device_type, str(option.device_type))
    if kind.lower() not in _GPU_TYPES:
        raise OperatorError(f"its device is {kind}, but caffe_lite runs on CPU, CUDA and HIP devices; {_HINT}")
    if gpus_on_cpu():
        return "cpu"
    try:
        return gpu.get(f"{kind.lower()}:{option.device_id}").name
    except (gpu.GpuError, ValueError) as error:
        raise OperatorError(f"its device is {kind}, but {error}; {_HINT}") from None


def option_for(device: str) -> caffe2_pb2.DeviceOption:
    """The reverse of `device_of`; the device need not be there."""
    kind, _, index = device_name(device).partition(":")
    if not index:
        return caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CPU)
    return caffe2_pb2.DeviceOption(device_type=_GPU_TYPES[kind], device_id=int(index))


def device_for(value: Any, device: str) -> str:
    """Where an array or a tensor goes that is meant for a device: strings stay on the CPU."""
    dtype = None if device == "cpu" else value.dtype if isinstance(value, Tensor) else np.asarray(value).dtype
    return "cpu" if dtype is not None and dtype.kind in "OSTU" else device


def borrow_from_gpu(value: Any) -> Any:
    """A tensor on another library's array, if that is on a GPU that can be used here; any other value as it is."""
    if isinstance(value, np.ndarray | Tensor | list | dict):
        return value
    from caffe_lite._ext import dlpack, exchange

    if hasattr(value, "__dlpack_device__"):
        kind, borrow = dlpack.KINDS.get(value.__dlpack_device__()[0], "cpu"), exchange.from_dlpack
    else:
        kind, borrow = "cuda" if hasattr(value, "__cuda_array_interface__") else "cpu", exchange.from_cuda_array
    return borrow(value) if kind != "cpu" and gpu.count(kind) else value


def on_net_device(definition: caffe2_pb2.OperatorDef, net: caffe2_pb2.NetDef | None) -> caffe2_pb2.OperatorDef:
    """The definition, with the net's device option under its own; raises if that device is missing.

    The nets in the arguments of an operator on a GPU are there too, unless they name a device.
    """
    outer = net.device_option if net is not None and net.HasField("device_option") else None
    if outer is None and not definition.HasField("device_option"):
        return definition
    if outer is not None or definition.device_option.device_type not in _HOST_TYPES:
        own, definition = definition, caffe2_pb2.OperatorDef(device_option=outer)
        definition.MergeFrom(own)
    if device_of(definition.device_option) != "cpu":
        schema = registry.find(definition.type)
        for inner in nets_in([definition]):
            if not getattr(schema, "any_device", False):
                move_net(inner, "cpu")
            elif not inner.device_option.HasField("device_type"):
                inner.device_option.device_type = definition.device_option.device_type
                inner.device_option.device_id = definition.device_option.device_id
    return definition


def move_net(outermost: caffe2_pb2.NetDef, device: str) -> None:
    """Puts a net, all of its operators and the nets inside them on one device."""
    wanted = option_for(device)
    for net in nested_nets(outermost):
        own = [operator.device_option for operator in net.op if operator.HasField("device_option")]
        for option in (net.device_option, *own):
            if (option.device_type, option.device_id) != (wanted.device_type, wanted.device_id):
                option.ClearField("device_id")
                option.MergeFrom(wanted)


def binder_for(operator: Operator, place: OperatorLocation, device: str | None = None) -> OperatorBinder | GpuStep:
    """By default on the device that the operator's definition names."""
    if device is None and operator.definition.HasField("device_option"):
        device = device_of(operator.definition.device_option)
    if device is None or device == "cpu":
        return OperatorBinder(operator, place)
    from caffe_lite.ops.execution.gpu_step import GpuStep

    return GpuStep(operator, place, gpu.get(device))


def blob_binder(operator: BlobOperator, place: OperatorLocation, scope: Scope) -> BlobBinder:
    action = operator.prepare(scope)
    if not operator.any_device:
        action = on_cpu_copies(action, operator.type, device_of(operator.definition.device_option))
    return BlobBinder(operator, action, place)
