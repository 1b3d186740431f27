"""Cuts a forward net into stages, and gives each its backward pass and the operators that link it to the others."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from caffe_lite.graph.autodiff.history import each_uses, uses_of, uses_of_net
from caffe_lite.proto.caffe2_pb2 import DeviceOption, NetDef, OperatorDef
from caffe_lite.python.nets.gradients import GradientMap, differentiate
from caffe_lite.python.references import BlobReference, CreateOperator

STAGES_WORLD = BlobReference("pipeline_world")


class Link(NamedTuple):
    """A blob that one stage writes and a later one reads. It goes there directly, and its gradient comes back."""

    name: str
    source: int
    target: int
    tag: int

    @property
    def blob(self) -> BlobReference:
        """The copy that crosses, on both sides."""
        return BlobReference(f"{self.name}@stage_{self.source}_to_{self.target}")


@dataclass
class Stage:
    forward: list[OperatorDef]
    backward: list[OperatorDef] = field(default_factory=list)
    gradients: GradientMap = field(default_factory=dict)
    used: set[str] = field(default_factory=set)  # of the model's blobs: those that it writes, or reads as they are


def split(net: NetDef, losses: Sequence[str], cuts: Sequence[str], state: Collection[str]) -> tuple[list[Stage], int]:
    """The stages, and the number of tags that they use. `state` is the blobs whose values last from run to run."""
    last_writer = {name: at for at, uses in enumerate(each_uses(net.op)) for name in uses.writes}
    for name in (*losses, *cuts):
        if name not in last_writer:
            raise ValueError(f"no operator of net {net.name!r} writes {name!r}")
    bounds = [0, *(last_writer[name] + 1 for name in cuts), len(net.op)]
    if any(begin >= end for begin, end in pairwise(bounds)):
        raise ValueError(f"the cuts {list(cuts)} must follow the order of the net, and leave no stage empty")
    stages = [Stage(list(NetDef(op=net.op[begin:end]).op)) for begin, end in pairwise(bounds)]
    links = _links(stages, state)
    for index in reversed(range(len(stages))):
        own = [name for name in losses if bounds[index] <= last_writer[name] < bounds[index + 1]]
        _complete(stages, index, links, own)
    return stages, len(links)


def _links(stages: Sequence[Stage], state: Collection[str]) -> list[Link]:
    """A stage that may leave a blob as it is needs that blob, if it has a value by then."""
    links: list[Link] = []
    writer: dict[str, int] = {}
    defined, from_last_run = set(state), set[str]()
    for index, stage in enumerate(stages):
        uses = uses_of_net(stage.forward)
        if changed := sorted(from_last_run.intersection(uses.writes)):
            raise ValueError(
                f"stage {index} changes {changed[0]!r}, which an earlier stage would not see; move the cut"
            )
        for name in dict.fromkeys([*uses.reads, *sorted(uses.optional & defined)]):
            if name in writer:
                links.append(Link(name, writer[name], index, len(links)))
            else:
                stage.used.add(name)
        from_last_run |= stage.used
        stage.used.update(uses.writes)
        writer.update(dict.fromkeys(uses.writes, index))
        defined.update(uses.reads, set(uses.writes) - uses.optional)
    return links


def device_of_use(operators: Sequence[OperatorDef], name: str) -> DeviceOption | None:
    """That of the first of them to use the blob."""
    user = next(operator for operator in operators if name in (*uses_of(operator).reads, *uses_of(operator).writes))
    return user.device_option if user.HasField("device_option") else None


def _complete(stages: Sequence[Stage], index: int, links: Sequence[Link], losses: Sequence[str]) -> None:
    """The later stages are complete, so it is known which links bring a gradient back."""
    stage, ys = stages[index], dict.fromkeys(map(BlobReference, losses))
    receives, arrivals, departures, sends, gradient_receives = [], [], [], [], []
    for link in links:
        blob, name = link.blob, BlobReference(link.name)
        if link.target == index:
            device = device_of_use(stage.forward, link.name)
            receives.append(receive(blob, link.source, link.tag, device))
            arrivals.append(CreateOperator("EnsureDense", blob, name, device_option=device))
        elif link.source == index:
            device = device_of_use(stage.forward[::-1], link.name)
            departures.append(CreateOperator("Copy", name, blob, device_option=device))
            sends.append(send(blob, link.target, link.tag))
            if blob in stages[link.target].gradients:
                ys[blob] = blob + "_grad"
                gradient_receives.append(receive(blob + "_grad", link.target, link.tag, device))

    middle = [*arrivals, *stage.forward, *departures]
    backward, stage.gradients = differentiate(middle, ys, may_edit=True)
    returning = [link for link in links if link.target == index and link.blob in stage.gradients]
    gradient_sends = [send(stage.gradients[link.blob], link.source, link.tag) for link in returning]
    stage.forward = [*receives, *middle, *sends]
    stage.backward = [*gradient_receives, *backward, *gradient_sends]


def send(blob: BlobReference, target: int, tag: int) -> OperatorDef:
    return CreateOperator("SendTensor", [STAGES_WORLD, blob], [], dst=target, tag=tag)


def receive(blob: BlobReference, source: int, tag: int, device: DeviceOption | None) -> OperatorDef:
    return CreateOperator("ReceiveTensor", STAGES_WORLD, blob, src=source, tag=tag, device_option=device)
