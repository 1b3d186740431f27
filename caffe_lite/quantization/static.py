"""Static quantization: layers between DequantizeLinear and QuantizeLinear, with scales from samples."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

import numpy as np
from onnx import NodeProto
from onnx.helper import make_node

from caffe_lite.ops.engines.layers.integer import LARGEST_PAIR_SUM, Coding, largest_pair_sums
from caffe_lite.ops.schema.dtypes import FLOAT32, FLOAT64, INT32, UINT8, Array
from caffe_lite.quantization.graph import Graph, kind_of, rewired
from caffe_lite.quantization.layers import Layer
from caffe_lite.quantization.rounding import by_channel

_VIEWS = ("Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Identity")
_MOVERS = (*_VIEWS, "MaxPool")  # whose result has only values of its input
_CLAMPS = ("Relu", "Clip")
_SUMS = ("Add", "Sum")
_AVERAGES = ("AveragePool", "GlobalAveragePool")
_MOST_PLANES = 4  # channels of a first layer, which gains nothing by small pairs of weights
_LARGEST_BIAS = 2**30  # in steps; it leaves int32 room for the sum of products


def _carried(node: NodeProto) -> list[str]:
    """The inputs that it can take in 8 bits, if it is no layer."""
    kind = kind_of(node)
    if kind in ("Concat", *_SUMS):
        return list(node.input)
    return list(node.input[:1]) if kind in (*_MOVERS, *_CLAMPS, *_AVERAGES) and len(node.output) == 1 else []


class Placement:
    """Which tensors are 8-bit when these layers are: their inputs, and all that only leads from one to another."""

    def __init__(self, graph: Graph, layers: Collection[Layer]) -> None:
        self._nodes, self._readers = graph.nodes, graph.readers()
        self._outputs = {layer.output for layer in layers}
        self._carriers: dict[str, NodeProto] = {}  # by output: the nodes that read only what layers led to
        for node in graph.nodes:
            if (inputs := _carried(node)) and all(x in self._outputs or x in self._carriers for x in inputs):
                self._carriers[node.output[0]] = node
        self.narrow = {layer.input for layer in layers}
        for node in reversed(graph.nodes):
            y = node.output[0]
            if (y in self._outputs or y in self._carriers) and self.has_only_narrow_readers(y):
                self.narrow.add(y)
        self.coded = self.narrow - {node.output[0] for node in graph.nodes if self._is_fused(node)}

    def reads_narrow(self, node: NodeProto) -> bool:
        return any(y in self._outputs or (y in self._carriers and y in self.narrow) for y in node.output)

    def has_only_narrow_readers(self, name: str) -> bool:
        return bool(self._readers[name]) and all(map(self.reads_narrow, self._readers[name]))

    def _next_kind(self, name: str) -> str:
        """Of its one reader, if that passes it on in 8 bits."""
        readers = self._readers[name]
        is_carried = len(readers) == 1 and self.reads_narrow(readers[0]) and readers[0].output[0] in self._carriers
        return kind_of(readers[0]) if is_carried else ""

    def _is_fused(self, node: NodeProto) -> bool:
        """Whether engines run it and the next node as one."""
        y, kind = node.output[0], kind_of(node)
        if y in self._outputs or kind in _SUMS:
            return self._next_kind(y) in _CLAMPS
        return kind in _VIEWS and self._next_kind(y) in _VIEWS

    def codings(self, measured: Mapping[str, Coding]) -> dict[str, Coding]:
        """Nodes that only move or clamp values get one coding on both sides, so that they round nothing."""
        codings: dict[str, Coding] = {name: measured[name] for name in self.coded}
        for node in reversed(self._nodes):
            if (y := node.output[0]) in self.narrow and self._next_kind(y) in (*_MOVERS, "Relu", "Concat"):
                codings[y] = codings[self._readers[y][0].output[0]]
        for node in self._nodes:
            if kind_of(node) in _MOVERS and self.reads_narrow(node) and node.input[0] in codings:
                codings[node.output[0]] = codings[node.input[0]]
        return {name: codings[name] for name in self.coded}


def dequantized(graph: Graph, integers: Array, scales: Array, axis: int) -> NodeProto:
    x, scale = graph.constant(integers), graph.constant(scales)
    zeros = graph.zero_points(x, integers.dtype, len(scales))
    return make_node("DequantizeLinear", [x, scale, zeros], [graph.name(x, scale)], axis=axis)


def weights_node(graph: Graph, layer: Layer, integers: Array, scales: Array) -> NodeProto:
    """In the form that `Layer.node_on` takes."""
    return dequantized(graph, integers.swapaxes(0, layer.channel_axis), scales, layer.channel_axis)


class Static:
    def __init__(self, graph: Graph, codings: Mapping[str, Coding]) -> None:
        self._graph, self._codings = graph, codings

    def _rounded(self, x: str, coding: Coding, output: str) -> Iterator[NodeProto]:
        name, constant = self._graph.name(output, "integers"), self._graph.constant
        parameters = constant(np.array(coding.scale, FLOAT32)), constant(np.array(coding.zero, UINT8))
        yield make_node("QuantizeLinear", [x, *parameters], [name])
        yield make_node("DequantizeLinear", [name, *parameters], [output])

    def _layer(self, layer: Layer, x: str, coding: Coding, output: str) -> list[NodeProto]:
        graph, step = self._graph, np.float32(coding.scale)
        least: Array | float = 0 if layer.bias is None else abs(layer.bias.astype(FLOAT64)) / step / _LARGEST_BIAS
        if layer.weights.shape[1] > _MOST_PLANES:  # each of a pair may be rounded up by a half
            least = np.maximum(least, largest_pair_sums(layer.weights) / (LARGEST_PAIR_SUM - 1))
        integers, scales = by_channel(layer.weights, least)
        nodes = [weights_node(graph, layer, integers, scales)]
        if layer.bias is not None:
            nodes.append(dequantized(graph, np.rint(layer.bias / (scales * step)).astype(INT32), scales * step, 0))
        return [*nodes, layer.node_on([x, *(node.output[0] for node in nodes)], output)]

    def alone(self, layer: Layer, output: str) -> list[NodeProto]:
        x, coding = self._graph.name(output, "input"), self._codings[layer.input]
        return [*self._rounded(layer.input, coding, x), *self._layer(layer, x, coding, output)]

    def nodes(self, layers: Collection[Layer]) -> list[NodeProto]:
        graph, placement = self._graph, Placement(self._graph, layers)
        codings, by_output = placement.codings(self._codings), {layer.output: layer for layer in layers}
        rounded = {name: graph.name(name, "rounded") for name in codings}
        nodes: list[NodeProto] = []
        for name in sorted(codings.keys() - {y for node in graph.nodes for y in node.output}):
            nodes += self._rounded(name, codings[name], rounded[name])
        for node in graph.nodes:
            if layer := by_output.get(node.output[0]):
                nodes += self._layer(layer, rounded[layer.input], codings[layer.input], layer.output)
            elif placement.reads_narrow(node) or (
                kind_of(node) == "Shape" and placement.has_only_narrow_readers(node.input[0])
            ):
                nodes.append(rewired(node, [rounded.get(x, x) for x in node.input]))
            else:
                nodes.append(node)
            for y in filter(codings.__contains__, node.output):
                nodes += self._rounded(y, codings[y], rounded[y])
        return list({node.output[0]: node for node in nodes}.values())  # layers may share weights
