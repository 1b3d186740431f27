"""Finds softmax(Q Kᵀ * scale + mask) V, for a kernel that reads its operands where the projections left them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.lowering.attention_scores import Scores, is_product, regroups_heads, scores_of, unexpanded
from caffe_lite.graph.lowering.strided_views import Rows, broadcasts_plainly, read_rows
from caffe_lite.graph.passes.matching import feeder
from caffe_lite.ops.engines import copies
from caffe_lite.ops.engines.attention import AttentionLayout
from caffe_lite.ops.engines.broadcast import padded
from caffe_lite.ops.schema.sizes import is_fixed, same, same_shape

# A device's node, given a bare one with Q, K, V and any mask as its inputs.
Maker = Callable[[Node, AttentionLayout], Node]


def _is_zeros(value: Value, uses: Uses) -> bool:
    value = unexpanded(value, uses)
    return value.is_constant and not value.spec.value.any()


def _softmax_of(weights: Value, uses: Uses) -> tuple[Any, bool]:
    """The Softmax behind the weights, and whether its NaNs are replaced by zeros, as in PyTorch's exports."""
    if not (where := feeder(weights, uses, "Where")):
        return feeder(weights, uses, "Softmax"), False
    condition, zeros, kept = where.inputs
    test, softmax = feeder(condition, uses, "NE"), uses.writer.get(kept)
    if not (
        test and test.inputs == [kept, kept] and _is_zeros(zeros, uses) and set(uses.readers[kept]) == {test, where}
    ):
        return None, False
    return softmax if isinstance(softmax, OperatorNode) and softmax.operator.type == "Softmax" else None, True


def _transposed_copy(value: Value, like: Node) -> OperatorNode:
    *outer, rows, columns = range(value.spec.rank)
    y = Value(copies.transposed(value.spec, axes := [*outer, columns, rows]))
    return OperatorNode.of("Transpose", [value], y, like, axes=axes)


def _mask_rows(scores: Scores, leading: Sequence[int], uses: Uses) -> Rows | None:
    mask, keys = scores.mask, scores.shape[-1]
    assert mask
    if not (broadcasts_plainly(mask, leading) and same_shape(mask.spec.shape[-1:], [keys])):
        return None
    return read_rows(mask, uses, plain=True)


def _attention(node: Any, uses: Uses, make: Maker) -> list[Node] | None:
    """The nodes that make its operands, and then itself."""
    (weights, values), y = node.inputs, node.outputs[0]
    while (view := uses.feeder(weights, OperatorNode)) and regroups_heads(view):
        weights = view.inputs[0]
    softmax, zeroes_nan = _softmax_of(weights, uses)
    if not softmax or weights.spec.axis(softmax.operator.axis) != weights.spec.rank - 1:
        return None
    if not (scores := scores_of(softmax.inputs[0], uses)):
        return None
    product, nodes = scores.product, scores.nodes
    *_, queries, width = padded(y.spec.shape, 4)
    batch, heads = padded(y.spec.shape if y.spec.rank == len(scores.shape) else scores.shape, 4)[:2]
    keys, depth = weights.spec.shape[-1], product.inputs[0].spec.shape[-1]
    if not same(batch * heads * queries * width, y.spec.size):
        return None

    def read(value: Value, user: Any, transposed: bool = False, plain: bool = False) -> Rows | None:
        joined = user.outputs[0].spec.rank == 3 and len(scores.shape) == 4
        fits = value.spec.rank == 3 and same(value.spec.shape[0], batch * heads)
        if not (fits if joined else broadcasts_plainly(value, (batch, heads))):
            return None
        parted = (batch, heads) if joined else None
        if (rows := read_rows(value, uses, transposed=transposed, plain=plain, parted=parted)) or not transposed:
            return rows
        nodes.append(copy := _transposed_copy(value, user))
        return read_rows(copy.outputs[0], uses, parted=parted)

    q, k = read(scores.queries, product), read(product.inputs[1], product, not product.operator.trans_b)
    v = read(values, node, node.operator.trans_b)
    v = v if v is None or v.factor == 1 else read(values, node, node.operator.trans_b, plain=True)
    mask = scores.mask and _mask_rows(scores, (batch, heads, queries), uses)
    if not (q and k and v and same(q.group, 1) and is_fixed(k.group, v.group)) or (scores.mask and not mask):
        return None
    if not 1e-30 < abs(scale := scores.factor * q.factor * k.factor) < 1e30:
        return None
    result = (0, heads * queries * width, queries * width, width)
    reader: Any = uses.readers[y][0] if len(uses.readers[y]) == 1 else None
    after: Any = reader.operator if isinstance(reader, OperatorNode) else None
    if after and after.type == "Transpose" and after.axes == (0, 2, 1, 3) and same(y.spec.shape[1], heads):
        y, result = reader.outputs[0], (0, heads * queries * width, width, heads * width)
    sizes = batch, heads, k.group, v.group, queries, keys, depth, width
    strides = q.strides, k.strides, v.strides, mask.strides if mask else (0, 0, 0, 0), result
    inputs = [operand.source for operand in (q, k, v, mask) if operand]
    fused = make(Node(inputs, [y], product.place), AttentionLayout(sizes, strides, scale, scores.floor, zeroes_nan))
    return [*nodes, fused]


def replace_attention(graph: Graph, make: Maker) -> None:
    """What is no longer read is left for `remove_dead_nodes`."""
    uses = Uses(graph)
    fused = (_attention(node, uses, make) for node in graph.nodes if is_product(node))
    found = {nodes[-1].outputs[0]: nodes for nodes in fused if nodes}
    graph.nodes = [made for node in graph.nodes for made in (node.outputs and found.get(node.outputs[0])) or [node]]
