"""Finds, in a net that has its gradient operators, the writes through shared memory that make a gradient wrong.

The backward pass refuses those that go through an Alias among its own operators. Only a workspace knows of the others.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from caffe_lite.graph.autodiff.control import CONTROL_RULES
from caffe_lite.graph.autodiff.history import Uses, each_uses, uses_of_net
from caffe_lite.graph.autodiff.sharing import Sharing
from caffe_lite.ops.schema.gradients import differentiate
from caffe_lite.proto import caffe2_pb2


class HiddenWrite(NamedTuple):
    place: int  # of the operator
    written: str
    spoilt: str


def _sources(operator: caffe2_pb2.OperatorDef, uses: Uses) -> list[str]:
    """The blobs to which the operator passes a gradient on."""
    if operator.type in CONTROL_RULES:
        return uses.reads
    try:
        gradients = differentiate(operator, [f"{name}_grad" for name in operator.output]).input_gradients
    except RuntimeError:  # it has no rule
        return []
    return [name for name, gradient in zip(operator.input, gradients) if gradient is not None]


def hidden_writes(
    operators: Sequence[caffe2_pb2.OperatorDef], shared: Iterable[Collection[str]]
) -> Iterator[HiddenWrite]:
    """The forward operators' writes that change a value which a gradient needs, or which one should flow back from.

    `shared` are the groups of blobs that are on one memory when the net starts.
    """
    backward = [index for index, operator in enumerate(operators) if operator.is_gradient_op]
    forward, sharing = operators[: backward[0]], Sharing(shared)
    uses = list(each_uses(forward))
    changed = [
        {other: written for other, written in sharing.follow(operator).items() if other not in each.writes}
        for operator, each in zip(forward, uses)
    ]
    if not any(changed):
        return
    first_use = {name: at for at, each in reversed(list(enumerate(uses))) for name in each.reads + each.writes}
    needed = set(uses_of_net(operators[backward[0] : backward[-1] + 1]).reads)
    flowing = set(needed)  # the values whose gradients count
    for index in reversed(range(len(forward))):
        operator, writes = forward[index], uses[index].writes
        sources = _sources(operator, uses[index])
        for other, written in changed[index].items():
            is_lost = other in needed and first_use.get(other, len(forward)) <= index
            if is_lost or (sources and other in flowing):
                yield HiddenWrite(index, written, other)
        if not flowing.isdisjoint(writes):
            replaced = set(writes) - uses[index].optional
            is_seed = operator.type == "ConstantFill" and writes[0].endswith("_autogen_grad")
            needed -= replaced
            flowing -= replaced
            flowing.update(operator.input if is_seed else sources)
