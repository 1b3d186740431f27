"""Where a net's blobs are, and the copies that a net on several devices needs. `core` exports the public names."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.caffe2_pb2 import DeviceOption, OperatorDef
from caffe_lite.proto.nets import nets_in
from caffe_lite.python.net import Net
from caffe_lite.python.nets import cloning
from caffe_lite.python.references import BlobReference
from caffe_lite.python.workspaces.gpus import IsGPUDeviceType

Devices = dict[str, DeviceOption]
Place = tuple[int, int]  # a kind of GPU and its number, or else _HOST

_HOST: Place = (caffe2_pb2.CPU, 0)
# The input, or the output, that is on the CPU wherever the operator is.
_HOST_INPUT = {
    **dict.fromkeys(["CopyCPUToGPU", "CopyFromCPUInput", "LearningRate"], 0),
    **dict.fromkeys(["Split", "SplitByLengths", "WeightScale"], 1),
    **{"Adam": 5, "DecayAdagrad": 5, "SparseAdam": 6, "RowWiseSparseAdam": 6, "SmartDecaySparseAdam": 7},
}
_HOST_OUTPUT = {"CopyGPUToCPU": 0, "EnsureCPUOutput": 0, "Concat": 1}


def _place(device: DeviceOption) -> Place:
    return (device.device_type, device.device_id) if IsGPUDeviceType(device.device_type) else _HOST


def InferOpDeviceAsBlobDevices(op: OperatorDef) -> tuple[list[DeviceOption], list[DeviceOption]]:
    """The operator's own device, for each input and for each output."""
    return [op.device_option] * len(op.input), [op.device_option] * len(op.output)


def InferOpBlobDevices(op: OperatorDef) -> tuple[list[DeviceOption], list[DeviceOption]]:
    """The device on which the operator expects each input, and that of each output."""
    inputs, outputs = InferOpDeviceAsBlobDevices(op)
    for devices, on_host in ((inputs, _HOST_INPUT), (outputs, _HOST_OUTPUT)):
        if IsGPUDeviceType(op.device_option.device_type) and on_host.get(op.type, len(devices)) < len(devices):
            devices[on_host[op.type]] = DeviceOption()
    return inputs, outputs


def InferOpBlobDevicesAsDict(op: OperatorDef) -> tuple[Devices, Devices]:
    inputs, outputs = InferOpBlobDevices(op)
    return dict(zip(op.input, inputs)), dict(zip(op.output, outputs))


def InferBlobDevices(net: Net) -> Devices:
    """For each blob that the net writes, the device of the last operator to do so."""
    return {name: op.device_option for op in net.Proto().op for name in op.output}


def copy_func_between_devices(src: DeviceOption, dst: DeviceOption) -> Callable[..., Any] | None:
    """`function(net, source, target)`, which adds the copy to a net; None if the devices are one."""
    if _place(src) == _place(dst):
        return None
    if _place(dst) == _HOST:
        kind, device = "CopyGPUToCPU", src
    else:
        kind, device = "CopyCPUToGPU" if _place(src) == _HOST else "Copy", dst
    return lambda net, *args, **kwargs: getattr(net, kind)(*args, **{"device_option": device, **kwargs})


@dataclass
class RemapEntry:
    """A key of `blob_remap`: a blob, and the device of a copy of it."""

    blob: str
    device: DeviceOption

    def __hash__(self) -> int:
        return hash((self.blob, _place(self.device)))


class _Mirrors:
    """Writes a net. A blob keeps its name on its own device, and has a copy under another on each that needs it."""

    def __init__(self, net: Net, devices: Devices, taken: Iterable[str]) -> None:
        self.net, self.devices, self.taken = net, devices, {*taken, *devices}
        self.default = net.Proto().device_option
        self.copies: dict[tuple[str, Place], str] = {}
        self.current: dict[str, list[str]] = {}  # a blob's names that hold its latest value; by default its own

    def name_on(self, blob: str, device: DeviceOption) -> str:
        place = _place(device)
        if place == _place(self.devices.setdefault(blob, device)):
            return blob
        if (blob, place) not in self.copies:
            name = f"{blob}_cpu" if place == _HOST else f"{blob}_gpu_{device.device_id}"
            while name in self.taken:
                name += "_"
            self.taken.add(name)
            self.copies[blob, place], self.devices[name] = name, device
        return self.copies[blob, place]

    def read(self, blob: str, device: DeviceOption) -> str:
        name, current = self.name_on(blob, device), self.current.setdefault(blob, [blob])
        if name not in current:
            copy = copy_func_between_devices(self.devices[current[0]], device)
            assert copy is not None
            copy(self.net, BlobReference(current[0]), BlobReference(name))
            current.append(name)
        return name

    def write(self, blob: str, device: DeviceOption) -> str:
        self.current[blob] = [self.name_on(blob, device)]
        return self.current[blob][0]

    def add(self, op: OperatorDef, infer: Callable[[OperatorDef], tuple[list[DeviceOption], ...]]) -> None:
        """Appends the operator under its blobs' names on its device, after the copies that it needs."""
        placed = OperatorDef(type=op.type, input=op.input, output=op.output, device_option=self.default)
        placed.device_option.MergeFrom(op.device_option)
        input_devices, output_devices = infer(placed)
        for name in op.input:
            self.devices.setdefault(name, self.default)
        inputs = list(map(self.read, op.input, input_devices))
        if any(nets_in([op])):  # a branch may leave an output as it is
            for name, device in zip(op.output, output_devices):
                if name in self.devices:
                    self.read(name, device)
        outputs = list(map(self.write, op.output, output_devices))
        copy = deepcopy(op)
        if (inputs, outputs) != (list(op.input), list(op.output)):
            cloning.rename_in_operator(copy, dict(zip([*op.input, *op.output], inputs + outputs)))
            copy.input[:], copy.output[:] = inputs, outputs
        self.net.extend_ops([copy])


def InjectCrossDeviceCopies(
    net: Net,
    blob_to_device: Devices | None = None,
    blob_remap: dict[RemapEntry, str] | None = None,
    placeHolderOps: Collection[str] | None = None,
) -> tuple[Net, Devices]:
    """A copy of the net in which each operator finds its inputs on its device, and every blob's device.

    An input that `blob_to_device` lacks is on the net's device. `blob_remap` names the copies that earlier nets made,
    and gets this one's. A blob that is written on another device than its own is copied back at the end.
    """
    source, result = net.Proto(), net.Clone(f"{net.Name()}_cross_device", op_id_mask=[])
    devices = {} if blob_to_device is None else blob_to_device
    remap = {} if blob_remap is None else blob_remap
    mirrors = _Mirrors(result, devices, net.UsedBlobNames())
    written = {name for op in source.op for name in op.output}
    for entry, name in remap.items():
        mirrors.copies[entry.blob, _place(entry.device)] = name
        devices.setdefault(name, entry.device)
        # The copy of a blob that this net writes would be out of date from its second run on.
        if net.UsesBlob(entry.blob) and entry.blob not in written:
            mirrors.current.setdefault(entry.blob, [entry.blob]).append(name)
            result.AddExternalInput(name)
    for op in source.op:
        mirrors.add(op, InferOpDeviceAsBlobDevices if op.type in (placeHolderOps or ()) else InferOpBlobDevices)
    for blob in list(mirrors.current):
        mirrors.read(blob, devices.setdefault(blob, mirrors.default))
    for (blob, _), name in mirrors.copies.items():
        if name in mirrors.current.get(blob, ()):
            remap[RemapEntry(blob, devices[name])] = name
        elif blob in written:
            remap.pop(RemapEntry(blob, devices[name]), None)
    return result, devices


def InjectDeviceCopiesAmongNets(
    nets: Sequence[Net], blob_to_device_init: Devices | None = None
) -> tuple[list[Net], Devices]:
    """InjectCrossDeviceCopies for nets in the order in which they first run. Each makes the copies that it reads."""
    devices = blob_to_device_init or {}
    return [InjectCrossDeviceCopies(net, devices)[0] for net in nets], devices


def InjectDeviceCopiesAmongNetsWithoutB2D(nets: Sequence[Net], blob_to_device_init: Devices | None = None) -> list[Net]:
    return InjectDeviceCopiesAmongNets(nets, blob_to_device_init)[0]
