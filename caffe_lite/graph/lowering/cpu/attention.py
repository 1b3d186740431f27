"""Runs softmax(Q Kᵀ * scale + mask) V as one kernel, which reads its operands where the projections left them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from caffe_lite._ext.ops import nn
from caffe_lite.graph.ir import Graph, OperatorNode, Uses, Value
from caffe_lite.graph.lowering.cpu.nodes import KernelNode
from caffe_lite.graph.lowering.cpu.strided_views import broadcasts_plainly, read_rows
from caffe_lite.graph.passes.matching import feeder, is_float, scalar, scaling_of
from caffe_lite.ops import Kernel
from caffe_lite.ops.engines.broadcast import padded
from caffe_lite.ops.schema.sizes import is_fixed, same, same_shape


@dataclass(eq=False)
class AttentionNode(KernelNode):
    """Its fields are the arguments of nn.Attention."""

    sizes: Sequence[int]
    strides: Sequence[Sequence[int]]
    scale: float
    zeroes_nan: bool

    @property
    def flops(self) -> int:
        batch, heads, _, _, queries, keys, depth, width = self.sizes
        return 2 * batch * heads * queries * keys * (depth + width)

    def kernel(self) -> Kernel:
        return nn.Attention(self.sizes, self.strides, self.scale, self.zeroes_nan)


def _is_product(node: Any) -> bool:
    if not isinstance(node, OperatorNode) or node.operator.type != "BatchMatMul" or vars(node.operator)["trans_a"]:
        return False
    return all(2 <= x.spec.rank <= 4 for x in node.inputs) and is_float(node.outputs[0])


def _is_zeros(value: Value, uses: Uses) -> bool:
    node = uses.writer.get(value)
    if isinstance(node, OperatorNode) and node.operator.type == "Expand":
        return _is_zeros(node.inputs[0], uses)
    return scalar(value) == 0 or (value.is_constant and not value.spec.value.any())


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


def _scaled_product(scores: Value, uses: Uses) -> tuple[Any, float]:
    factor = 1.0
    while (node := uses.feeder(scores, OperatorNode)) and (scaling := scaling_of(node)):
        scores, factor = scaling[0], factor * scaling[1]
    return node if _is_product(node) else None, factor


def _scores(scores: Value, uses: Uses) -> tuple[Any, float, Value | None]:
    """The product, its factor, and the mask that is added after."""
    add = feeder(scores, uses, "Add")
    for term, mask in (add.inputs, add.inputs[::-1]) if add and not add.operator.broadcast else ():
        product, factor = _scaled_product(term, uses)
        if product and same_shape(term.spec.shape, scores.spec.shape):
            return product, factor, mask
    return *_scaled_product(scores, uses), None


def _attention(node: Any, uses: Uses) -> AttentionNode | None:
    (weights, values), y = node.inputs, node.outputs[0]
    softmax, zeroes_nan = _softmax_of(weights, uses)
    if not softmax or weights.spec.axis(softmax.operator.axis) != weights.spec.rank - 1:
        return None
    product, factor, mask = _scores(softmax.inputs[0], uses)
    if not product:
        return None
    batch, heads, queries, width = padded(y.spec.shape, 4)
    keys, depth = weights.spec.shape[-1], product.inputs[0].spec.shape[-1]
    if not all(broadcasts_plainly(x, (batch, heads)) for x in (*product.inputs, values)):
        return None
    if mask and not (broadcasts_plainly(mask, (batch, heads, queries)) and same_shape(mask.spec.shape[-1:], [keys])):
        return None
    q = read_rows(product.inputs[0], uses)
    k = read_rows(product.inputs[1], uses, transposed=not product.operator.trans_b)
    v = read_rows(values, uses, transposed=node.operator.trans_b)
    v = v if v is None or v.factor == 1 else read_rows(values, uses, transposed=node.operator.trans_b, plain=True)
    bias = mask and read_rows(mask, uses, plain=True)
    if not (q and k and v and same(q.group, 1) and is_fixed(k.group, v.group)) or (mask and not bias):
        return None
    if not 1e-30 < abs(scale := factor * q.factor * k.factor) < 1e30:
        return None
    result = (0, heads * queries * width, queries * width, width)
    reader: Any = uses.readers[y][0] if len(uses.readers[y]) == 1 else None
    after: Any = reader.operator if isinstance(reader, OperatorNode) else None
    if after and after.type == "Transpose" and after.axes == (0, 2, 1, 3):  # to [batch, queries, heads, width]
        y, result = reader.outputs[0], (0, heads * queries * width, width, heads * width)
    sizes = batch, heads, k.group, v.group, queries, keys, depth, width
    strides = q.strides, k.strides, v.strides, bias.strides if bias else (0, 0, 0, 0), result
    inputs = [operand.source for operand in (q, k, v, bias) if operand]
    return AttentionNode(inputs, [y], product.place, sizes, strides, scale, zeroes_nan)


def fuse_attention(graph: Graph) -> None:
    """What is no longer read is left for `remove_dead_nodes`."""
    uses = Uses(graph)
    found = {node.outputs[0]: node for each in graph.nodes if _is_product(each) and (node := _attention(each, uses))}
    graph.nodes = [found.get(node.outputs[0], node) if node.outputs else node for node in graph.nodes]
