"""Finds the nodes whose weights can be quantized, folds norms into them, and moves averages before them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto, helper

from caffe_lite.ops.schema.dtypes import FLOAT32, FLOAT64, Array
from caffe_lite.quantization.graph import Graph, all_nodes, attributes_of, kind_of, rewired

CONVOLUTIONS = ("Conv", "ConvTranspose")
_SMALLEST_TABLE = 1 << 16  # items
_NARROWEST_TABLE = 16


@dataclass(frozen=True, eq=False)
class Layer:
    """A Conv, a ConvTranspose, a Gemm or a MatMul, or a Gather of a table's rows."""

    node: NodeProto
    weights: Array  # with the output channels first, or a table's rows
    bias: Array | None = None

    @property
    def kind(self) -> str:
        return str(self.node.op_type)

    @property
    def input(self) -> str:
        return str(self.node.input[self.kind == "Gather"])

    @property
    def output(self) -> str:
        return str(self.node.output[0])

    @property
    def channel_axis(self) -> int:
        """Of the output channels, in the weights that `node_on` takes."""
        return int(self.kind in ("MatMul", "ConvTranspose"))

    def node_on(self, inputs: list[str], output: str) -> NodeProto:
        if self.kind == "Gemm":
            return helper.make_node("Gemm", inputs, [output], self.node.name, transB=1)
        return rewired(self.node, inputs, [output])


def _layer_of(graph: Graph, node: NodeProto) -> Layer | None:
    kind, settings = kind_of(node), attributes_of(node)
    if kind not in (*CONVOLUTIONS, "Gemm", "MatMul", "Gather"):
        return None
    names = node.input[:1] if kind == "Gather" else filter(None, node.input[1:])
    arrays = [graph.weights.get(name, np.empty(0)) for name in names]
    if not all(array.size and array.dtype == FLOAT32 and np.isfinite(array).all() for array in arrays):
        return None
    w, *bias = arrays
    if kind == "Gather":
        is_table = w.ndim == 2 and w.size >= _SMALLEST_TABLE and w.shape[1] >= _NARROWEST_TABLE
        return Layer(node, w) if is_table and not settings.get("axis") else None
    if node.input[0] in graph.weights or w.ndim not in ((3, 4) if kind in CONVOLUTIONS else (2,)):
        return None
    if settings.get("transA") or (kind == "ConvTranspose" and settings.get("group", 1) != 1):
        return None
    if kind != "Conv" and not settings.get("transB"):
        w = w.swapaxes(0, 1)
    if bias and bias[0].shape[:-1] not in ((), (1,)):
        return None
    alpha, beta = (np.float32(settings.get(name, 1)) for name in ("alpha", "beta"))
    return Layer(node, w if alpha == 1 else w * alpha, np.resize(bias[0], len(w)) * beta if bias else None)


def find_layers(graph: Graph) -> list[Layer]:
    return [layer for node in all_nodes(graph.nodes) if (layer := _layer_of(graph, node))]


def _channel_map(graph: Graph, node: NodeProto, layer: Layer) -> tuple[Array, Array] | None:
    """The scale and the shift by which a node maps each of the layer's channels."""
    kind, channels, rank = kind_of(node), len(layer.weights), layer.weights.ndim
    others = [name for name in node.input if name != layer.output]
    if len(others) != len(node.input) - 1 or not all(name in graph.weights for name in others):
        return None
    arrays, settings = [graph.weights[name].astype(FLOAT64) for name in others], attributes_of(node)
    if kind == "BatchNormalization" and len(node.output) == 1 and not settings.get("training_mode"):
        scale, shift, mean, variance = arrays
        scale = scale / np.sqrt(variance + settings.get("epsilon", 1e-5))
        return scale, shift - mean * scale
    if kind not in ("Mul", "Add"):
        return None
    shape = (1,) * (rank - arrays[0].ndim) + arrays[0].shape
    if shape not in ((1,) * rank, (1, channels) + (1,) * (rank - 2)):
        return None
    values = np.resize(arrays[0], channels)
    return (values, np.zeros(channels)) if kind == "Mul" else (np.ones(channels), values)


def _pools_alike(conv: NodeProto, pool: NodeProto, weights: Array) -> bool:
    """Whether a convolution and the average after it can change places."""
    settings = [attributes_of(node) for node in (conv, pool)]
    unpadded = all(
        not any(each.get("pads", ())) and each.get("auto_pad", b"NOTSET") in (b"NOTSET", b"VALID") for each in settings
    )
    pointwise = weights.size == math.prod(weights.shape[:2]) and max(settings[0].get("strides", [1])) == 1
    shrinks = max(settings[1].get("strides", [1])) > 1 and not settings[1].get("ceil_mode")
    return kind_of(pool) == "AveragePool" and unpadded and pointwise and shrinks


def pool_first(graph: Graph) -> None:
    """Averages before a pointwise convolution instead of after it, which an engine cannot do once it is rounded."""
    readers, measured, moved = graph.readers(), _measured(graph), {}
    for node in graph.nodes:
        layer = _layer_of(graph, node) if kind_of(node) == "Conv" else None
        if not layer or len(readers[layer.output]) != 1 or layer.output in measured:
            continue
        (pool,) = readers[layer.output]
        if _pools_alike(node, pool, layer.weights):
            pooled = graph.name(pool.output[0], "pooled")
            moved[layer.output] = rewired(pool, [layer.input], [pooled])
            moved[pool.output[0]] = rewired(node, [pooled, *node.input[1:]], pool.output)
    graph.nodes = [moved.get(node.output[0], node) for node in graph.nodes]


def _measured(graph: Graph) -> set[str]:
    return {node.input[0] for node in graph.nodes if kind_of(node) == "Shape"}


def fold_norms(graph: Graph) -> None:
    """Moves each BatchNormalization, and each Mul and Add by channel, into the convolution or Gemm before it."""
    readers, nodes, folded = graph.readers(), [], set()
    measured = _measured(graph)
    for node in graph.nodes:
        layer = first = _layer_of(graph, node) if kind_of(node) in (*CONVOLUTIONS, "Gemm") else None
        while layer and len(readers[layer.output]) == 1 and layer.output not in measured:
            (after,) = readers[layer.output]
            if not (found := _channel_map(graph, after, layer)):
                break
            scale, shift = found
            weights = (layer.weights.T * scale).T.astype(FLOAT32)
            bias = (shift if layer.bias is None else layer.bias * scale + shift).astype(FLOAT32)
            layer = replace(layer, node=rewired(layer.node, outputs=after.output), weights=weights, bias=bias)
            folded.add(layer.output)
        if layer and layer is not first and layer.bias is not None:
            constants = map(graph.constant, (layer.weights.swapaxes(0, layer.channel_axis), layer.bias))
            nodes.append(layer.node_on([layer.input, *constants], layer.output))
        elif folded.isdisjoint(node.output):
            nodes.append(node)
    graph.nodes = nodes
