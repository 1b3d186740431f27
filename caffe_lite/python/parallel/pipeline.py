"""Makes a model into one stage of a pipeline."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from caffe_lite.graph.autodiff.history import each_uses, uses_of_net
from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_operators
from caffe_lite.python import scope
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.optimizer.base import on_cpu
from caffe_lite.python.optimizer.builders import parameter_devices
from caffe_lite.python.optimizer.periodic import accumulate_gradients
from caffe_lite.python.parallel import norms
from caffe_lite.python.parallel.replicas import WORLD, initial_tensors, keep_parameters, replace_operators, with_copies
from caffe_lite.python.parallel.stages import STAGES_WORLD, Stage, device_of_use, receive, send, split
from caffe_lite.python.references import BlobReference


class _Shared(NamedTuple):
    """A parameter, or another of the init net's tensors, that several stages hold."""

    blob: BlobReference
    holders: list[int]
    tag: int


@contextmanager
def as_stage(
    model: ModelHelper, rank: int, losses: Sequence[str], cuts: Sequence[str], micro_batches: int
) -> Iterator[None]:
    """Leaves the model the stage of this rank, whose updates the block adds."""
    state = {*map(str, model.GetAllParams("")), *uses_of_net(model.InitProto().op).writes}
    stages, tags = split(model.Proto(), losses, cuts, state)
    devices, own = parameter_devices(model), stages[rank]
    shared = _shared_blobs(model, stages, rank, tags)

    _drop_other_stages(model, own, set().union(*(stage.used for stage in stages)))
    model.param_init_net.CloneCommonWorld(model.param_init_net.CreateCommonWorld([], WORLD), STAGES_WORLD)
    for each in shared:
        _share_initial_values(model, each, rank)
    replace_operators(model.net, [*own.forward, *own.backward])
    model.grad_map, model.gradient_ops_added = own.gradients, True
    model.param_to_grad = model.get_param_to_grad(model.params)
    norms.note_stages(model.net, STAGES_WORLD, [each.blob for each in shared if each.holders[0] != rank])
    with accumulate_gradients(model, micro_batches):
        for each in shared:
            if each.blob in model.params:
                _sum_shared_gradient(model, each, stages, rank, devices[str(each.blob)])
        yield
    _schedule(model, len(own.forward), micro_batches, len(stages) - 1 - rank, state)


def _shared_blobs(model: ModelHelper, stages: Sequence[Stage], rank: int, first_tag: int) -> list[_Shared]:
    """Those that this rank holds."""
    shared, tensors = [], dict.fromkeys([*model.GetAllParams(""), *initial_tensors(model)])
    for tag, blob in enumerate(tensors | dict.fromkeys(model.GetTrainingState()), first_tag):
        holders = [index for index, stage in enumerate(stages) if blob in stage.used]
        if len(holders) > 1 and blob not in tensors:
            raise ValueError(f"the stages {holders} all use {str(blob)!r}, which is no tensor; move the cut")
        if len(holders) > 1 and rank in holders:
            shared.append(_Shared(blob, holders, tag))
    return shared


def _drop_other_stages(model: ModelHelper, own: Stage, used: Collection[str]) -> None:
    """The init net keeps what this stage needs, and what has nothing to do with any other stage."""
    operators = list(model.InitProto().op)
    uses = list(each_uses(operators))

    def leading_to(blobs: Collection[str]) -> set[int]:
        wanted, places = set(blobs), set()
        for at in reversed(range(len(uses))):
            if not wanted.isdisjoint(uses[at].writes):
                places.add(at)
                wanted.update(uses[at].reads)
        return places

    needed, foreign = leading_to(own.used), leading_to(used)
    kept = []
    missing: set[str] = set()
    for at, operator in enumerate(operators):
        if at in needed or (at not in foreign and missing.isdisjoint(uses[at].reads)):
            kept.append(operator)
        else:
            missing.update(uses[at].writes)
    replace_operators(model.param_init_net, kept)
    _keep_ends(model.InitProto())
    keep_parameters(model, [param for param in model.GetAllParams("") if param in own.used])


def _keep_ends(net: caffe2_pb2.NetDef) -> None:
    """Drops the external inputs and outputs that no operator has any longer."""
    uses = uses_of_net(net.op)
    present = {*uses.reads, *uses.writes}
    net.external_input[:] = [name for name in net.external_input if name in present]
    net.external_output[:] = [name for name in net.external_output if name in present]


def _share_initial_values(model: ModelHelper, shared: _Shared, rank: int) -> None:
    init_net, (first, *others) = model.param_init_net, shared.holders
    for blob in filter(init_net.BlobIsDefined, with_copies(model, [shared.blob])):
        if rank == first:
            init_net.extend_ops(send(blob, other, shared.tag) for other in others)
        else:
            device = device_of_use(model.InitProto().op[::-1], str(blob))
            init_net.extend_ops([receive(blob, first, shared.tag, device)])


def _sum_shared_gradient(
    model: ModelHelper, shared: _Shared, stages: Sequence[Stage], rank: int, device: caffe2_pb2.DeviceOption
) -> None:
    """Every holder adds the same terms in the same order, so the copies stay equal to the bit."""
    net, (param, holders, tag) = model.net, shared
    sources = [index for index in holders if param in stages[index].gradients]
    if not sources:
        return
    sparse = all(isinstance(stages[index].gradients[param], GradientSlice) for index in sources)
    with scope.DeviceScope(device):
        own = model.param_to_grad.get(param)
        if isinstance(own, GradientSlice) and not sparse:
            own = net.BatchGatherGradient([param, *own], param + "_dense_grad", axis=0)
        totals = []
        for number, part in enumerate(GradientSlice._fields if sparse else ["grad"]):
            terms = {index: param + f"_{part}_of_stage_{index}" for index in sources}
            if own is not None:
                terms[rank] = own[number] if sparse else own
                net.extend_ops(send(terms[rank], other, tag) for other in holders if other != rank)
            net.extend_ops(receive(terms[index], index, tag, device) for index in sources if index != rank)
            totals.append(total := param + f"_{part}_of_all_stages")
            if sparse:
                net.Concat(list(terms.values()), [total, total + "_sizes"], axis=0)
            else:
                net.Sum(list(terms.values()), total)
    model.param_to_grad[param] = GradientSlice(*totals) if sparse else totals[0]


def _schedule(model: ModelHelper, forward_count: int, micro_batches: int, lag: int, state: Collection[str]) -> None:
    """Moves the net's operators into a PipelineStage. The backward net has the accumulation and the updates."""
    net, operators = model.net, model.Proto().op
    forward_net = caffe2_pb2.NetDef(name=f"{net.Name()}_forward", op=operators[:forward_count])
    backward_net = caffe2_pb2.NetDef(name=f"{net.Name()}_backward", op=operators[forward_count:])
    forward, backward, both = map(uses_of_net, (forward_net.op, backward_net.op, operators))
    lasting = [*forward.reads, *sorted(forward.optional.intersection(state))]
    viewed = {operator.input[0] for operator in nested_operators(forward_net.op) if operator.type == "Alias"}
    needed_later = {*backward.reads, *viewed}.intersection(lasting)
    steady = {STAGES_WORLD, *model.GetAllParams("")}.difference(forward.writes)
    fed = needed_later.difference(backward.writes, steady)
    activations = set(forward.writes).difference(lasting)

    position, stash = (BlobReference(f"{model.name}_pipeline_{part}") for part in ("position", "stash"))
    with on_cpu():
        model.param_init_net.ConstantFill([], position, shape=[1], value=0, dtype=caffe2_pb2.TensorProto.INT64)
    replace_operators(net, [])
    net.PipelineStage(
        [position, *map(BlobReference, sorted(set(both.reads).difference(both.writes)))],
        [position, stash, *map(BlobReference, both.writes)],
        forward_net=forward_net,
        backward_net=backward_net,
        micro_batches=micro_batches,
        lag=lag,
        activations=sorted(activations),
        fed=sorted(fed),
    )
    _keep_ends(net.Proto())
