"""Turns the start of a segment into a Graph, for inputs of given shapes."""

from __future__ import annotations

from collections.abc import Mapping

from caffe_lite._ext.tensor import Tensor
from caffe_lite.graph.allowance import Allowance
from caffe_lite.graph.ir import Graph, Node, OperatorNode, Value
from caffe_lite.graph.passes.constants import Constants
from caffe_lite.graph.segments import Instruction, Segment
from caffe_lite.ops import Spec
from caffe_lite.ops.nn.window import ImageOperator
from caffe_lite.ops.spec import ValueNotKnownError
from caffe_lite.ops.tensor.shapes import ShapeQuery

MOST_MEASURES = 1024
_WORK_PER_MEASURE = 10**6


def trace(segment: Segment, given: Mapping[str, Tensor], constants: Constants) -> tuple[Graph, Segment]:
    """The graph goes up to an If, or to an image operator whose input's shape depends on data; also gives the rest."""
    inputs = {name: Value(_shape_of(given[name], name)) for name in segment.needs if name in given}
    values = dict(inputs)
    written: set[str] = set()
    measured: set[Value] = set()  # the constants that come from shapes, and so hold for this graph alone
    nodes: list[Node] = []

    def read(name: str) -> Value:
        if name not in values:
            values[name] = Value(constants.spec(name, given))
        return values[name]

    count = 0
    for instruction in segment.instructions:
        if instruction.branches:
            break
        with instruction.place.blamed():
            sources = list(map(read, instruction.reads))
            if isinstance(instruction.operator, ImageOperator) and not all(value.spec.known for value in sources):
                break
            specs = _infer(instruction, [value.spec for value in sources])
        is_measured = isinstance(instruction.operator, ShapeQuery) or not measured.isdisjoint(sources)
        given_specs = [value.spec for value in sources]
        folded = measure(instruction, given_specs, specs) if is_measured else constants.fold(instruction, given_specs)
        results = list(map(Value, specs if folded is None else folded))
        measured.update(results if is_measured and folded else ())
        if folded is None:
            nodes.append(OperatorNode(sources, results, instruction.place, instruction.operator))
        values.update(zip(instruction.writes, results))
        written.update(instruction.writes)
        count += 1
    rest = segment.after(count)
    return Graph(inputs, nodes, {name: values[name] for name in rest.needs if name in written}), rest


def measure(instruction: Instruction, inputs: list[Spec], outputs: list[Spec]) -> list[Spec] | None:
    """Folds arithmetic on shapes. Its results go with the plan, so none may be large."""
    if not all(spec.known and spec.size <= MOST_MEASURES for spec in outputs):
        return None
    if isinstance(instruction.operator, ShapeQuery):
        return [Spec.of(Tensor.from_numpy(instruction.operator.answer(*inputs)), instruction.writes[0])]
    return Constants({}, Allowance(_WORK_PER_MEASURE)).fold(instruction, inputs)


def _shape_of(tensor: Tensor, name: str) -> Spec:
    spec = Spec.of(tensor, name)
    spec.tensor = None
    return spec


def _infer(instruction: Instruction, inputs: list[Spec]) -> list[Spec]:
    try:
        if all(spec.known for spec in inputs):
            return instruction.operator.infer_all(inputs)
    except ValueNotKnownError:
        pass
    return [Spec([None], name=name) for name in instruction.writes]
