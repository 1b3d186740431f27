"""Takes the weight gradients of a step net's FCs out of the loop, so that each is one product over all time steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from caffe_lite.ops.schema import registry
from caffe_lite.ops.sequence.step_nets import Operators
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator


class Deferred(NamedTuple):
    """An FCGradient, by the names in the step net."""

    x: str  # the forward run has kept it, or it is linked
    w: str
    dy: str  # linked, or a copy that is to be linked to a stack
    dw: str
    db: str
    zeros: str  # a bias for the product that gives dX
    axis: int
    axis_w: int


def defer(
    operators: Operators, totals: Collection[str], recorded: Collection[str], linked: Collection[str]
) -> tuple[list[caffe2_pb2.OperatorDef], list[Deferred]]:
    """The operators that stay in the loop, and the FCs that left it.

    `totals` are the gradients that are summed over time, `recorded` the forward blobs that exist for every time step,
    and `linked` the gradients that do.
    """
    writes = Counter(name for operator in operators for name in operator.output)
    read = {name for operator in operators for name in operator.input}
    remaining, deferred = [], []
    for index, operator in enumerate(operators):
        if not (
            operator.type == "FCGradient"
            and len(operator.input) == 3
            and len(operator.output) in (2, 3)
            and all(name in totals and writes[name] == 1 and name not in read for name in operator.output[:2])
            and operator.input[0] in recorded
            and operator.input[1] not in (*recorded, *linked)
            and not any(writes[name] for name in operator.input[:2])
        ):
            remaining.append(operator)
            continue
        (x, w, dy), (dw, db, *dx) = operator.input, operator.output
        layer: Any = registry.create(operator)
        copy = f"{dw}/output_gradient"
        final = dy in linked and not any(dy in later.output for later in operators[index:])
        if not final:
            remaining.append(make_operator("Copy", [dy], [copy], {}))
        deferred.append(Deferred(x, w, dy if final else copy, dw, db, f"{dw}/zeros", layer.axis, layer.axis_w))
        if dx:
            arguments = {"axis": layer.axis, "axis_w": layer.axis_w}
            remaining.append(make_operator("FCTransposed", [dy, w, deferred[-1].zeros], dx, arguments))
    return remaining, deferred
