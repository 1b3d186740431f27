"""Stores the operands of products, convolutions and attention in 16 bits. Their sums stay float32."""

from __future__ import annotations

from typing import Any

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.lowering.gpu.attention import Attention
from caffe_lite.graph.lowering.gpu.epilogues import Fused, FusedConv, FusedConvTranspose, FusedProduct, as_fused
from caffe_lite.graph.passes.matching import is_float
from caffe_lite.graph.weights import Weight, WidenedWeight
from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.engines.halves import FORMATS, narrowed
from caffe_lite.ops.execution.gpu_arguments import launch_each
from caffe_lite.ops.execution.gpu_launches import Launches
from caffe_lite.ops.schema.dtypes import FLOAT16, Array, DType
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.proto.arguments import make_operator


class Narrow(Operator):
    """Rounds float32 to one of the FORMATS."""

    precision: str

    def infer(self, x: Spec) -> Spec:
        return Spec(x.shape, FORMATS[self.precision])

    def gpu(self, plan: Launches, x: Spec) -> None:
        launch_each(plan, "tensor_cast", f"narrow_{self.precision}", x.size, plan.outputs[0], x, per_thread=4)


def _product_of(node: Any) -> Attention | FusedProduct | None:
    """The node's operator in a form that takes narrow operands."""
    operator = node.operator
    if isinstance(operator, Attention):
        return operator
    fused = operator if isinstance(operator, Fused) else as_fused(operator)
    if not (isinstance(fused, FusedProduct) and all(map(is_float, node.inputs[:2]))):
        return None
    if isinstance(fused, FusedConv | FusedConvTranspose) and fused.group > 1:
        filters, channels, _ = fused.split_shape(node.inputs[1].spec)
        if channels == 1 and filters == fused.group:  # a depthwise kernel would gain less than the rounding costs
            return None
    return fused


def _operand_count(operator: Operator) -> int:
    return 3 if isinstance(operator, Attention) else 2


def _narrow_weight(w: Spec, dtype: DType, device: str) -> Spec:
    if isinstance(w, WidenedWeight) and dtype == FLOAT16:
        return w.narrow

    def make(values: Array) -> Weight:
        w.stored_as(lambda: values)  # the float32 form leaves the card
        return Weight(tensor_of(narrowed(values, dtype), device), w.name)

    return w.derive(("narrow", dtype), make)


class _Narrowing:
    def __init__(self, graph: Graph, precision: str, device: str) -> None:
        self.precision, self.dtype, self.device, self.uses = precision, FORMATS[precision], device, Uses(graph)
        self.products = {node: operator for node in graph.nodes if (operator := _product_of(node))}
        self.narrow: dict[Value, Value] = {}
        self.nodes: list[Node] = []

    def passes_on(self, node: Node | None, x: Value) -> bool:
        return bool(node and node.is_view and x not in node.inputs[1:] and self.uses.only_first_is_read(node))

    def is_only_an_operand(self, x: Value) -> bool:
        """Whether nothing needs its float32 form."""
        for reader in self.uses.readers[x]:
            if reader in self.products:
                if x in reader.inputs[_operand_count(self.products[reader]) :]:
                    return False
            elif not (reader and self.passes_on(reader, x) and self.is_only_an_operand(reader.outputs[0])):
                return False
        return True

    def retype(self, y: Value) -> None:
        y.spec, self.narrow[y] = Spec(y.spec.dims, self.dtype, y.spec.name), y

    def operand(self, x: Value, user: Node) -> Value:
        if x not in self.narrow and x.is_constant:
            self.narrow[x] = Value(_narrow_weight(x.spec, self.dtype, self.device))
        elif x not in self.narrow:
            operator = Narrow(make_operator("Narrow", [x.spec.name], [x.spec.name], {}))
            operator.precision, self.narrow[x] = self.precision, Value(Spec(x.spec.dims, self.dtype, x.spec.name))
            self.nodes.append(OperatorNode([x], [self.narrow[x]], user.place, operator))
        return self.narrow[x]

    def add(self, node: Node) -> None:
        if operator := self.products.get(node):
            count, (y,) = _operand_count(operator), node.outputs
            inputs = [*(self.operand(x, node) for x in node.inputs[:count]), *node.inputs[count:]]
            has_residual = isinstance(operator, FusedConv) and len(inputs) > 3  # on which the result may lie
            if not has_residual and self.is_only_an_operand(y):
                self.retype(y)
            operator.result_dtype = y.spec.dtype
            node = OperatorNode(inputs, [y], node.place, operator)
        elif node.is_view and self.narrow.get(node.inputs[0]) is node.inputs[0]:
            self.retype(node.outputs[0])
        self.nodes.append(node)


def narrow_operands(graph: Graph, precision: str, device: str) -> None:
    """A result that only other products read is written narrow. Any other operand is rounded once for all of them."""
    narrowing = _Narrowing(graph, precision, device)
    for node in graph.nodes:
        narrowing.add(node)
    graph.nodes = narrowing.nodes
