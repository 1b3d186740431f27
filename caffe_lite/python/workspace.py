"""The current workspace, which all threads share, and running things in it.

Nets and operators may be given as objects, as messages or as serialized bytes. Name scopes do not apply here.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.binding import OperatorLocation, spec_of
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import BY_CODE, CODES, FLOAT32, Array
from caffe_lite.ops.schema.int8_tensor import Int8Tensor as Int8Tensor
from caffe_lite.ops.schema.int8_tensor import tensor_in
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import on_demand
from caffe_lite.python.net import Net
from caffe_lite.python.nets.definitions import NetSource, OperatorSource, PlanSource, as_proto, net_name
from caffe_lite.python.references import BlobName, blob_name
from caffe_lite.python.scope import CurrentNameScope
from caffe_lite.python.workspaces import gpus
from caffe_lite.python.workspaces import handles as C
from caffe_lite.python.workspaces.global_init import GlobalInit as GlobalInit
from caffe_lite.python.workspaces.gpus import GetCUDAVersion as GetCUDAVersion
from caffe_lite.python.workspaces.gpus import GetCuDNNVersion as GetCuDNNVersion
from caffe_lite.python.workspaces.gpus import GetDeviceProperties as GetDeviceProperties
from caffe_lite.python.workspaces.gpus import GetGPUMemoryInfo as GetGPUMemoryInfo
from caffe_lite.python.workspaces.gpus import GetGpuPeerAccessPattern as GetGpuPeerAccessPattern
from caffe_lite.python.workspaces.gpus import NumCudaDevices as NumCudaDevices
from caffe_lite.python.workspaces.gpus import NumGpuDevices as NumGpuDevices
from caffe_lite.python.workspaces.gpus import NumHipDevices as NumHipDevices
from caffe_lite.python.workspaces.handles import Workspace as Workspace
from caffe_lite.runtime.net import BoundNet

if TYPE_CHECKING:
    from caffe_lite.runtime import background, predictor

GetNameScope = CurrentNameScope
# Programs ask how Caffe2 was built: with FBGEMM, Save can write bfloat16.
has_fbgemm, is_asan = True, False

_ON_DEMAND = {
    "workspaces.filler": "FillRandomNetworkInputs",
    "workspaces.immediate": """FeedImmediate FetchImmediate ImmediateBlobs IsImmediate RunOperatorImmediate
        StartImmediate StopImmediate""",
}


def __getattr__(name: str) -> Any:
    """What depends on the GPUs is found on first use: starting a driver is slow, and a forked child cannot use it."""
    if name in gpus.FACTS:
        return gpus.FACTS[name]()
    return on_demand.exported(__name__, name, _ON_DEMAND)


def IsNUMAEnabled() -> bool:
    """No blob is bound to a NUMA node."""
    return False


def RegisteredOperators() -> list[str]:
    return list(registry.all_schemas())


# Named workspaces

_current_name = "default"
_workspaces = {_current_name: Workspace.current}


def Workspaces() -> list[str]:
    return sorted(_workspaces)


def CurrentWorkspace() -> str:
    return _current_name


def SwitchWorkspace(name: str, create_if_missing: bool | None = None) -> None:
    global _current_name
    if name not in _workspaces:
        if not create_if_missing:
            raise RuntimeError(f"there is no workspace named {name!r}; pass create_if_missing=True to make it")
        _workspaces[name] = Workspace()
    _current_name, Workspace.current = name, _workspaces[name]


@contextmanager
def WorkspaceGuard(workspace_name: str) -> Iterator[None]:
    """Makes this workspace, which is created if need be, the current one for the length of a `with` block."""
    outer = _current_name
    SwitchWorkspace(workspace_name, True)
    try:
        yield
    finally:
        SwitchWorkspace(outer)


def ResetWorkspace(root_folder: str | os.PathLike[str] | None = None) -> bool:
    """Replaces the current workspace by an empty one. A root folder that is given is created."""
    fresh = Workspace()
    fresh.runtime.root_folder = RootFolder() if root_folder is None else os.fspath(root_folder)
    if root_folder is not None:
        os.makedirs(root_folder, exist_ok=True)
    _workspaces[_current_name] = Workspace.current = fresh
    return True


def RootFolder() -> str:
    return Workspace.current.runtime.root_folder


# Blobs


def Blobs() -> list[str]:
    return Workspace.current.runtime.blob_names()


def HasBlob(name: BlobName) -> bool:
    return Workspace.current.has_blob(name)


def CreateBlob(name: BlobName) -> bool:
    Workspace.current.create_blob(name)
    return True


def ResetBlob(name: BlobName) -> None:
    """Empties a blob, which frees its memory."""
    Workspace.current.runtime.reset_blob(blob_name(name))


def FeedBlob(name: BlobName, arr: object, device_option: caffe2_pb2.DeviceOption | None = None) -> bool:
    """Copies an array, a Tensor, an Int8Tensor or a TensorProto into a blob. A lone string is kept as bytes."""
    return Workspace.current.feed_blob(name, arr, device_option)


def FetchBlob(name: BlobName) -> Any:
    """A copy of a tensor as an array or an Int8Tensor, or whatever else the blob holds."""
    return Workspace.current.fetch_blob(name)


def FetchInt8Blob(name: BlobName) -> Int8Tensor:
    """A copy of an Int8 blob's integers, with its scale and its zero point."""
    found = FetchBlob(name)
    if not isinstance(found, Int8Tensor):
        raise AssertionError(f"blob {blob_name(name)!r} is not an Int8 tensor; use FetchBlob")  # as in Caffe2
    return found


def FetchInt8BlobRealVal(name: BlobName) -> Array:
    """The float32 values that an Int8 blob stands for."""
    data, scale, zero_point = FetchInt8Blob(name)
    return np.asarray((data.astype(np.int64) - zero_point).astype(FLOAT32) * np.float32(scale))


def FetchBlobs(names: Iterable[BlobName]) -> list[Any]:
    return [FetchBlob(name) for name in names]


def SerializeBlob(name: BlobName) -> bytes:
    """The blob as a serialized BlobProto."""
    return C.Blob(Workspace.current, blob_name(name)).serialize(blob_name(name))


def DeserializeBlob(name: BlobName, serialized: bytes) -> None:
    C.Blob(Workspace.current, blob_name(name)).deserialize(serialized)


def GetBlobSizeBytes(name: BlobName) -> int:
    """Of a tensor's items; 0 for any other content."""
    tensor = tensor_in(Workspace.current.runtime.get_blob(blob_name(name)))
    return 0 if tensor is None else int(tensor.nbytes)


def StringifyProto(obj: Any) -> bytes | str:
    """The serialized message, or that of an object's `Proto()`. A string stays as it is."""
    if isinstance(obj, bytes | str):
        return obj
    return bytes((obj.Proto() if hasattr(obj, "Proto") else obj).SerializeToString())


StringifyBlobName = blob_name


class _Blobs(MutableMapping[str, Any]):
    """The current workspace as a dictionary."""

    def __getitem__(self, name: BlobName) -> Any:
        return FetchBlob(name)

    def __setitem__(self, name: BlobName, value: object) -> None:
        FeedBlob(name, value)

    def __delitem__(self, name: BlobName) -> None:
        Workspace.current.remove_blob(name)

    def __contains__(self, name: Any) -> bool:
        return HasBlob(name)

    def get(self, name: BlobName, default: Any = None) -> Any:
        return FetchBlob(name) if HasBlob(name) else default

    def __iter__(self) -> Iterator[str]:
        return iter(Blobs())

    def __len__(self) -> int:
        return len(Blobs())


blobs = _Blobs()


# Running


def RunOperatorOnce(operator: OperatorSource) -> bool:
    Workspace.current.runtime.run_operator(as_proto(operator, caffe2_pb2.OperatorDef))
    return True


def RunOperatorMultiple(operator: OperatorSource, num_runs: int) -> bool:
    Workspace.current.runtime.run_operator(as_proto(operator, caffe2_pb2.OperatorDef), num_runs)
    return True


def RunOperatorsOnce(operators: Iterable[OperatorSource]) -> bool:
    return all(RunOperatorOnce(operator) for operator in operators)


def Nets() -> list[str]:
    return C.nets()


def GetNetName(net: Net | caffe2_pb2.NetDef | str | bytes) -> str:
    return net_name(net)


StringifyNetName = GetNetName


def CreateNet(net: NetSource, overwrite: bool = False, input_blobs: Iterable[BlobName] | None = None) -> bool:
    """Keeps a copy of the net for RunNet. Its inputs must exist, or be among `input_blobs`; they may be fed later."""
    for name in input_blobs or ():
        CreateBlob(name)
    Workspace.current.create_net(net, overwrite)
    return True


def GetNet(name: Net | caffe2_pb2.NetDef | str | bytes) -> BoundNet:
    """A net that CreateNet made, which has `operators` and takes observers."""
    return Workspace.current.get_net(name)


def RunNet(name: Net | caffe2_pb2.NetDef | str | bytes, num_iter: int = 1, allow_fail: bool = False) -> bool:
    """Runs a net that CreateNet made. An operator's error is raised whatever `allow_fail` is, as in Caffe2."""
    Workspace.current.get_net(name).run(num_iter)
    return True


def BenchmarkNet(name: Net | str, warmup_runs: int, main_runs: int, run_individual: bool = False) -> list[float]:
    """Prints a report. Returns the milliseconds of a run, then of each operator (zeros without `run_individual`)."""
    return C.benchmark_net(name, warmup_runs, main_runs, run_individual)


def BenchmarkNetOnce(name: Net | str) -> float:
    """The microseconds of one run."""
    net, started = GetNet(name), time.perf_counter()
    net.run()
    return (time.perf_counter() - started) * 1e6


def RunNetOnce(net: NetSource) -> bool:
    Workspace.current.runtime.run_net_once(as_proto(net, caffe2_pb2.NetDef))
    return True


def RunPlan(plan_or_step: PlanSource) -> bool:
    Workspace.current.run(as_proto(plan_or_step, caffe2_pb2.PlanDef))
    return True


def RunPlanInBackground(plan_or_step: PlanSource) -> background.BackgroundPlan:
    """Starts a copy of the plan on another thread. The result has `is_done()`, `is_succeeded()` and `wait()`."""
    from caffe_lite.runtime import background

    return background.BackgroundPlan(as_proto(plan_or_step, caffe2_pb2.PlanDef), Workspace.current.runtime)


def Predictor(init_net: NetSource, predict_net: NetSource, **options: Any) -> predictor.Predictor:
    """A model with weights of its own; `run` takes a list or a dictionary of inputs, and gives a list of outputs."""
    from caffe_lite.runtime import predictor

    nets = [net if isinstance(net, bytes) else as_proto(net, caffe2_pb2.NetDef) for net in (init_net, predict_net)]
    return predictor.Predictor(*nets, **options)


# Shapes and costs


def InferShapesAndTypes(
    nets: Iterable[NetSource],
    blob_dimensions: Mapping[Any, Sequence[int]] | None = None,
    nets_proto: bool = False,
    blob_types: Mapping[Any, int] | None = None,
) -> tuple[dict[str, list[int]], dict[str, int]]:
    """The shape and the DataType of each blob after the nets, but for those whose shapes depend on unknown data.

    It starts from `blob_dimensions`, or else from the workspace's tensors. A blob that is not in `blob_types` has its
    type in the workspace; failing that it is float, unless an operator that reads it needs integers.
    """
    from caffe_lite.graph.inference import infer_specs

    definitions = [as_proto(net, caffe2_pb2.NetDef) for net in nets]
    workspace = Workspace.current.runtime
    with workspace.lock:
        held = workspace.specs()
        dtypes = {name: spec.dtype for name, spec in held.items()}
        for name, code in (blob_types or {}).items():
            if code not in BY_CODE:
                raise RuntimeError(f"blob {blob_name(name)!r} has the type {code!r}, which is no tensor's DataType")
            dtypes[blob_name(name)] = BY_CODE[code]
        if blob_dimensions is not None:
            shapes = {blob_name(name): [int(size) for size in shape] for name, shape in blob_dimensions.items()}
            given = {name: Spec(shape, dtypes.get(name, FLOAT32), name) for name, shape in shapes.items()}
        else:
            given = {
                name: spec if spec.dtype == dtypes[name] else Spec(spec.shape, dtypes[name], name)
                for name, spec in held.items()
            }
        specs = infer_specs(definitions, given, untyped=given.keys() - dtypes.keys())
    return {name: list(spec.shape) for name, spec in specs.items()}, {name: CODES[s.dtype] for name, s in specs.items()}


def GetOperatorCost(operator: OperatorSource, blobs: Iterable[BlobName]) -> tuple[int, int, int]:
    """The flops, the bytes written and the bytes read, with these blobs of the workspace as its inputs."""
    definition = as_proto(operator, caffe2_pb2.OperatorDef)
    names, workspace = [blob_name(name) for name in blobs], Workspace.current.runtime
    with workspace.lock, OperatorLocation(definition).blamed():
        if len(names) != len(definition.input):
            raise RuntimeError(f"it has {len(definition.input)} inputs, but {len(names)} blobs are given")
        cost = registry.create(definition).cost([spec_of(workspace.get_blob(name), name) for name in names])
    return cost.flops, cost.bytes_written, cost.bytes_read


# Programs also call these under their names in Caffe2's extension module.
vars(C).update(
    Predictor=Predictor,
    benchmark_net_once=BenchmarkNetOnce,
    blobs=Blobs,
    create_blob=CreateBlob,
    create_net=CreateNet,
    current_workspace=CurrentWorkspace,
    deserialize_blob=DeserializeBlob,
    feed_blob=FeedBlob,
    fetch_blob=FetchBlob,
    get_blob_size_bytes=GetBlobSizeBytes,
    get_cuda_version=GetCUDAVersion,
    get_cudnn_version=GetCuDNNVersion,
    get_device_properties=GetDeviceProperties,
    get_operator_cost=GetOperatorCost,
    global_init=GlobalInit,
    has_blob=HasBlob,
    num_cuda_devices=NumCudaDevices,
    registered_operators=RegisteredOperators,
    reset_blob=ResetBlob,
    reset_workspace=ResetWorkspace,
    root_folder=RootFolder,
    run_net=RunNet,
    run_net_once=RunNetOnce,
    run_operator_multiple=RunOperatorMultiple,
    run_operator_once=RunOperatorOnce,
    run_plan=RunPlan,
    serialize_blob=SerializeBlob,
    switch_workspace=SwitchWorkspace,
    workspaces=Workspaces,
)
