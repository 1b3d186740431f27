"""Does no work on rows that nothing reads: a slice moves up past the operators that treat each row by itself.

A classifier reads one token of a transformer's last layer, so that layer's products need only that token.
"""

from __future__ import annotations

from typing import Any

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.passes.matching import is_float
from caffe_lite.graph.weights import Weight
from caffe_lite.ops import Spec
from caffe_lite.ops.engines.broadcast import Broadcasting
from caffe_lite.ops.schema.sizes import same, same_shape, typical
from caffe_lite.ops.schema.spec import tensor_of

_ON_ROWS = ("FC", "FCTransposed", "LayerNorm", "RMSNorm")  # of their first input, from their `axis` on


def _selection(node: Any) -> tuple[int, int] | None:
    """The one axis along which a slice takes fewer items than there are, and how many it takes."""
    kind, operator = node.operator.type, node.operator
    if kind not in ("Gather", "StridedSlice") or not (is_float(node.inputs[0]) and is_float(node.outputs[0])):
        return None
    x, *others = (value.spec for value in node.inputs)
    if not all(spec.is_constant or spec.items is not None for spec in others):
        return None
    if kind == "Gather":
        plain = others[0].is_constant and others[0].rank <= 1 and not operator.match_outer
        taken = [(x.axis(operator.axis), others[0].size)] if plain else []
    else:
        runs = enumerate(operator.runs(x, *others))
        taken = [(axis, run.length) for axis, run in runs if not same_shape(run[1:], (x.shape[axis], 1))]
    return taken[0] if len(taken) == 1 and typical(taken[0][1]) < typical(x.shape[taken[0][0]]) else None


def _row_inputs(node: Any, axis: int) -> list[Value] | None:
    """The inputs whose rows along `axis` go with the output's; None unless each row is computed by itself."""
    operator, y = node.operator, node.outputs[0].spec
    if operator.type in _ON_ROWS:
        x = node.inputs[0]
        return [x] if x.spec.rank == y.rank and axis < x.spec.axis(operator.axis) else None
    if not (operator.is_elementwise and node.is_pure) or (isinstance(operator, Broadcasting) and operator.broadcast):
        return None
    full = [x for x in node.inputs if same_shape(x.spec.shape, y.shape)]
    for other in (x.spec for x in node.inputs if x not in full):
        is_shared = other.rank < y.rank - axis or same(other.shape[axis - y.rank], 1)
        if not (isinstance(operator, Broadcasting) and is_shared):
            return None
    return full or None


def _region(selector: Any, axis: int, uses: Uses, order: dict[Node, int]) -> dict[Any, list[Value]]:
    """The operators whose results only the slice needs, last first, each with its inputs that have rows."""
    region: dict[Any, list[Value]] = {}
    pending = {selector.inputs[0]}
    while writers := [uses.writer[value] for value in pending if value in uses.writer]:
        node = max(writers, key=order.__getitem__)
        pending -= set(node.outputs)
        y = node.outputs[0]
        readers = (reader is selector or y in region.get(reader, ()) for reader in uses.readers[y])
        if uses.only_first_is_read(node) and all(readers) and (inputs := _row_inputs(node, axis)):
            region[node] = inputs
            pending.update(inputs)
    return region


def _narrowed(selector: Any, axis: int, count: int, region: dict[Any, list[Value]]) -> list[Node]:
    """What takes the place of the region and of the slice."""
    nodes: list[Node] = []
    parameters, fewer = selector.inputs[1:], dict[Value, Value]()
    if selector.operator.type == "Gather":
        parameters = [Value(Weight(tensor_of(parameters[0].spec.value.reshape(-1))))]

    def shorten(value: Value) -> Value:
        spec = value.spec
        fewer[value] = Value(Spec([*spec.shape[:axis], count, *spec.shape[axis + 1 :]], spec.dtype, spec.name))
        return fewer[value]

    for node, inputs in reversed(region.items()):
        for x in inputs:
            if x not in fewer:
                nodes.append(OperatorNode([x, *parameters], [shorten(x)], selector.place, selector.operator))
        operands = [fewer[x] if x in inputs else x for x in node.inputs]
        outputs = [shorten(node.outputs[0]), *map(shorten, node.outputs[1:])]
        nodes.append(OperatorNode(operands, outputs, node.place, node.operator))
    result, y = fewer[selector.inputs[0]], selector.outputs[0]
    if result.spec.rank == y.spec.rank:
        nodes[-1].outputs[0] = y
        return nodes
    return [*nodes, OperatorNode.of("Squeeze", [result], y, selector, dims=[axis])]


def skip_unused_rows(graph: Graph) -> None:
    """The operators on all rows are left for `remove_dead_nodes`."""
    uses, order = Uses(graph), {node: index for index, node in enumerate(graph.nodes)}
    nodes: list[Node] = []
    for node in graph.nodes:
        axis, count = _selection(node) or (None, 0)
        region = {} if axis is None else _region(node, axis, uses, order)
        worth = any(each.operator.type in _ON_ROWS for each in region)
        nodes += _narrowed(node, axis, count, region) if axis is not None and worth else [node]
    graph.nodes = nodes
