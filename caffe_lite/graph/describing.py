"""What the nodes of an optimized graph do, in words and in cost."""

from __future__ import annotations

from contextlib import suppress

from caffe_lite.graph.ir import Graph, JoinNode, LayerNode, Node, OperatorNode, TransposeNode, Value
from caffe_lite.graph.passes.gpu_epilogues import Fused, FusedConv
from caffe_lite.ops import Cost, Spec
from caffe_lite.ops.enclosure import Work
from caffe_lite.ops.layers.base import ChannelMap, Layer, Pooling
from caffe_lite.ops.layers.convolution import Convolution
from caffe_lite.ops.spec import ValueNotKnownError
from caffe_lite.proto import caffe2_pb2

_ACTIVATIONS = {"relu": "Relu", "clamp": "Clip", "slopes": "PRelu", "hard_swish": "HardSwish"}


def _layer_kind(layer: Layer, residual: bool) -> str:
    window = f"{layer.y.kernel}x{layer.x.kernel}"
    if isinstance(layer, Convolution):
        parts = ["Scale"] * bool(layer.prologue) + [f"{'Depthwise' if layer.is_depthwise else 'Conv'}{window}"]
    elif isinstance(layer, Pooling):
        parts = [f"{'Average' if layer.average else 'Max'}Pool{window}"]
    elif isinstance(layer, ChannelMap):
        parts = ["Scale"] * (layer.scale is not None)
    else:
        parts = ["LRN"]
    parts += ["Add"] * residual
    if layer.activation:
        parts.append(_ACTIVATIONS[layer.activation.kind])
    return "+".join(parts) or "Copy"


def kind_of(node: Node) -> str:
    """`+` joins what one kernel does, and `>` the layers that pass bands of rows to each other."""
    if isinstance(node, LayerNode):
        last = node.layers[-1]
        return " > ".join(_layer_kind(layer, layer is last and len(node.inputs) > 1) for layer in node.layers)
    if isinstance(node, TransposeNode):
        return "NCHW2NHWC" if node.to_last else "NHWC2NCHW"
    if isinstance(node, OperatorNode):
        operator = node.operator
        fused = operator.type.startswith("FC") or isinstance(operator, Fused)
        activation = getattr(operator, "activation", None) if fused else None
        kind = operator.type + "+Add" * (isinstance(operator, FusedConv) and len(node.inputs) > 3)
        return kind + (f"+{_ACTIVATIONS[activation.kind]}" if activation else "")
    return "Concat" if isinstance(node, JoinNode) else "Interleave"


def work_of(node: Node) -> Work | None:
    """None where it depends on the data. A convolution counts as direct, whatever its algorithm."""
    inputs, outputs = [value.spec for value in node.inputs], [value.spec for value in node.outputs]
    if isinstance(node, OperatorNode):
        with suppress(ValueNotKnownError):
            if all(spec.known for spec in inputs):
                return Work(kind_of(node), inputs, outputs, node.operator.cost(inputs))
        return None
    layers = node.layers if isinstance(node, LayerNode) else []
    weights = sum(layer.filters.source.nbytes for layer in layers if isinstance(layer, Convolution))
    read, written = (sum(spec.nbytes for spec in specs) for specs in (inputs, outputs))
    cost = Cost(sum(layer.flops for layer in layers), written, read + weights, weights)
    return Work(kind_of(node), inputs, outputs, cost)


def as_net(graph: Graph) -> caffe2_pb2.NetDef:
    """For drawing; it cannot run. The parts of an image that is joined in place have that image's name."""
    net = caffe2_pb2.NetDef(name="optimized")
    names = {value.root()[0]: name for name, value in (*graph.inputs.items(), *graph.outputs.items())}

    def name(value: Value) -> str:
        return names.setdefault(value.root()[0], f"{Spec(value.spec.dims, value.spec.dtype)} #{len(names)}")

    for node in graph.nodes:
        net.op.add(type=kind_of(node), input=map(name, node.inputs), output=map(name, node.outputs))
    return net
