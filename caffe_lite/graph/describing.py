"""What the nodes of an optimized graph do, in words and in cost."""

from __future__ import annotations

from contextlib import suppress

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Value
from caffe_lite.graph.lowering.cpu.nodes import KernelNode
from caffe_lite.graph.lowering.gpu.epilogues import Fused, FusedConv
from caffe_lite.ops import Cost, Spec
from caffe_lite.ops.engines.layers.base import ACTIVATION_NAMES
from caffe_lite.ops.execution.observer_scope import Work
from caffe_lite.ops.schema.spec import ValueNotKnownError
from caffe_lite.proto import caffe2_pb2


def kind_of(node: Node) -> str:
    """For a node of a lowered graph."""
    if isinstance(node, KernelNode):
        return node.kind
    assert isinstance(node, OperatorNode)
    operator = node.operator
    parts = [operator.type] + ["Add"] * (isinstance(operator, FusedConv) and len(node.inputs) > 3)
    if isinstance(operator, Fused) and operator.activation:
        parts.append(ACTIVATION_NAMES[operator.activation.kind])
    return "+".join(parts)


def present_spec(spec: Spec) -> Spec:
    """With the numbers that the active ShapeEnv has for its sizes."""
    if spec.is_constant:
        return spec
    found = Spec([size if size is None else int(size) for size in spec.dims], spec.dtype, spec.name)
    found.items = spec.items and list(map(int, spec.items))
    return found


def work_of(node: Node) -> Work | None:
    """At the sizes of the active ShapeEnv; None where it depends on the data."""
    inputs, outputs = ([present_spec(value.spec) for value in values] for values in (node.inputs, node.outputs))
    if isinstance(node, OperatorNode):
        with suppress(ValueNotKnownError):
            return Work(kind_of(node), inputs, outputs, node.operator.cost(inputs))
        return None
    assert isinstance(node, KernelNode)
    read, written = (sum(spec.nbytes for spec in specs) for specs in (inputs, outputs))
    cost = Cost(int(node.flops), written, read + node.weight_bytes, node.weight_bytes)
    return Work(node.kind, inputs, outputs, cost)


def as_net(graph: Graph) -> caffe2_pb2.NetDef:
    """For drawing; it cannot run. The parts of an image that is joined in place have that image's name."""
    net = caffe2_pb2.NetDef(name="optimized")
    names = {value.root()[0]: name for name, value in (*graph.inputs.items(), *graph.outputs.items())}

    def name(value: Value) -> str:
        return names.setdefault(value.root()[0], f"{Spec(value.spec.dims, value.spec.dtype)} #{len(names)}")

    for node in graph.nodes:
        net.op.add(type=kind_of(node), input=map(name, node.inputs), output=map(name, node.outputs))
    return net
