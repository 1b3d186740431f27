"""Training in several processes, which `mpiexec` starts: each has a share of the batch, or a stage of the model."""

from __future__ import annotations

from contextlib import AbstractContextManager

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import scope
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.parallel.batch_norm import require_no_inner_batch_norm, synchronise_batch_norm
from caffe_lite.python.parallel.gradients import BUCKET_BYTES, add_gradient_sums
from caffe_lite.python.parallel.pipeline import as_stage
from caffe_lite.python.parallel.ranks import join, launched, share_cores
from caffe_lite.python.parallel.replicas import WORLD, Replica, Replicas, with_copies
from caffe_lite.python.parallel.stages import STAGES_WORLD
from caffe_lite.python.references import BlobNames, scoped_names

__all__ = ["BUCKET_BYTES", "data_parallel", "launched", "pipeline", "rank", "size"]


def rank() -> int:
    """This process's number, from 0."""
    return join().rank


def size() -> int:
    """The number of processes."""
    return join().size


def data_parallel(model: ModelHelper, *, sync_batch_norm: bool = True, bucket_bytes: int = BUCKET_BYTES) -> None:
    """Makes the model train on the batches of all the ranks as one. Call it between the gradients and the optimizer.

    The init net gives every rank the parameters of rank 0, and the net averages the gradients: each time that
    `bucket_bytes` of them are ready, a thread exchanges those. With `sync_batch_norm`, SpatialBN takes its statistics
    from all the ranks. A machine's ranks share out its cores.
    """
    _require_no_updates(model)
    world, init_net = join(), model.param_init_net
    synchronised = sync_batch_norm and world.size > 1
    if synchronised:
        require_no_inner_batch_norm(model.Proto().op, "sync_batch_norm=False")
    share_cores(world.size_on_machine)

    init_net.MPICreateCommonWorld([], WORLD)
    replicas = Replicas(
        model, [Replica("", scope.CurrentDeviceScope() or caffe2_pb2.DeviceOption())], world.size, WORLD
    )
    initialised = filter(init_net.BlobIsDefined, with_copies(model, model.GetAllParams("")))
    replicas.add_broadcasts(init_net, replicas.groups(initialised))
    if synchronised:
        synchronise_batch_norm(replicas)
    add_gradient_sums(replicas, scale=1 / world.size, bucket_bytes=bucket_bytes)


def _require_no_updates(model: ModelHelper) -> None:
    params, operators = {info.blob for info in model.GetOptimizationParamInfo()}, model.Proto().op
    if any(operator.type in ("AllreduceCoalesced", "MPIAllgather") for operator in operators):
        raise RuntimeError(f"model {model.name!r} already exchanges data between ranks")
    if model.param_init_net.BlobIsDefined(STAGES_WORLD):
        raise RuntimeError(f"model {model.name!r} is a stage of a pipeline, so the ranks have different parameters")
    for operator in operators:
        if updated := [name for name in operator.output if name in params]:
            raise RuntimeError(
                f"{operator.type} already updates {updated[0]!r}; call data_parallel before the optimizer"
            )


def pipeline(
    model: ModelHelper, losses: BlobNames, cuts: BlobNames, micro_batches: int
) -> AbstractContextManager[None]:
    """Gives each rank one stage of a model that has no gradients yet. The `with` block adds the optimizer.

    A stage ends with the last operator that writes one of the `cuts`. As with `optimizer.accumulate_gradients`, each
    run of the net takes one micro-batch, and the updates follow each `micro_batches` runs, on their mean gradient.
    """
    world = join()
    ends, targets = ([str(blob) for blob in scoped_names(blobs)] for blobs in (cuts, losses))
    if model.gradient_ops_added:
        raise RuntimeError(f"model {model.name!r} already has its gradient operators; each stage adds its own")
    if len(ends) != world.size - 1:
        raise ValueError(f"{len(ends)} cuts make {len(ends) + 1} stages, but there are {world.size} ranks")
    with world.lock:
        world.agree(f"pipeline({targets}, {ends}, {micro_batches})")
    share_cores(world.size_on_machine)
    return as_stage(model, world.rank, targets, ends, micro_batches)
