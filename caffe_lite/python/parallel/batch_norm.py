"""Has each SpatialBN in training take its statistics from the batches of all the replicas."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from caffe_lite.ops.schema import registry
from caffe_lite.proto.arguments import make_operator
from caffe_lite.proto.caffe2_pb2 import OperatorDef
from caffe_lite.proto.nets import nested_operators, nets_in
from caffe_lite.python.parallel.replicas import Replicas, blobs_of, replace_operators


def require_no_inner_batch_norm(operators: Sequence[OperatorDef], way_out: str) -> None:
    """The replicas need not take the same branches or turns, so they cannot exchange statistics there."""
    for outer in operators:
        for inner in (each for net in nets_in([outer]) for each in nested_operators(net.op)):
            if inner.type == "SpatialBN" and _is_training(inner):
                raise RuntimeError(
                    f"the SpatialBN that writes {inner.output[0]!r} is inside {outer.type}, where it cannot use all "
                    f"the replicas' statistics; pass {way_out} for each to use its own"
                )


def synchronise_batch_norm(replicas: Replicas) -> None:
    """For a net with its gradients. The devices' operators are interleaved, so that they meet at each SpatialBN."""
    operators = list(replicas.model.Proto().op)
    meetings: defaultdict[object, list[int]] = defaultdict(list)
    seen: Counter[tuple[str, str]] = Counter()
    for at, operator in enumerate(operators):
        if operator.type in ("SpatialBN", "SpatialBNGradient") and _is_training(operator):
            mean = (operator.output if operator.type == "SpatialBN" else operator.input)[3]
            seen[operator.type, mean] += 1
            meetings[operator.type, replicas.first_copy(mean), seen[operator.type, mean]].append(at)
    together = {places[0]: places for places in meetings.values() if len(places) * replicas.ranks > 1}

    made = []
    for at in _order(operators, together):
        if at not in together:
            made.append(operators[at])
        elif operators[at].type == "SpatialBN":
            made += _forward([operators[each] for each in together[at]], str(replicas.any_world()))
        else:
            made += _backward([operators[each] for each in together[at]], str(replicas.any_world()), replicas.ranks)
    replace_operators(replicas.model.net, made)


def _is_training(operator: OperatorDef) -> bool:
    settings: Any = registry.create(operator)
    return not settings.is_test


def _order(operators: Sequence[OperatorDef], together: dict[int, list[int]]) -> Iterator[int]:
    """The places in an order as near to theirs as can be, with the first of each list standing for all of it."""
    leaders = {at: first for first, places in together.items() for at in places}
    graph: TopologicalSorter[int] = TopologicalSorter()
    writer: dict[str, list[int]] = {}
    readers: defaultdict[str, list[int]] = defaultdict(list)
    for at, (reads, writes) in enumerate(map(blobs_of, operators)):
        node = leaders.get(at, at)
        before = [other for name in reads + writes for other in writer.get(name, ())]
        before += [other for name in writes for other in readers.pop(name, ())]
        graph.add(node, *before)
        for name in reads:
            readers[name].append(node)
        writer.update((name, [node]) for name in writes)
    try:
        graph.prepare()
    except CycleError:
        raise RuntimeError("the devices cannot meet at each SpatialBN: one needs another's later results") from None
    ready: list[int] = []
    while graph.is_active():
        for node in graph.get_ready():
            heapq.heappush(ready, node)
        yield (node := heapq.heappop(ready))
        graph.done(node)


def _like(operator: OperatorDef, kind: str, inputs: list[str], outputs: list[str], **arguments: object) -> OperatorDef:
    part = make_operator(kind, inputs, outputs, arguments)
    part.arg.extend(given for given in operator.arg if given.name not in arguments)
    if operator.HasField("device_option"):
        part.device_option.CopyFrom(operator.device_option)
    return part


def _forward(operators: Sequence[OperatorDef], world: str) -> list[OperatorDef]:
    before, after, given, combined = [], [], [world], []
    for operator in operators:
        (x, scale, bias, *running), (y, *statistics) = operator.input[:5], operator.output
        mean = statistics[2]
        own, variance = [f"{mean}_own", f"{mean}_own_variance"], f"{mean}_variance"
        before.append(_like(operator, "ChannelMoments", [x], own))
        given += [x, *own, *running]
        combined += [*statistics, variance]
        after.append(_like(operator, "SpatialBN", [x, scale, bias, mean, variance], [y], is_test=1))
    return [*before, _like(operators[0], "AllreduceMoments", given, combined), *after]


def _backward(operators: Sequence[OperatorDef], world: str, ranks: int) -> list[OperatorDef]:
    before, after, given, combined, batches = [], [], [world], [], len(operators) * ranks
    for operator in operators:
        x, _, dy, mean, inv_std = inputs = operator.input[:5]
        sums = [f"{mean}_scale_sum", f"{mean}_bias_sum"]
        before.append(_like(operator, "ChannelBackpropStats", [x, mean, inv_std, dy], sums))
        given += [x, *sums]
        combined += sums
        after.append(_like(operator, operator.type, [*inputs, *sums], list(operator.output), num_batches=batches))
    return [*before, _like(operators[0], "AllreduceChannelSums", given, combined), *after]
