"""Workspaces, blobs and databases as objects, which Caffe2 has under `workspace.C`."""

from __future__ import annotations

from typing import Any, ClassVar

from caffe_lite._ext.messages import small_message, small_tensor
from caffe_lite.ops.execution.devices import device_of
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.db import Cursor as Cursor
from caffe_lite.proto.db import Mode as Mode
from caffe_lite.proto.db import Transaction as Transaction
from caffe_lite.proto.db import create_db as create_db
from caffe_lite.proto.db import registered_dbs as registered_dbs
from caffe_lite.python import scope
from caffe_lite.python.nets.definitions import NetSource as NetSource
from caffe_lite.python.nets.definitions import PlanMaker, PlanSource, net_name
from caffe_lite.python.nets.definitions import as_proto as as_proto
from caffe_lite.python.references import BlobName, blob_name
from caffe_lite.python.workspaces import gpus
from caffe_lite.python.workspaces.op_schema import OpSchema as OpSchema
from caffe_lite.python.workspaces.tensor_handle import TensorCPU as TensorCPU
from caffe_lite.runtime import workspace as runtime
from caffe_lite.runtime.net import BoundNet
from caffe_lite.runtime.workspace import NoValueError

has_mkldnn = use_mkldnn = False  # programs ask before they choose the IDEEP device


def __getattr__(name: str) -> Any:
    """As in `workspace`, the facts about GPUs are found on first use."""
    if name in gpus.FACTS:
        return gpus.FACTS[name]()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _serialization() -> Any:
    """Imported on first use."""
    from caffe_lite.ops.stored import serialization

    return serialization


class Blob:
    """The blob of one name in one workspace."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self._workspace, self._name = workspace, name

    def feed(self, arg: object, device_option: caffe2_pb2.DeviceOption | None = None) -> bool:
        return self._workspace.feed_blob(self._name, arg, device_option)

    def fetch(self) -> Any:
        return self._workspace.fetch_blob(self._name)

    def is_tensor(self) -> bool:
        return self._workspace.runtime.get_blob(self._name).is_tensor()

    def tensor(self) -> TensorCPU:
        """Its tensor, in place. Use it only while no other thread runs a net on this blob."""
        return TensorCPU(self._workspace.runtime.get_blob(self._name))

    as_tensor = tensor

    def serialize(self, name: str) -> bytes:
        """A BlobProto with this name."""
        blob = self._workspace.runtime.get_blob(self._name)
        with self._workspace.runtime.lock_on((blob,)):
            content = None if blob.empty else blob.get()
            return small_message(name, content) or _serialization().serialize(name, content)

    def deserialize(self, serialized: bytes) -> None:
        """Takes the content of a BlobProto, on the device that it names."""
        scope = self._workspace.runtime
        if (content := small_tensor(serialized)) is None:
            restorer = _serialization().Restorer(scope.find_blob)
            restorer.add(self._name, memoryview(serialized), "the serialized bytes", len(serialized))
            content = restorer.contents(device_of)[self._name]
        blob = scope.create_blob(self._name)
        with scope.lock_on((), (blob,)):
            blob.reset(content)


class Workspace:
    """Workspace(), or Workspace(parent): a child, which reads and writes its parent's blobs and keeps new ones."""

    current: ClassVar[Workspace]  # the one that the functions of `workspace` act on

    def __init__(self, parent: Workspace | None = None) -> None:
        self.runtime: runtime.Workspace = runtime.Workspace(parent.runtime if parent else None)

    @classmethod
    def around(cls, inner: runtime.Workspace) -> Workspace:
        """A handle on a workspace that exists."""
        handle = cls()
        handle.runtime = inner
        return handle

    @property
    def blobs(self) -> dict[str, Blob]:
        return {name: Blob(self, name) for name in self.runtime.blob_names()}

    @property
    def nets(self) -> dict[str, BoundNet]:
        return dict(self.runtime.nets)

    def has_blob(self, name: BlobName) -> bool:
        return self.runtime.find_blob(blob_name(name)) is not None

    def create_blob(self, name: BlobName) -> Blob:
        self.runtime.create_blob(blob_name(name))
        return Blob(self, blob_name(name))

    def remove_blob(self, blob: BlobName) -> None:
        self.runtime.remove_blob(blob_name(blob))

    def feed_blob(self, name: BlobName, arr: object, device_option: caffe2_pb2.DeviceOption | None = None) -> bool:
        if isinstance(arr, caffe2_pb2.TensorProto):
            from caffe_lite.python.workspaces.tensor_protos import Caffe2TensorToNumpyArray

            arr = Caffe2TensorToNumpyArray(arr)
        self.runtime.feed(blob_name(name), arr, device_option or scope.CurrentDeviceScope())
        return True

    def fetch_blob(self, name: BlobName) -> Any:
        name = blob_name(name)
        try:
            return self.runtime.fetch(name)
        except NoValueError:  # programs fetch every blob in a loop, so this is no error in Caffe2
            return f"{name} has no value: it was never fed or computed".encode()

    def create_net(self, net: NetSource, overwrite: bool = False) -> BoundNet:
        return self.runtime.create_net(as_proto(net, caffe2_pb2.NetDef), overwrite=overwrite)

    def get_net(self, name: NetSource | str) -> BoundNet:
        key = name if type(name) is str else net_name(name)
        net = self.runtime.nets.get(key)
        if net is None:
            known = sorted(self.runtime.nets)
            raise RuntimeError(f"the workspace has no net named {key[:80]!r}, only {known}; CreateNet makes one")
        return net

    def run(self, obj: NetSource | PlanSource | caffe2_pb2.OperatorDef) -> None:
        """Runs an operator, a net, a step or a plan once."""
        if isinstance(obj, caffe2_pb2.OperatorDef):
            self.runtime.run_operator(obj)
        elif isinstance(obj, PlanMaker | caffe2_pb2.PlanDef):
            from caffe_lite.runtime.plans import run_plan

            run_plan(as_proto(obj, caffe2_pb2.PlanDef), self.runtime)
        else:
            self.runtime.run_net_once(as_proto(obj, caffe2_pb2.NetDef))


Workspace.current = Workspace()


def nets() -> list[str]:
    """The names of the current workspace's nets."""
    return sorted(Workspace.current.runtime.nets)


def delete_net(name: str) -> None:
    """Frees a net of the current workspace, if there is one of this name."""
    Workspace.current.runtime.nets.pop(name, None)


def benchmark_net(name: NetSource | str, warmup_runs: int, main_runs: int, run_individual: bool) -> list[float]:
    from caffe_lite.runtime.observers.benchmark import benchmark

    return benchmark(Workspace.current.get_net(name), warmup_runs, main_runs, each_operator=run_individual)
