"""Workspace: named blobs and the nets that run on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.cpu import CountedArrays
from caffe_lite._ext.executor import Program, Step
from caffe_lite._ext.locking import BlobLock
from caffe_lite._ext.tensor import Tensor
from caffe_lite.gpu.faults import checked_at_end
from caffe_lite.ops import BlobOperator, Operator, Spec
from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.execution.devices import borrow_from_gpu, device_for, device_of, on_net_device
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import FLOAT32, Array
from caffe_lite.ops.schema.int8_tensor import Int8Tensor, Int8TensorCPU, tensor_in
from caffe_lite.ops.schema.operator import TensorFunction
from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.aliases import AliasCheck
from caffe_lite.runtime.net import BoundNet, make_step, needs_net
from caffe_lite.runtime.repeats import Repeats


class NoValueError(RuntimeError):
    """A blob exists, but is empty."""


def array_of(tensor: Tensor) -> Array:
    """A copy that belongs to the caller."""
    if tensor.device == "cpu":
        return tensor.copy_as_array()
    with CountedArrays():
        array = np.empty(tensor.shape, FLOAT32 if tensor.dtype is None else tensor.dtype)
    Tensor.from_numpy(array).copy_from(tensor)
    return array


def _fed(blob: Blob | None, value: Any, device_option: caffe2_pb2.DeviceOption | None) -> object:
    """The content for a value: the blob's own tensor, filled, where that can serve."""
    if isinstance(value, str | bytes):
        return value.encode() if isinstance(value, str) else bytes(value)
    if isinstance(value, Int8Tensor):
        return Int8TensorCPU.of(value)
    value = value if type(value) is np.ndarray else borrow_from_gpu(value)
    device = device_for(value, device_of(device_option)) if device_option else "cpu"
    tensor = blob.get() if blob and blob.is_tensor(device) else Tensor(device=device)
    tensor.copy_from(value)
    return tensor


class Workspace:
    """A child sees its parent's blobs, or only those that `forwarded` maps from its own names to the parent's.

    Threads may share a workspace. A run, a feed or a fetch locks the blobs that it uses.
    """

    def __init__(self, parent: Workspace | None = None, forwarded: Mapping[str, str] | None = None) -> None:
        self._family: object = parent._family if parent else object()
        self.nets: dict[str, BoundNet] = {}
        self.root_folder: str = parent.root_folder if parent else "."  # where operators write their logs
        self.confined: bool = bool(parent and parent.confined)  # whether operators that reach outside are refused
        self._parent = parent if forwarded is None else None
        self._blobs: dict[str, Blob] = {}
        self._repeats, self._keeps_steps = Repeats(), self._parent is None  # a parent's blobs go without notice
        for name, outer in (forwarded or {}).items():
            if parent is None or (blob := parent.find_blob(outer)) is None:
                raise RuntimeError(f"blob {outer!r} does not exist in the parent workspace")
            self._blobs[name] = blob

    @property
    def lock(self) -> BlobLock:
        """A new lock on all the blobs of this workspace, its parents and their children."""
        return BlobLock(self._family, everything=True)

    def lock_on(self, reads: Sequence[Blob] = (), writes: Sequence[Blob] = (), steps: Sequence[Step] = ()) -> BlobLock:
        return BlobLock(self._family, reads, writes, steps)

    def child(self, forwarded: Mapping[str, str] | None = None) -> Workspace:
        return Workspace(self, forwarded)

    def blob_names(self, *, shared: bool = True) -> list[str]:
        return sorted({*self._blobs, *(self._parent.blob_names() if self._parent and shared else ())})

    def find_blob(self, name: str) -> Blob | None:
        blob = self._blobs.get(name)
        return self._parent.find_blob(name) if blob is None and self._parent else blob

    def get_blob(self, name: str) -> Blob:
        if (blob := self.find_blob(name)) is None:
            raise RuntimeError(f"blob {name!r} does not exist in the workspace")
        return blob

    def create_blob(self, name: str) -> Blob:
        """The blob of this name, which is made if neither this workspace nor a parent has it."""
        return self._blobs.get(name) or self.find_blob(name) or self.create_local_blob(name)

    def create_local_blob(self, name: str) -> Blob:
        """This workspace's own blob of this name, which hides a parent's."""
        return self._blobs.setdefault(name, Blob())

    def share_blob(self, name: str, blob: Blob) -> None:
        """Makes another workspace's blob this one's too, under this name."""
        self._blobs[name], self._repeats = blob, Repeats()

    def remove_blob(self, name: str) -> bool:
        removed, self._repeats = self._blobs.pop(name, None), Repeats()
        return removed is not None

    def reset_blob(self, name: str) -> None:
        """Empties a blob, and lets go of the kept steps, which may hold on to its memory."""
        blob = self.get_blob(name)
        with BlobLock(self._family, (), (blob,)):
            blob.reset()
        self._repeats = Repeats()

    def feed(self, name: str, value: Any, device_option: caffe2_pb2.DeviceOption | None = None) -> None:
        """Copies an array or a tensor into a blob. A lone string is stored as bytes, not as a tensor."""
        try:
            if (blob := self.find_blob(name)) is None:  # a failed feed makes no blob
                content = _fed(None, value, device_option)
                blob = self.create_blob(name)
                with BlobLock(self._family, (), (blob,)):
                    blob.reset(content)
            else:
                with BlobLock(self._family, (), (blob,)):
                    blob.reset(_fed(blob, value, device_option))
        except (TypeError, ValueError, RuntimeError) as error:
            raise RuntimeError(f"cannot feed blob {name!r}: {error}") from None

    def fetch(self, name: str) -> Any:
        """A copy of a tensor as an array or an Int8Tensor, or whatever else the blob holds."""
        blob = self._blobs.get(name) or self.get_blob(name)
        with BlobLock(self._family, (blob,)):
            if (array := blob.copy_as_array()) is not None:
                return array
            if blob.empty:
                raise NoValueError(f"blob {name!r} has no value: it was never fed or computed")
            if blob.is_type(Int8TensorCPU):
                return blob.get().fetched()
            return array_of(blob.get()) if blob.is_tensor() else blob.get()

    def specs(self) -> dict[str, Spec]:
        """A Spec, with the values, for each tensor that has data. Hold the lock for as long as they are used."""
        blobs = {name: self.get_blob(name) for name in self.blob_names()}
        tensors = {name: tensor for name, blob in blobs.items() if (tensor := tensor_in(blob)) is not None}
        return {name: Spec.of(tensor, name) for name, tensor in tensors.items() if tensor.storage or not tensor.size}

    def make_net(self, definition: caffe2_pb2.NetDef) -> BoundNet:
        """A net on this workspace's blobs, from a definition that the caller will not change."""
        return BoundNet(definition, self)

    def compile(
        self, operators: Sequence[Operator], constants: Mapping[str, Tensor], outputs: Sequence[str]
    ) -> TensorFunction:
        from caffe_lite.runtime.compiled_function import CompiledFunction

        return CompiledFunction(operators, constants, outputs, self)

    def create_net(self, definition: caffe2_pb2.NetDef, *, overwrite: bool = False) -> BoundNet:
        """Makes a net from a copy of the definition, and keeps it under its name."""
        if not definition.HasField("name"):
            raise RuntimeError("the net has no name")
        own = caffe2_pb2.NetDef()
        own.CopyFrom(definition)
        if overwrite:
            net = self.nets[own.name] = self._checked_net(own)
        elif own.name in self.nets or (net := self._checked_net(own)) is not self.nets.setdefault(own.name, net):
            raise RuntimeError(f"the workspace already has a net named {own.name!r}; pass overwrite=True")
        return net

    def run_net_once(self, definition: caffe2_pb2.NetDef) -> None:
        repeats, key = self._repeats, None
        if definition.name in repeats:
            serialized = definition.SerializeToString()
            if repeats.run(key := b"net" + serialized):
                return
            definition = caffe2_pb2.NetDef.FromString(serialized)
        net = self._checked_net(definition)
        with checked_at_end():
            net.run()
        if key:
            if not net.alias_check:
                repeats.keep(key, net.steps, self)
        elif self._keeps_steps:
            repeats.note(definition.name, net.steps)

    def run_operator(self, definition: caffe2_pb2.OperatorDef, times: int = 1) -> None:
        repeats, key = self._repeats, definition.SerializeToString()
        is_known = key in repeats
        if is_known and times == 1 and repeats.run(key):
            return
        outlives_call = is_known or issubclass(registry.find(definition.type) or BlobOperator, BlobOperator)
        own = caffe2_pb2.OperatorDef.FromString(key) if outlives_call else definition
        place = OperatorLocation(own)
        try:
            step = make_step(on_net_device(own, None), place, self)
        except Exception as error:
            raise place.failure(error) from error.__cause__
        steps = (step,)
        if times != 1 or needs_net(step):
            with checked_at_end():
                BoundNet(caffe2_pb2.NetDef(op=[own]), self, lone=step).run(times)
        else:
            with BlobLock(self._family, (), (), steps):
                Program(steps).run()
        if is_known:
            repeats.keep(key, steps, self)
        elif self._keeps_steps:
            repeats.note(key, steps)

    def _checked_net(self, definition: caffe2_pb2.NetDef) -> BoundNet:
        net = self.make_net(definition)
        for name in definition.external_output:
            if self.find_blob(name) is None and name not in definition.external_input:
                raise RuntimeError(f"no operator of net {definition.name!r} writes its external output {name!r}")
        if any(operator.is_gradient_op for operator in definition.op):
            net.alias_check = AliasCheck(definition, self)
        return net
