"""Replicas: the copies of a model that train as one, on the devices of this process and on the other ranks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.operator import BlobOperator
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_operators
from caffe_lite.python import scope
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobReference

WORLD = BlobReference("mpi_world")
_CPU = caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CPU)
_TO_CPU = ("CopyGPUToCPU", "EnsureCPUOutput")


class Replica(NamedTuple):
    prefix: str  # of its blobs' names
    device: caffe2_pb2.DeviceOption

    @contextmanager
    def entered(self) -> Iterator[None]:
        with scope.DeviceScope(self.device), scope.NameScope(self.prefix.removesuffix("/")):
            yield


class Placed(NamedTuple):
    blob: BlobReference
    device: caffe2_pb2.DeviceOption


Group = Sequence[Placed]  # one blob of each replica in this process. The first is the one that the ranks exchange


class Replicas:
    """`world` is the blob for the exchanges between `ranks` ranks, which the model's init net makes."""

    def __init__(
        self,
        model: ModelHelper,
        local: Sequence[Replica],
        ranks: int = 1,
        world: BlobReference | None = None,
        use_nccl: bool = False,
    ) -> None:
        self.model, self.local, self.ranks, self.world, self.use_nccl = model, local, ranks, world, use_nccl

    def any_world(self) -> BlobReference:
        """For the operators that combine several devices' tensors, and that take a world even without other ranks."""
        if self.world is not None:
            return self.world
        alone, init_net = BlobReference("world_of_one"), self.model.param_init_net
        if not init_net.BlobIsDefined(alone):
            init_net.CreateCommonWorld([], alone, size=1)
        return alone

    def owner(self, blob: object) -> Replica | None:
        return next((replica for replica in self.local if str(blob).startswith(replica.prefix)), None)

    def first_copy(self, blob: object) -> BlobReference:
        """The first replica's version of a blob. One that belongs to no replica is its own."""
        owner = self.owner(blob)
        return BlobReference(blob if owner is None else self.local[0].prefix + str(blob).removeprefix(owner.prefix))

    def copies(self, blob: object) -> list[BlobReference]:
        """All the replicas' versions. Of a blob that the model knows, that is only those that it knows."""
        first, nets = self.first_copy(blob), (self.model.param_init_net, self.model.net)
        if self.owner(first) is None:
            return [first]
        name = str(first).removeprefix(self.local[0].prefix)
        every = [BlobReference(replica.prefix + name) for replica in self.local]
        known = [copy for copy in every if any(net.BlobIsDefined(copy) for net in nets)]
        return known if first in known else every

    def placed(self, groups: Iterable[Sequence[BlobReference]]) -> list[Group]:
        """A blob is where the first operator to write it runs, or else on its replica's device."""
        writers: dict[str, caffe2_pb2.DeviceOption] = {}
        for net in (self.model.InitProto(), self.model.Proto()):
            for operator in net.op:
                device = operator.device_option if operator.HasField("device_option") else net.device_option
                for name in operator.output:
                    writers.setdefault(name, _CPU if operator.type in _TO_CPU else device)

        def place(blob: BlobReference) -> Placed:
            owner, device = self.owner(blob), caffe2_pb2.DeviceOption()
            device.CopyFrom(writers.get(str(blob), owner.device if owner else _CPU))
            device.ClearField("random_seed")
            return Placed(blob, device)

        return [list(map(place, group)) for group in groups]

    def groups(self, blobs: Iterable[object]) -> list[Group]:
        """The copies of each of these blobs, once."""
        return self.placed(map(self.copies, dict.fromkeys(map(self.first_copy, blobs))))

    def add_local_sum(self, net: Net, group: Group) -> None:
        """Into the first blob."""
        blobs = [blob for blob, _ in group]
        if len(group) > 1:
            (net.NCCLReduce if self.use_nccl else net.Sum)(blobs, blobs[0], device_option=group[0].device)

    def add_local_copies(self, net: Net, group: Group) -> None:
        """From the first blob."""
        for blob, device in group[1:]:
            net.Copy(group[0].blob, blob, device_option=device)

    def add_broadcasts(self, net: Net, groups: Iterable[Group]) -> None:
        """Every replica gets the values of the first one of rank 0."""
        for group in groups:
            if self.world is not None:
                net.MPIBroadcast([self.world, group[0].blob], group[0].blob)
            self.add_local_copies(net, group)


def with_copies(model: ModelHelper, params: Iterable[BlobReference]) -> list[BlobReference]:
    """The parameters, each followed by its copies in other precisions."""
    found = []
    for param in params:
        info = model.get_param_info(param)
        found += [param, *((info and info.blob_copy) or {}).values()]
    return list(dict.fromkeys(map(BlobReference, found)))


def initial_tensors(model: ModelHelper) -> list[BlobReference]:
    """What the init net makes, but for readers, mutexes and the like."""
    params, found = set(model.GetAllParams("")), []
    for operator in model.InitProto().op:
        plain = operator.type == "Load" or not issubclass(registry.find(operator.type) or object, BlobOperator)
        found += [blob for blob in map(BlobReference, operator.output) if plain or blob in params]
    return list(dict.fromkeys(found))


def blobs_of(operator: caffe2_pb2.OperatorDef) -> tuple[list[str], list[str]]:
    """The names that it or its nets read, and those that they write."""
    every = list(nested_operators([operator]))
    return [name for each in every for name in each.input], [name for each in every for name in each.output]


def replace_operators(net: Net, operators: Iterable[caffe2_pb2.OperatorDef]) -> None:
    kept = caffe2_pb2.NetDef(op=operators)  # a copy, since they may be the net's own
    net.Proto().ClearField("op")
    net.extend_ops(kept.op)


def keep_parameters(model: ModelHelper, kept: Iterable[BlobReference]) -> None:
    """The model forgets its other parameters."""
    wanted = set(kept)
    for params in (model.params, model._computed_params, model.weights, model.biases):
        params[:] = [param for param in params if param in wanted]
    model.param_to_grad = {param: gradient for param, gradient in model.param_to_grad.items() if param in wanted}
