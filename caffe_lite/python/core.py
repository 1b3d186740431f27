"""Building operators and nets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any

from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import on_demand, scope, utils, workspace
from caffe_lite.python.net import Net
from caffe_lite.python.nets.cloning import as_texts, remap_input
from caffe_lite.python.nets.dataflow import get_op_ids_in_path, get_output_producers, get_ssa, get_undefined_blobs
from caffe_lite.python.nets.gradients import GradientRegistry
from caffe_lite.python.nets.plans import ExecutionStep, Plan, execution_step, scoped_execution_step, to_execution_step
from caffe_lite.python.nets.python_ops import CreatePythonOperator
from caffe_lite.python.references import BlobReference, CreateOperator, ScopedBlobReference, ScopedName
from caffe_lite.python.scope import DeviceScope, NameScope
from caffe_lite.python.workspaces import handles as C
from caffe_lite.python.workspaces.global_init import GetGlobalInitArgs, GlobalInit
from caffe_lite.python.workspaces.gpus import IsGPUDeviceType

__all__ = [
    "BlobReference",
    "C",
    "CreateOperator",
    "CreatePythonOperator",
    "DataType",
    "DeviceOption",
    "DeviceScope",
    "ExecutionStep",
    "GetGlobalInitArgs",
    "GetIndexFromGradientList",
    "GlobalInit",
    "GradientRegistry",
    "GradientSlice",
    "IsGPUDeviceType",
    "IsOperator",
    "IsOperatorWithEngine",
    "NameScope",
    "Net",
    "Plan",
    "RefreshRegisteredOperators",
    "ScopedBlobReference",
    "ScopedName",
    "SetEnginePref",
    "SetGlobalEnginePref",
    "SetOpEnginePref",
    "SetPerOpEnginePref",
    "clone_and_bind_net",
    "device_equal",
    "device_option_equal",
    "execution_step",
    "get_net_name",
    "get_op_ids_in_path",
    "get_output_producers",
    "get_ssa",
    "get_undefined_blobs",
    "output_to_list",
    "remap_input",
    "scope",
    "scoped_execution_step",
    "to_execution_step",
    "utils",
    "workspace",
]

DataType = IntEnum("DataType", caffe2_pb2.TensorProto.DataType.items())  # type: ignore[misc]

_ON_DEMAND = {
    "control_ops_grad": "disambiguate_grad_if_op_output gen_do_gradient gen_if_gradient gen_while_gradient",
    "nets.device_copies": """InferBlobDevices InferOpBlobDevices InferOpBlobDevicesAsDict InferOpDeviceAsBlobDevices
        InjectCrossDeviceCopies InjectDeviceCopiesAmongNets InjectDeviceCopiesAmongNetsWithoutB2D RemapEntry
        copy_func_between_devices""",
    "nets.ir": "IR OpSSA",
}


def __getattr__(name: str) -> Any:
    """Programs look operators up in Caffe2's private set. It is made on request, since that imports them all."""
    if name == "_REGISTERED_OPERATORS":
        return set(workspace.RegisteredOperators())
    return on_demand.exported(__name__, name, _ON_DEMAND)


def RefreshRegisteredOperators(trigger_lazy: bool = True) -> None:
    """Does nothing: an operator can be used as soon as it is registered."""


TriggerLazyImport = RefreshRegisteredOperators


def IsOperator(op_type: str) -> bool:
    return registry.find(op_type) is not None


def IsOperatorWithEngine(op_type: str, engine: str) -> bool:
    """Only the default and DNNLOWP engines exist; an operator that names another runs on the default one."""
    if engine in ("DNNLOWP", "DNNLOWP_ACC16", "DNNLOWP_ROWWISE"):
        return IsOperator(op_type if op_type.startswith("Int8") else f"Int8{op_type}")
    return engine in ("", "DEFAULT") and IsOperator(op_type)


def DeviceOption(
    device_type: int,
    device_id: int = 0,
    random_seed: int | None = None,
    node_name: str | None = None,
    numa_node_id: int | None = None,
    extra_info: Iterable[str] | None = None,
) -> caffe2_pb2.DeviceOption:
    return caffe2_pb2.DeviceOption(
        device_type=device_type,
        device_id=device_id,
        random_seed=random_seed,
        node_name=node_name,
        numa_node_id=numa_node_id,
        extra_info=extra_info,
    )


def device_option_equal(
    opt1: caffe2_pb2.DeviceOption | None,
    opt2: caffe2_pb2.DeviceOption | None,
    ignore_node_name: bool = True,
    ignore_random_seed: bool = True,
) -> bool:
    """Whether both name one device. The CPU is one device, whatever its id."""

    def identity(option: caffe2_pb2.DeviceOption | None) -> object:
        return option and (
            option.device_type,
            option.device_type != caffe2_pb2.CPU and option.device_id,
            ignore_node_name or option.node_name,
            ignore_random_seed or option.random_seed,
        )

    return identity(opt1) == identity(opt2)


def device_equal(src: caffe2_pb2.DeviceOption, dst: caffe2_pb2.DeviceOption) -> bool:
    return (src.device_type, src.device_id) == (dst.device_type, dst.device_id)


def SetEnginePref(*preferences: object) -> None:
    """Does nothing: every operator has one implementation for each device."""


SetGlobalEnginePref = SetPerOpEnginePref = SetOpEnginePref = SetEnginePref


def GetIndexFromGradientList(g_list: Iterable[Any], name: object) -> int | None:
    """The place of the first gradient that is this blob, or that is sparse and has it as a part."""
    return next((at for at, g in enumerate(g_list) if name in (g if isinstance(g, tuple) else [g])), None)


def clone_and_bind_net(
    net: Net,
    name: str,
    prefix: str,
    blob_remap: Mapping[Any, Any] | None = None,
    inputs: Any = None,
    keep_schema: bool = True,
) -> tuple[Net, dict[str, str]]:
    """A clone whose own blobs have a prefix, unless `blob_remap` renames them; and every blob's new name.

    The record `inputs` takes the place of the net's input record, whose columns it must have.
    """
    ssa, versions = get_ssa(net)
    shared = get_undefined_blobs(ssa)
    names = {blob: blob if blob in shared else prefix + blob for blob in versions}
    names.update(as_texts(blob_remap))
    if inputs is not None:
        wanted, given = net.input_record(), dict(zip(inputs.field_names(), inputs.field_blobs()))
        if wanted is None:
            raise AssertionError(f"net {net.Name()!r} has no input record")
        if lacking := [column for column in wanted.field_names() if column not in given]:
            raise AssertionError(f"net {net.Name()!r} needs the columns {lacking}, but the inputs have {list(given)}")
        names.update(
            as_texts({blob: given[column] for column, blob in zip(wanted.field_names(), wanted.field_blobs())})
        )
    clone = net.Clone(name, names, keep_schema=keep_schema)
    if inputs is not None and not keep_schema:
        clone.set_input_record(inputs)
    return clone, names


def get_net_name(netlike: Net | caffe2_pb2.NetDef | str) -> str:
    return workspace.GetNetName(netlike)


def output_to_list(op_output: Any) -> list[BlobReference]:
    """What an operator method returned, as a list."""
    return [op_output] if isinstance(op_output, BlobReference) else list(op_output or ())
