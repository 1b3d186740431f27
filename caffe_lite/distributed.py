"""Data-parallel training: `mpiexec` starts one process for each share of the batch, and they keep equal weights."""

from __future__ import annotations

import os
from typing import Any

from caffe_lite._ext.cpu import get_num_threads, set_num_threads, usable_cores
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.proto.nets import nested_operators, nets_in
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.references import BlobReference

if "collective" not in registry.families():
    raise ImportError(f"caffe_lite.distributed needs the collective operators{registry.omissions()}")

from caffe_lite.ops.collective.world import end_job_on_exception, join

_WORLD = BlobReference("mpi_world")

# Whether the launcher of MPICH, Intel MPI, Microsoft MPI, Open MPI or Slurm started this process.
launched = any(name in os.environ for name in ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"))
if launched:
    end_job_on_exception()


def rank() -> int:
    """This process's number, from 0."""
    return join().rank


def size() -> int:
    """The number of processes."""
    return join().size


def data_parallel(model: ModelHelper, *, sync_batch_norm: bool = True) -> None:
    """Makes the model train on the batches of all the ranks as one. Call it between the gradients and the optimizer.

    The init net gives every rank the parameters of rank 0, and the net averages the gradients. With
    `sync_batch_norm`, SpatialBN takes its statistics from all the ranks. A machine's ranks share out its cores.
    """
    gradients = {info.blob: info.grad for info in model.GetOptimizationParamInfo()}
    _require_no_updates(model, gradients)
    world, net, init_net = join(), model.net, model.param_init_net
    if sync_batch_norm and world.size > 1:
        _require_no_inner_batch_norm(model)
    set_num_threads(min(get_num_threads(), max(1, usable_cores() // world.size_on_machine)))

    init_net.MPICreateCommonWorld([], _WORLD)
    for param in model.GetAllParams(""):
        copies = getattr(model.get_param_info(param), "blob_copy", None) or {}
        for blob in filter(init_net.BlobIsDefined, map(BlobReference, [param, *copies.values()])):
            init_net.MPIBroadcast([_WORLD, blob], blob)
    if sync_batch_norm and world.size > 1:
        operators = [part for operator in net.Proto().op for part in _synchronised(operator, world.size)]
        net.Proto().ClearField("op")
        net.extend_ops(operators)

    # Sparse gradients go first, since their values may be a blob that is also a dense gradient.
    for param, gradient in gradients.items():
        if isinstance(gradient, GradientSlice):
            indices = net.MPIAllgather([_WORLD, gradient.indices], BlobReference(f"{param}_all_indices"))
            values = net.MPIAllgather([_WORLD, gradient.values], BlobReference(f"{param}_all_values"))
            model.param_to_grad[param] = GradientSlice(indices, net.Scale(values, values, scale=1 / world.size))
            model.grad_map[param] = model.param_to_grad[param]
    if dense := list(dict.fromkeys(blob for blob in gradients.values() if not isinstance(blob, GradientSlice))):
        net.AllreduceCoalesced([_WORLD, *dense], dense, scale=1 / world.size)


def _require_no_updates(model: ModelHelper, gradients: dict[BlobReference, Any]) -> None:
    operators = model.Proto().op
    if any(operator.type in ("AllreduceCoalesced", "MPIAllgather") for operator in operators):
        raise RuntimeError(f"model {model.name!r} already exchanges data between ranks")
    for operator in operators:
        if updated := [name for name in operator.output if name in gradients]:
            raise RuntimeError(
                f"{operator.type} already updates {updated[0]!r}; call data_parallel before the optimizer"
            )


def _require_no_inner_batch_norm(model: ModelHelper) -> None:
    """The ranks need not take the same branches or turns, so they cannot exchange statistics there."""
    for outer in model.Proto().op:
        for inner in (each for net in nets_in([outer]) for each in nested_operators(net.op)):
            if inner.type == "SpatialBN" and _is_training(inner):
                raise RuntimeError(
                    f"the SpatialBN that writes {inner.output[0]!r} is inside {outer.type}, where it cannot use all "
                    "the ranks' statistics; pass sync_batch_norm=False for each rank to use its own"
                )


def _is_training(operator: caffe2_pb2.OperatorDef) -> bool:
    settings: Any = registry.create(operator)
    return not settings.is_test


def _synchronised(operator: caffe2_pb2.OperatorDef, ranks: int) -> list[caffe2_pb2.OperatorDef]:
    """What replaces a SpatialBN in training, or its gradient. Any other operator stays."""
    if operator.type not in ("SpatialBN", "SpatialBNGradient") or not _is_training(operator):
        return [operator]

    def like(kind: str, inputs: list[str], outputs: list[str], **arguments: object) -> caffe2_pb2.OperatorDef:
        part = make_operator(kind, inputs, outputs, arguments)
        part.arg.extend(given for given in operator.arg if given.name not in arguments)
        if operator.HasField("device_option"):
            part.device_option.CopyFrom(operator.device_option)
        return part

    if operator.type == "SpatialBN":
        (x, scale, bias, *running), (y, *statistics) = operator.input[:5], operator.output
        mean = statistics[2]
        own, variance = [f"{mean}_own", f"{mean}_own_variance"], f"{mean}_variance"
        return [
            like("ChannelMoments", [x], own),
            like("AllreduceMoments", [str(_WORLD), x, *own, *running], [*statistics, variance]),
            like("SpatialBN", [x, scale, bias, mean, variance], [y], is_test=1),
        ]
    x, _, dy, mean, inv_std = inputs = operator.input[:5]
    sums = [f"{mean}_scale_sum", f"{mean}_bias_sum"]
    return [
        like("ChannelBackpropStats", [x, mean, inv_std, dy], sums),
        like("AllreduceChannelSums", [str(_WORLD), x, *sums], sums),
        like("SpatialBNGradient", [*inputs, *sums], list(operator.output), num_batches=ranks),
    ]
