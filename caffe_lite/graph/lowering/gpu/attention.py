"""Runs attention as one kernel."""

from __future__ import annotations

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Value
from caffe_lite.graph.lowering.attention import replace_attention
from caffe_lite.ops import REQUIRED, Operator, Spec, arg
from caffe_lite.ops.engines.attention import AttentionLayout
from caffe_lite.ops.execution.gpu_launches import Launches
from caffe_lite.ops.nn.gpu.attention import attend
from caffe_lite.ops.schema.dtypes import FLOAT32, INT64
from caffe_lite.proto.arguments import make_operator

_SIZES, _STRIDES = 8, 20  # in an AttentionLayout


class Attention(Operator):
    """`numbers` holds the sizes and the strides of the layout, which may be expressions, and then the shape of Y."""

    inputs = "Q K V numbers mask?"
    result_dtype = FLOAT32
    scale: float = arg(REQUIRED, "As in the layout.")
    floor: float = arg(REQUIRED, "As in the layout.")
    zeroes_nan: bool = arg(REQUIRED, "As in the layout.")

    def _present(self, numbers: Spec) -> AttentionLayout:
        items = numbers.flat_items()
        strides = [items[at : at + 4] for at in range(_SIZES, _SIZES + _STRIDES, 4)]
        return AttentionLayout(items[:_SIZES], strides, self.scale, self.floor, self.zeroes_nan)

    def infer(self, q: Spec, k: Spec, v: Spec, numbers: Spec, *mask: Spec) -> Spec:
        return Spec(numbers.flat_items()[_SIZES + _STRIDES :], self.result_dtype)

    def flops(self, q: Spec, k: Spec, v: Spec, numbers: Spec, *mask: Spec) -> int:
        return self._present(numbers).flops

    def gpu(self, plan: Launches, q: Spec, k: Spec, v: Spec, numbers: Spec, *mask: Spec) -> None:
        attend(plan, self._present(numbers), plan.outputs[0], q, k, v, *mask)


def _node(bare: Node, layout: AttentionLayout) -> Node:
    (q, k, v, *mask), (y,) = bare.inputs, bare.outputs
    items = [*layout.sizes, *(stride for strides in layout.strides for stride in strides), *y.spec.shape]
    numbers = Value(Spec([len(items)], INT64))
    numbers.spec.items = items
    inputs = [q, k, v, numbers, *mask]
    settings = {"scale": float(layout.scale), "floor": float(layout.floor), "zeroes_nan": layout.zeroes_nan}
    operator = Attention(make_operator("Attention", [x.spec.name for x in inputs], [y.spec.name], settings))
    return OperatorNode(inputs, [y], bare.place, operator)


def fuse_attention(graph: Graph) -> None:
    replace_attention(graph, _node)
