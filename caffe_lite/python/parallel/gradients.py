"""Sums the replicas' gradients. Between ranks that starts while the backward pass is still going on."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.modeling.parameter_info import ParameterInfo
from caffe_lite.python.net import Net
from caffe_lite.python.optimizer.base import known_shape
from caffe_lite.python.parallel.replicas import Group, Placed, Replicas, blobs_of, replace_operators
from caffe_lite.python.references import BlobReference

BUCKET_BYTES = 2**23
_UNKNOWN_SHAPE = [2**16]  # stands in for that of a parameter which is loaded or fed


def add_gradient_sums(
    replicas: Replicas, *, scale: float = 1.0, bucket_bytes: int = BUCKET_BYTES, first_only: bool = False
) -> None:
    """Afterwards each replica has the sum over all devices and ranks, or with `first_only` each rank's first has.

    `scale` multiplies what the ranks exchange.
    """
    model = replicas.model
    by_param: defaultdict[BlobReference, list[ParameterInfo]] = defaultdict(list)
    for info in model.GetOptimizationParamInfo():
        by_param[replicas.first_copy(info.blob)].append(info)

    dense: dict[tuple[BlobReference, ...], int] = {}
    for param, infos in by_param.items():
        sparse = [isinstance(info.grad, GradientSlice) for info in infos]
        if any(sparse) != all(sparse) or len(infos) != len(replicas.copies(param)):
            raise ValueError(f"the devices must all have a gradient of {str(param)!r}, and of one kind")
        if not all(sparse):
            shape = known_shape(model.param_init_net, infos[0]) or _UNKNOWN_SHAPE
            dense[tuple(BlobReference(info.grad) for info in infos)] = 4 * math.prod(shape)
        elif len(infos) > 1 or replicas.world is not None:
            _gather_rows(replicas, infos, scale, first_only)  # first, since the values may also be a dense gradient

    groups = replicas.placed(dense)
    if replicas.world is None:
        for group in groups:
            replicas.add_local_sum(model.net, group)
    elif groups:
        _sum_in_buckets(replicas, groups, list(dense.values()), scale, bucket_bytes)
    for group in () if first_only else groups:
        replicas.add_local_copies(model.net, group)


def _gather_rows(replicas: Replicas, infos: Sequence[ParameterInfo], scale: float, first_only: bool) -> None:
    model, world = replicas.model, replicas.any_world()
    (receivers,) = replicas.placed([[info.blob for info in (infos[:1] if first_only else infos)]])
    for part in GradientSlice._fields:
        gathered = [Placed(param + f"_all_{part}", device) for param, device in receivers]
        model.net.MPIAllgather([world, *(BlobReference(getattr(info.grad, part)) for info in infos)], gathered[0].blob)
        if part == "values" and scale != 1:
            model.net.Scale(gathered[0].blob, gathered[0].blob, scale=scale, device_option=gathered[0].device)
        replicas.add_local_copies(model.net, gathered)
    for param, _ in receivers:
        model.param_to_grad[param] = GradientSlice(param + "_all_indices", param + "_all_values")
        model.grad_map[param] = model.param_to_grad[param]


def _buckets(order: Sequence[int], sizes: Sequence[int], bucket_bytes: int) -> Iterator[list[int]]:
    bucket, filled = [], 0
    for index in order:
        bucket.append(index)
        filled += sizes[index]
        if filled >= bucket_bytes or index == order[-1]:
            yield bucket
            bucket, filled = [], 0


def _sum_in_buckets(
    replicas: Replicas, groups: Sequence[Group], sizes: Sequence[int], scale: float, bucket_bytes: int
) -> None:
    """A bucket leaves after the last operator that uses one of its gradients. The last has nothing to overlap with."""
    net, world = replicas.model.net, replicas.world
    operators = list(net.Proto().op)
    last_use = {name: at for at, (reads, writes) in enumerate(map(blobs_of, operators)) for name in reads + writes}
    ready = [max(last_use.get(str(blob), len(operators) - 1) for blob, _ in group) for group in groups]
    *early, last = _buckets(sorted(range(len(groups)), key=ready.__getitem__), sizes, bucket_bytes)

    def summed(target: Net, bucket: Sequence[int]) -> list[BlobReference]:
        for index in bucket:
            replicas.add_local_sum(target, groups[index])
        return [groups[index][0].blob for index in bucket]

    following: defaultdict[int, list[caffe2_pb2.OperatorDef]] = defaultdict(list)
    started = []
    for bucket in early:
        part = Net("bucket")
        blobs = summed(part, bucket)
        started.append((part.AllreduceStart([world, *blobs], blobs[0] + "_pending", scale=scale), blobs))
        following[ready[bucket[-1]]] += part.Proto().op
    replace_operators(net, (each for at, operator in enumerate(operators) for each in (operator, *following[at])))
    blobs = summed(net, last)
    net.AllreduceCoalesced([world, *blobs], blobs, scale=scale)
    for pending, blobs in started:
        net.AllreduceWait([world, pending, *blobs], blobs)
