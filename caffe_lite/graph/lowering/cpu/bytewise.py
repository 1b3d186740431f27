"""Keeps values in 8 bits through pools, upsampling, sums, per-channel maps and elementwise functions."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from caffe_lite.graph.ir import Epilogue, FusedNode, Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.lowering.cpu.integers import before_clamp, clamps, source_of, sum_before
from caffe_lite.graph.lowering.cpu.nodes import IntegerNode, PendingLayerNode, RepeatNode
from caffe_lite.graph.passes.dead_code import remove_dead_nodes, remove_identities
from caffe_lite.graph.passes.matching import affine_of, channel_axis, is_float
from caffe_lite.graph.passes.quantized import applied, coding_of, retyped
from caffe_lite.ops.engines.layers.base import Pooling
from caffe_lite.ops.engines.layers.bytewise import ByteDepthwise, ByteMap, BytePooling, ByteTable
from caffe_lite.ops.engines.layers.integer import Coding, IntegerConvolution, item_by_item, sizes_of
from caffe_lite.ops.execution.binding import run_once
from caffe_lite.ops.execution.devices import binder_for
from caffe_lite.ops.nn.pooling import Pool
from caffe_lite.ops.schema.dtypes import UINT8, Array
from caffe_lite.ops.schema.sizes import same, same_shape
from caffe_lite.ops.schema.spec import tensor_of

BYTES_IN_ORDER = np.arange(256, dtype=UINT8)
LARGEST_AVERAGE = 2**31 // 256  # items that an int32 can always sum
# The modes of Interpolate in which a whole factor repeats each item.
REPEATING = {("asymmetric", "floor"), ("half_pixel", "round_prefer_floor"), ("half_pixel", "round_prefer_ceil")}


class _Table(NamedTuple):
    """A value's item for each byte of the 8-bit tensor that decides it."""

    source: Value
    entries: Array


def _pooling(node: Any, uses: Uses) -> tuple[Pooling, Value, Coding] | None:
    """A pool of a dequantized image, and what that comes from."""
    if not (isinstance(node, FusedNode) and node.head and isinstance(pool := node.head.operator, Pool)):
        return None
    if node.inputs[0].spec.rank > 4 or not (source := source_of(node.inputs[0], uses)):
        return None
    layer = pool.layer(node.inputs[0].spec)
    return (layer, *source) if layer.y.always_meets_image and layer.x.always_meets_image else None


def _maximum(node: Any, uses: Uses) -> list[Node] | None:
    """Dequantizing keeps the order of items, so it can follow the pool."""
    if not (found := _pooling(node, uses)) or found[0].average:
        return None
    (pool, x, coding), y = found, node.head.outputs[0]
    layer = BytePooling(**sizes_of(pool), average=False, input=coding, output=coding)
    pooled = PendingLayerNode([x], [retyped(y, coding)], node.place, layer, node.axis)
    return [pooled, applied(uses.writer[node.inputs[0]], pooled.outputs[0], y), *node.unfused()[1:]]


def _repeats(node: Any) -> list[int | None]:
    """How often a nearest resizing repeats each index along each axis; None where it does something else."""
    operator, specs = node.operator, [value.spec for value in node.inputs]
    if operator.type == "ResizeNearest":
        scales = operator.join_shape(1, 1, operator.factors(specs[1] if specs[1:] else None))
    elif operator.mode == "nearest" and (operator.coordinate_transformation_mode, operator.nearest_mode) in REPEATING:
        scales = [axis.scale for axis in operator.stretches(*specs)]
    else:
        return [None]
    axes = zip(specs[0].shape, node.outputs[0].spec.shape, scales)
    return [next((n for n in (1, 2, 4, 8) if same(n * a, b) and scale in (None, n)), None) for a, b, scale in axes]


def _upsampling(node: Any, uses: Uses) -> list[Node] | None:
    if not (isinstance(node, OperatorNode) and node.operator.type in ("ResizeNearest", "Interpolate")):
        return None
    y, source = node.outputs[0], source_of(node.inputs[0], uses)
    if not (source and is_float(y) and y.spec.rank == 4):
        return None
    axis = channel_axis(node.operator, 4)
    match _repeats(node), axis:
        case ([1, 1, int(down), int(across)], 1) | ([1, int(down), int(across), 1], 3):
            repeated = RepeatNode([source[0]], [retyped(y, source[1])], node.place, axis, down, across)
            return [repeated, applied(uses.writer[node.inputs[0]], repeated.outputs[0], y)]
    return None


def _average(node: Node, output: Coding, uses: Uses) -> Node | None:
    fused = uses.feeder(node.inputs[0], FusedNode)
    if not (fused and (found := _pooling(fused, uses)) and clamps(fused.epilogue.activation)):
        return None
    pool, x, coding = found
    if pool.y.kernel * pool.x.kernel > LARGEST_AVERAGE:
        return None
    layer = BytePooling(
        **sizes_of(pool),
        activation=fused.epilogue.activation,
        average=pool.average,
        count_padding=pool.count_padding,
        input=coding,
        output=output,
    )
    return PendingLayerNode([x], node.outputs, fused.place, layer, fused.axis)


def _linear_map(value: Value, uses: Uses) -> tuple[Value, Epilogue, int | None] | None:
    """The value as an epilogue of another, with the axis of its channels if those matter."""
    if fused := uses.feeder(value, FusedNode):
        return None if fused.head or value.spec.rank not in (3, 4) else (fused.inputs[0], fused.epilogue, fused.axis)
    if added := sum_before(value, uses):
        (x, other), clamp = added
        return x, Epilogue(residual=other, activation=clamp), None
    value, clamp = before_clamp(value, uses)
    if value.spec.rank == 4 and (node := uses.feeder(value, OperatorNode)):
        for axis in (1, 3):
            if affine := affine_of(node, axis):
                return affine[0], Epilogue(*affine[1:], activation=clamp), axis
    return None


def _map(node: Node, output: Coding, uses: Uses) -> Node | None:
    if not (found := _linear_map(node.inputs[0], uses)):
        return None
    x, epilogue, axis = found
    source, residual = source_of(x, uses), epilogue.residual and source_of(epilogue.residual, uses)
    if not (source and clamps(epilogue.activation)) or (epilogue.residual and not residual):
        return None
    layer = ByteMap(
        **item_by_item(x.spec),
        activation=epilogue.activation,
        scale=epilogue.scale,
        shift=epilogue.shift,
        input=source[1],
        output=output,
        residual=residual[1] if residual else None,
    )
    inputs = [source[0], *([residual[0]] if residual else [])]
    return PendingLayerNode(inputs, node.outputs, uses.writer[node.inputs[0]].place, layer, axis, itemwise=True)


class _Tables:
    """Finds the values that one 8-bit tensor decides item by item, and runs their operators on every byte."""

    def __init__(self) -> None:
        self.known: dict[Value, _Table] = {}

    def note(self, node: Node) -> None:
        for part in node.unfused() if isinstance(node, FusedNode) else [node]:
            if isinstance(part, OperatorNode) and len(part.outputs) == 1 and (found := self.of_operator(part)):
                self.known[part.outputs[0]] = found

    def of_operator(self, node: OperatorNode) -> _Table | None:
        table = next((self.known[x] for x in node.inputs if x in self.known), None)
        if (coding := coding_of(node, "DequantizeLinear")) and is_float(node.outputs[0]):
            table = table or _Table(node.inputs[0], BYTES_IN_ORDER.view(coding.dtype))
        if not table:
            return None
        if coding or coding_of(node, "QuantizeLinear"):
            operands = [table.entries, *(x.spec.value for x in node.inputs[1:])]
        elif self.follows(node, table.source):
            operands = [self.known[x].entries if x in self.known else np.resize(x.spec.value, 256) for x in node.inputs]
        else:
            return None
        (result,) = run_once(binder_for(node.operator, node.place), map(tensor_of, operands), 1)
        return _Table(table.source, np.array(result))

    def follows(self, node: OperatorNode, source: Value) -> bool:
        if not (node.operator.is_elementwise and node.is_pure) or getattr(node.operator, "broadcast", False):
            return False
        if not all(map(is_float, node.inputs + node.outputs)):
            return False
        return same_shape(node.outputs[0].spec.shape, source.spec.shape) and all(
            self.known[x].source is source if x in self.known else x.is_constant and x.spec.size == 1
            for x in node.inputs
        )

    def lookup(self, node: Node) -> Node | None:
        """In the place of a QuantizeLinear."""
        if not (table := self.known.get(y := node.outputs[0])):
            return None
        if table.source.spec.dtype == y.spec.dtype and np.array_equal(table.entries.view(UINT8), BYTES_IN_ORDER):
            return OperatorNode.of("Copy", [table.source], y, node)
        layer = ByteTable(**item_by_item(y.spec), entries=table.entries)
        return PendingLayerNode([table.source], [y], node.place, layer, None, itemwise=True)


def _fuse_tables(graph: Graph) -> None:
    """Has a convolution look its results up before it stores them."""
    uses = Uses(graph)
    fused: set[Node] = set()
    for node in graph.nodes:
        if not (isinstance(node, PendingLayerNode) and isinstance(table := node.layer, ByteTable)):
            continue
        writer = uses.feeder(node.inputs[0], Node)
        if not isinstance(writer, IntegerNode | PendingLayerNode):
            continue
        if isinstance(writer.layer, IntegerConvolution | ByteDepthwise):
            writer.layer, writer.outputs = replace(writer.layer, entries=table.entries), node.outputs
            fused.add(node)
    graph.remove(fused)


def lower_bytewise(graph: Graph) -> None:
    uses, tables = Uses(graph), _Tables()
    nodes: list[Node] = []
    for written in graph.nodes:
        for node in _maximum(written, uses) or _upsampling(written, uses) or [written]:
            tables.note(node)
            made = None
            if (output := coding_of(node, "QuantizeLinear")) and is_float(node.inputs[0]) and node.inputs[0].spec.rank:
                made = tables.lookup(node) or _average(node, output, uses) or _map(node, output, uses)
            nodes.append(made or node)
            uses.writer.update(dict.fromkeys(node.outputs, nodes[-1]))
    graph.nodes = nodes
    if tables.known:
        remove_identities(graph)
        remove_dead_nodes(graph)
        _fuse_tables(graph)
