"""Lets a large FC on one row skip the weights that a Relu's zeros would multiply.

Such an FC takes as long as reading its weights does. Transposed, each input's weights lie together and can be left
unread.
"""

from __future__ import annotations

from caffe_lite._ext.tensor import Tensor
from caffe_lite.graph.ir import Graph, LayerNode, OperatorNode, TransposeNode, Uses, Value
from caffe_lite.ops import Spec, copies
from caffe_lite.ops.binding import Binding, FixedBinder, run_once
from caffe_lite.ops.layers.base import Activation, Pooling
from caffe_lite.ops.layers.convolution import Filters
from caffe_lite.ops.nn.linear import FC, FCTransposed
from caffe_lite.proto.arguments import make_operator

FEWEST_WEIGHTS = 1 << 20


def _has_many_zeros(value: Value, uses: Uses) -> bool:
    """Whether it comes from a Relu, by way of nothing but maxima and moves."""
    while node := uses.writer.get(value):
        source = node.layer if isinstance(node, LayerNode) else getattr(node, "operator", None)
        activation: Activation | None = getattr(source, "activation", None)
        if activation:
            return activation.kind == "relu" or activation.low == 0
        largest = isinstance(source, Pooling) and not source.average and source.y.kernel <= 3
        if not (largest or isinstance(node, TransposeNode) or getattr(source, "is_view", False)):
            break
        value = node.inputs[0]
    return False


def _transposed(node: OperatorNode, columns: int, depth: int) -> Tensor:
    binding = Binding(copies.transpose(Spec([columns, depth]), (1, 0)), [Spec([depth, columns])])
    return run_once(FixedBinder(binding, node.place), [node.inputs[1].spec.tensor], 1)[0]


def _skip(node: OperatorNode, fc: FC) -> None:
    x, w = node.inputs[0].spec, node.inputs[1].spec
    rows, columns, depth = fc.sizes(x, w)
    if rows != 1 or not Filters(w).finite:
        return
    if not fc.transposed:
        node.inputs[1] = Value(Spec.of(w.derive(("transposed", depth), lambda _: _transposed(node, columns, depth))))
    settings = {"axis": fc.axis, "axis_w": fc.axis_w if fc.transposed else 1}
    node.operator = skipping = FCTransposed(make_operator(fc.type, fc.definition.input, fc.definition.output, settings))
    skipping.activation, skipping.skips_zeros = fc.activation, True


def skip_zero_rows(graph: Graph) -> None:
    uses = Uses(graph)
    for node in graph.nodes:
        if isinstance(node, OperatorNode) and isinstance(node.operator, FC) and node.outputs[0].spec.known:
            x, w = node.inputs[:2]
            if w.is_constant and w.spec.size >= FEWEST_WEIGHTS and _has_many_zeros(x, uses):
                _skip(node, node.operator)
