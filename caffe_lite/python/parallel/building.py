"""Builds a model once for each device, and keeps what `data_parallel_model` needs to know of it afterwards."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core, scope, workspace
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.nets import cloning
from caffe_lite.python.parallel.bmuf import BlockUpdate
from caffe_lite.python.parallel.replicas import (
    WORLD,
    Replica,
    Replicas,
    initial_tensors,
    keep_parameters,
    replace_operators,
    with_copies,
)
from caffe_lite.python.references import BlobReference

Builder = Callable[[Any], Any]


def prefix_for(device_type: int) -> str:
    return "gpu" if core.IsGPUDeviceType(device_type) else "ideep" if device_type == caffe2_pb2.IDEEP else "cpu"


class ParallelModel(Replicas):
    """The replicas of a model on the devices with these numbers. Making it adds Caffe2's attributes to the model."""

    def __init__(
        self,
        model: Any,
        device_type: int,
        devices: Iterable[int],
        rendezvous: Mapping[str, Any] | None,
        use_nccl: bool,
        barrier_seconds: float,
    ) -> None:
        outer = scope.CurrentDeviceScope()
        if outer is not None and outer.device_type != caffe2_pb2.CPU:
            raise AssertionError("a model cannot be parallelized inside a GPU's device scope")
        if not isinstance(model, ModelHelper):
            raise AssertionError(f"only a ModelHelper can be parallelized, not {type(model).__name__}")
        if hasattr(model, "_parallel"):
            raise RuntimeError(f"model {model.name!r} is parallelized already")
        numbers, kind = [int(device) for device in devices], prefix_for(device_type)
        if not numbers or len(set(numbers)) < len(numbers):
            raise ValueError(f"the {kind} devices must be at least one, and all different, but they are {numbers}")
        local = [
            Replica(scope.CurrentNameScope() + f"{kind}_{number}/", core.DeviceOption(device_type, number))
            for number in numbers
        ]
        ranks = rendezvous["num_shards"] if rendezvous else 1
        super().__init__(model, local, ranks, WORLD if ranks > 1 else None, use_nccl)
        if rendezvous and ranks > 1:
            self._add_world(rendezvous["shard_id"])

        self.device_type = device_type
        self.losses: dict[int, Any] = {}
        self.barrier_net = self.barrier(barrier_seconds)
        self.block_update: BlockUpdate | None = None
        vars(model).update(_parallel=self, _devices=numbers, _device_type=device_type, _device_prefix=kind)
        vars(model).update(_rendezvous=rendezvous, _losses_by_gpu=self.losses, _optimizer=None)

    def _add_world(self, rank: int) -> None:
        from caffe_lite.python.parallel.ranks import join, launched, share_cores

        if launched:
            share_cores(join().size_on_machine)
        self.model.param_init_net.CreateCommonWorld([], WORLD, size=self.ranks, rank=rank)

    def barrier(self, seconds: float) -> core.Net:
        net = core.Net(f"{self.model.name}_barrier")
        if self.world is not None:
            net.Barrier(self.world, [], timeout_ms=seconds * 1000)
        return net

    def build_forward(self, input_builder: Builder, forward_builder: Callable[[Any, float], Any]) -> None:
        model = self.model
        for replica in self.local:
            with replica.entered():
                input_builder(model)
                self.losses[replica.device.device_id] = forward_builder(model, 1 / (len(self.local) * self.ranks))
        model.Validate()
        vars(model)["_device_grouped_blobs"] = {
            str(param).removeprefix(self.local[0].prefix): dict(zip(self.losses, self.copies(param)))
            for param in model.GetAllParams(self.local[0].prefix)
        }

    def build_backward(self) -> None:
        for losses in self.losses.values():
            if not (isinstance(losses, list) and all(isinstance(loss, BlobReference) for loss in losses)):
                raise AssertionError(f"forward_pass_builder_fun must return a list of its loss blobs, not {losses!r}")
        self.model.AddGradientOperators([loss for losses in self.losses.values() for loss in losses])

    def build_updates(self, builder: Builder) -> None:
        """Each call sees its own device's gradients, so that an optimizer updates each parameter once.

        The first also sees those of the parameters that belong to no device.
        """
        model, every = self.model, self.model.param_to_grad
        try:
            for replica in self.local:
                own = [param for param in every if (self.owner(param) or self.local[0]) is replica]
                model.param_to_grad = {param: every[param] for param in own}
                with replica.entered():
                    builder(model)
                every.update(model.param_to_grad)
        finally:
            model.param_to_grad = every

    def share_parameters(self, params: Iterable[BlobReference]) -> None:
        """The other replicas use the first one's copies of these, and have none of their own."""
        model, nets = self.model, (self.model.param_init_net, self.model.net)
        blobs = with_copies(model, params)
        renamed = {str(blob): str(self.first_copy(blob)) for blob in blobs if self.first_copy(blob) != blob}
        kept = [operator for operator in model.InitProto().op if renamed.keys().isdisjoint(operator.output)]
        replace_operators(model.param_init_net, kept)
        for net in nets:
            proto = net.Proto()
            cloning.rename_blobs(proto, renamed)
            proto.external_input[:] = list(dict.fromkeys(proto.external_input))
            replace_operators(net, proto.op)
        keep_parameters(model, [param for param in model.GetAllParams("") if param not in renamed])

    def parameters_without_copies(self) -> list[BlobReference]:
        """Those that only the first replica has in the workspace, as after training with `shared_model`."""
        absent = [param for param in self.model.params if not workspace.HasBlob(param)]
        return [param for param in absent if workspace.HasBlob(self.first_copy(param))]

    def state(self) -> list[BlobReference]:
        """The tensors of the training state, with only the first replica's where each has its own."""
        tensors = {*self.model.GetAllParams(""), *initial_tensors(self.model)}
        return [blob for blob in self.model.GetTrainingState() if blob in tensors and self.first_copy(blob) == blob]

    def add_initial_broadcasts(self) -> None:
        init_net, params = self.model.param_init_net, set(self.model.GetAllParams(""))
        blobs = [blob for blob in self.state() if init_net.BlobIsDefined(blob) and (self.owner(blob) or blob in params)]
        self.add_broadcasts(init_net, self.groups(blobs))
