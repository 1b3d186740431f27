"""What can be said of a net without running it: its shapes and costs, and all that stops it from running."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from caffe_lite.graph.segments import Instruction
from caffe_lite.graph.tracing import measure
from caffe_lite.ops import BlobOperator, Cost, OperatorError, Spec, registry
from caffe_lite.ops.binding import Place
from caffe_lite.ops.spec import ValueNotKnownError
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nets_in


class Row(NamedTuple):
    """One operator. What isn't known is None."""

    place: Place
    depth: int  # of its net, in the arguments of others
    outputs: list[Spec | None]
    cost: Cost | None
    problem: str | None


def refusal(definition: caffe2_pb2.OperatorDef) -> str | None:
    """Why a loaded model cannot have this operator, whatever its inputs."""
    if registry.find(definition.type) is None:
        return f"there is no such operator{registry.omissions()}"
    try:
        deed = registry.create(definition).reaches_outside(definition)
    except (OperatorError, UnicodeDecodeError) as error:
        return str(error)
    return f"a loaded model may not {deed}" if deed else None


def _outputs_and_cost(place: Place, inputs: list[Spec]) -> tuple[list[Spec], Cost] | None:
    operator = registry.create(place.definition)
    with suppress(ValueNotKnownError):
        if not isinstance(operator, BlobOperator):
            outputs = operator.infer_all(inputs)
            instruction = Instruction(operator, place, tuple(place.definition.input), tuple(place.definition.output))
            return measure(instruction, inputs, outputs) or outputs, operator.cost(inputs)
    return None


def survey(net: caffe2_pb2.NetDef, specs: dict[str, Spec], depth: int = 0) -> Iterator[Row]:
    """Each operator, followed by those in its nets. `specs` starts with the weights and inputs, and follows along."""
    for index, definition in enumerate(net.op):
        place, found, problem = Place(definition, net.name, index), None, refusal(definition)
        if not problem and all(name in specs and specs[name].known for name in definition.input):
            try:
                found = _outputs_and_cost(place, [specs[name] for name in definition.input])
            except (RuntimeError, MemoryError) as error:
                problem = str(error)
        outputs: Mapping[str, Spec] = dict(zip(definition.output, found[0] if found else ()))
        yield Row(place, depth, list(map(outputs.get, definition.output)), found[1] if found else None, problem)
        written = list(definition.output)
        for inner in nets_in([definition]):
            for row in survey(inner, dict(specs), depth + 1):
                written += row.place.definition.output
                yield row
        for name in written:
            specs.pop(name, None)
        specs.update(outputs)
