"""Trains a model on several devices and ranks, each with a share of the batch. See docs/distributed.md."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_operators
from caffe_lite.python import core, memonger, model_helper, scope, workspace
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.parallel import norms
from caffe_lite.python.parallel.batch_norm import require_no_inner_batch_norm, synchronise_batch_norm
from caffe_lite.python.parallel.bmuf import BlockUpdate
from caffe_lite.python.parallel.building import Builder, ParallelModel, prefix_for
from caffe_lite.python.parallel.gradients import add_gradient_sums
from caffe_lite.python.parallel.replicas import replace_operators
from caffe_lite.python.references import BlobName, BlobReference, text_of
from caffe_lite.python.workspaces.gpus import gpu_device_type

_BARRIER_SECONDS = 300


def _parallel(model: ModelHelper) -> ParallelModel:
    found: ParallelModel | None = getattr(model, "_parallel", None)
    if found is None:
        raise RuntimeError(f"model {model.name!r} has not been through Parallelize")
    return found


def _begin(
    model: ModelHelper,
    host_type: int | None,
    devices: Iterable[int] | None,
    rendezvous: Mapping[str, Any] | None,
    use_nccl: bool,
    net_type: str,
    threads_per_device: int,
    barrier_seconds: float,
) -> ParallelModel:
    """Without a `host_type`, the devices are GPUs."""
    if devices is None:
        devices = range(workspace.NumGpuDevices() if host_type is None else os.cpu_count() or 1)
    device_type = gpu_device_type() if host_type is None else host_type
    parallel = ParallelModel(model, device_type, devices, rendezvous, use_nccl, barrier_seconds)
    model.Proto().type, model.Proto().num_workers = net_type, len(parallel.local) * threads_per_device
    return parallel


def Parallelize(
    model_helper_obj: ModelHelper,
    input_builder_fun: Builder,
    forward_pass_builder_fun: Callable[[Any, float], Any],
    param_update_builder_fun: Builder | None = None,
    optimizer_builder_fun: Builder | None = None,
    post_sync_builder_fun: Builder | None = None,
    pre_grad_net_transformer_fun: Builder | None = None,
    net_transformer_fun: Callable[[Any, int, str, int], Any] | None = None,
    devices: Iterable[int] | None = None,
    rendezvous: Mapping[str, Any] | None = None,
    net_type: str = "dag",
    broadcast_computed_params: bool = True,
    optimize_gradient_memory: bool = False,
    dynamic_memory_management: bool = False,
    blobs_to_keep: Iterable[str] | None = None,
    use_nccl: bool = False,
    max_concurrent_distributed_ops: int = 16,
    cpu_device: bool = False,
    ideep: bool = False,
    num_threads_per_device: int = 4,
    shared_model: bool = False,
    combine_spatial_bn: bool = False,
    barrier_net_timeout_sec: float = _BARRIER_SECONDS,
) -> None:
    """Builds the model under the scopes `gpu_0/`, `gpu_1/` and so on, or `cpu_0/`, and sums the devices' gradients.

    `forward_pass_builder_fun(model, loss_scale)` returns a list of losses, each times the scale. The updates come from
    `optimizer_builder_fun(model)`, or from `param_update_builder_fun(model)` in each device's scope; with neither, the
    net only runs forward. `rendezvous` gives the `num_shards` ranks and this one's `shard_id`. With `shared_model`, CPU
    devices use the first one's parameters. A rank's exchanges take turns, so any limit on concurrent ones is met.
    """
    model, host_type = model_helper_obj, caffe2_pb2.IDEEP if ideep else caffe2_pb2.CPU if cpu_device else None
    if param_update_builder_fun and optimizer_builder_fun:
        raise AssertionError("give param_update_builder_fun or optimizer_builder_fun, not both")
    if optimize_gradient_memory and dynamic_memory_management:
        raise AssertionError("choose one of optimize_gradient_memory and dynamic_memory_management")
    if shared_model and host_type is None:
        raise AssertionError("only CPU devices can share a model")
    parallel = _begin(
        model, host_type, devices, rendezvous, use_nccl, net_type, num_threads_per_device, barrier_net_timeout_sec
    )
    trains = bool(param_update_builder_fun or optimizer_builder_fun)
    parallel.build_forward(input_builder_fun, forward_pass_builder_fun)
    if pre_grad_net_transformer_fun:
        pre_grad_net_transformer_fun(model)
    if trains:
        parallel.build_backward()
    if net_transformer_fun:
        net_transformer_fun(model, len(parallel.local), prefix_for(parallel.device_type), parallel.device_type)
    if not trains:
        if host_type is not None and (shared_model or not model.init_params):
            parallel.share_parameters(model.params if shared_model else parallel.parameters_without_copies())
        return

    if combine_spatial_bn and len(parallel.local) * parallel.ranks > 1:
        require_no_inner_batch_norm(model.Proto().op, "combine_spatial_bn=False")
        synchronise_batch_norm(parallel)
    add_gradient_sums(parallel, first_only=shared_model)
    if broadcast_computed_params:
        parallel.add_broadcasts(model.net, parallel.groups(_diverging(model)))
    if shared_model:
        parallel.share_parameters(model.params)
    norms.note_replicas(model.net, {param: parallel.first_copy(param) for param in model.params})
    if param_update_builder_fun:
        parallel.build_updates(param_update_builder_fun)
    elif optimizer_builder_fun:
        vars(model)["_optimizer"] = optimizer_builder_fun(model)
    parallel.add_initial_broadcasts()
    if post_sync_builder_fun:
        for replica in parallel.local:
            with replica.entered():
                post_sync_builder_fun(model)
    if optimize_gradient_memory:
        OptimizeGradientMemory(model, None, (), False)
    if dynamic_memory_management:
        kept = [replica.prefix + name for replica in parallel.local for name in blobs_to_keep or ()]
        replace_operators(model.net, memonger.release_blobs_when_used(model.Proto(), kept).op)


def _diverging(model: ModelHelper) -> list[BlobReference]:
    """The computed parameters, but for the statistics that all the replicas compute alike."""
    exchanges = [each for each in model.Proto().op if each.type == "AllreduceMoments"]
    alike = {name for exchange in exchanges for name in exchange.output}
    return [param for param in model.GetComputedParams("") if param not in alike]


Parallelize_GPU = partial(Parallelize, cpu_device=False)
Parallelize_CPU = partial(Parallelize, cpu_device=True)
Parallelize_iDeep = partial(Parallelize, ideep=True)


def Parallelize_BMUF(
    model_helper_obj: ModelHelper,
    input_builder_fun: Builder,
    forward_pass_builder_fun: Callable[[Any, float], Any],
    param_update_builder_fun: Builder,
    block_learning_rate: float = 1.0,
    block_momentum: float | None = None,
    devices: Iterable[int] | None = None,
    rendezvous: Mapping[str, Any] | None = None,
    net_type: str = "dag",
    master_device: int | None = None,
    use_nccl: bool = False,
    nesterov: bool = False,
    optimize_gradient_memory: bool = False,
    reset_momentum_sgd: bool = False,
    warmup_iterations: int | None = None,
    max_concurrent_distributed_ops: int = 4,
    add_blobs_to_sync: Iterable[str] | None = None,
    num_threads_per_device: int = 4,
    cpu_device: bool = False,
    barrier_net_timeout_sec: float = _BARRIER_SECONDS,
) -> None:
    """As Parallelize, but each device updates by its own gradients, and they meet only at the end of each RunNet.

    The block's momentum is by default 1 - 1 / the number of all the ranks' devices.
    """
    model, host_type = model_helper_obj, caffe2_pb2.CPU if cpu_device else None
    parallel = _begin(
        model, host_type, devices, rendezvous, use_nccl, net_type, num_threads_per_device, barrier_net_timeout_sec
    )
    if master_device not in (None, parallel.local[0].device.device_id):
        raise ValueError(f"the master_device is the first of the devices; put {master_device} there")
    parallel.build_forward(input_builder_fun, forward_pass_builder_fun)
    parallel.build_backward()
    parallel.build_updates(param_update_builder_fun)
    parallel.add_initial_broadcasts()
    if block_momentum is None:
        block_momentum = 1 - 1 / (len(parallel.local) * parallel.ranks)
    parallel.block_update = block = BlockUpdate(parallel, block_learning_rate, block_momentum, nesterov)
    vars(model).update(_global_model_param_updates_net=block.net, _warmup_iterations=warmup_iterations)
    AddBlobSync(model, add_blobs_to_sync or (), block.net)
    if reset_momentum_sgd:
        block.add_momentum_reset()
    if optimize_gradient_memory:
        OptimizeGradientMemory(model, None, (), False)


Parallelize_GPU_BMUF = partial(Parallelize_BMUF, cpu_device=False)
Parallelize_CPU_BMUF = partial(Parallelize_BMUF, cpu_device=True)


# Running


def CreateNet(model: ModelHelper, overwrite: bool = False) -> None:
    parallel = _parallel(model)
    workspace.CreateNet(parallel.barrier_net, overwrite)
    workspace.CreateNet(model.net, overwrite)
    if parallel.block_update:
        workspace.CreateNet(parallel.block_update.net, overwrite)


def RunInitNet(model: ModelHelper) -> None:
    workspace.RunNetOnce(model.param_init_net)
    CreateNet(model)


def RunNet(model: ModelHelper, num_iterations: int) -> None:
    """Waits for the other ranks, and runs the net. With BMUF that is one block."""
    parallel = _parallel(model)
    workspace.RunNet(parallel.barrier_net)
    workspace.RunNet(model.net, num_iterations)
    if parallel.block_update:
        workspace.RunNet(parallel.block_update.net)


def RunWarmup(model: ModelHelper) -> None:
    """With BMUF, runs `warmup_iterations`, and has all the replicas go on from the first one's parameters."""
    if (iterations := getattr(model, "_warmup_iterations", None)) is None:
        raise RuntimeError(f"model {model.name!r} was not given warmup_iterations in Parallelize_BMUF")
    workspace.RunNet(model.net, iterations)
    FinalizeAfterCheckpoint(model, model.params)


def Synchronize(model: ModelHelper, timeout_sec: float = _BARRIER_SECONDS) -> None:
    """Waits for the other ranks."""
    workspace.RunNetOnce(_parallel(model).barrier(timeout_sec))


def AddBlobSync(model: ModelHelper, blobs: Iterable[BlobName], net: core.Net | None = None) -> None:
    """Has the net give every device these blobs of rank 0's first. They are named without a device's prefix."""
    parallel, names = _parallel(model), list(map(text_of, blobs))
    if prefixed := list(filter(parallel.owner, names)):
        raise AssertionError(f"name {prefixed[0]!r} without its device's prefix")
    groups = [[BlobReference(replica.prefix + name) for replica in parallel.local] for name in names]
    parallel.add_broadcasts(net or model.net, parallel.placed(groups))


def AddDistributedBlobSync(model: ModelHelper, blobs: Sequence[BlobName]) -> None:
    """With a rendezvous, has the net set each of these blobs to the sum of them all on all the ranks."""
    if vars(model).get("_rendezvous") is not None:
        model.net.Allreduce([_parallel(model).any_world(), *blobs], list(blobs))


# Checkpoints


def GetCheckpointParams(model: ModelHelper) -> set[BlobReference]:
    """What resuming needs: the first device's parameters and optimizer state, and that which belongs to no device."""
    parallel = _parallel(model)
    counts = [each.output[0] for each in nested_operators(model.Proto().op) if each.type in ("Iter", "AtomicIter")]
    return {*parallel.state(), *map(parallel.first_copy, counts)}


def FinalizeAfterCheckpoint(
    model: ModelHelper, blobs: Iterable[BlobName] | None = None, cpu_mode: bool = False
) -> None:
    """Gives all the replicas what rank 0 has loaded: these blobs, or those of GetCheckpointParams.

    Each goes to the device that the model keeps it on, so `cpu_mode` changes nothing.
    """
    parallel, net = _parallel(model), core.Net(f"{model.name}_after_checkpoint")
    names = map(text_of, GetCheckpointParams(model) if blobs is None else blobs)
    groups = parallel.groups(sorted(names))
    if core.IsGPUDeviceType(parallel.device_type):
        for (blob, device), *_ in groups:
            workspace.FeedBlob(blob, workspace.FetchBlob(blob), device)
    parallel.add_broadcasts(net, groups)
    if parallel.block_update:
        parallel.block_update.add_restart(net)
    workspace.RunNetOnce(net)


def GetLearningRateBlobNames(model: ModelHelper) -> list[str]:
    rates = [each.output[0] for each in nested_operators(model.Proto().op) if each.type == "LearningRate"]
    return list(dict.fromkeys(reversed(rates)))


# Nets


def stripBlobName(param: Any) -> str:
    """The name without its first scope."""
    if isinstance(param, GradientSlice):
        return ":".join(map(stripBlobName, param))
    return text_of(param).split("/", 1)[-1]


def ConvertNetForDevice(net: core.Net, device: caffe2_pb2.DeviceOption | None = None) -> core.Net:
    """A copy on this device, by default the scope's, with the device's prefix before every blob."""
    device = device or scope.CurrentDeviceScope()
    if device is None:
        raise ValueError("ConvertNetForDevice needs a device, or a device scope")
    prefix = f"{prefix_for(device.device_type)}_{device.device_id}/"
    copy = net.Clone(net.Name(), {name: prefix + name for name in net.UsedBlobNames()})
    for operator in copy.Proto().op:
        operator.device_option.CopyFrom(device)
    return copy


def ExtractPredictorNet(
    model: ModelHelper, inputs: Sequence[BlobName], outputs: Sequence[BlobName], device: caffe2_pb2.DeviceOption | None
) -> tuple[core.Net, list[str]]:
    """The first device's part between these blobs, which are named without its prefix, and that part's parameters."""
    prefix = _parallel(model).local[0].prefix
    given, wanted = ({prefix + text_of(blob): blob for blob in blobs} for blobs in (inputs, outputs))
    return model_helper.ExtractPredictorNet(model.Proto(), given, wanted, device, renames=given | wanted)


def OptimizeGradientMemory(
    model: ModelHelper,
    input_shapes: Mapping[str, Sequence[int]] | None,
    excluded_blobs: Iterable[str],
    recycle_activations: bool,
) -> None:
    """Applies `memonger.share_grad_blobs` on each device. The blobs are named without a device's prefix."""
    parallel, shapes, excluded = _parallel(model), None, list(excluded_blobs)
    if input_shapes:
        given = {each.prefix + name: shape for each in parallel.local for name, shape in input_shapes.items()}
        shapes, _ = workspace.InferShapesAndTypes([model.param_init_net, model.net], given)
    for (prefix, _), losses in zip(parallel.local, parallel.losses.values()):
        kept, grads = [prefix + name for name in excluded], model.param_to_grad.values()
        shared = memonger.share_grad_blobs(model.net, losses or (), grads, prefix, kept, recycle_activations, shapes)
        replace_operators(model.net, shared.op)
