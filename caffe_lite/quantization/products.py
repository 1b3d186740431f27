"""Quantization that replaces each product and table on its own: dynamic, or of the weights alone."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, partial

from onnx import NodeProto, TensorProto
from onnx.helper import make_node

from caffe_lite.ops.schema.dtypes import INT8
from caffe_lite.quantization.graph import MICROSOFT, Graph, bodies_of
from caffe_lite.quantization.layers import Layer
from caffe_lite.quantization.rounding import BLOCK, by_block, by_channel
from caffe_lite.quantization.static import weights_node


class Products:
    def __init__(self, graph: Graph, *, dynamic: bool, bits: int) -> None:
        self._graph = graph
        self._product = self._dynamic if dynamic else self._four_bits if bits == 4 else self._eight_bits
        self._in_place = cache(lambda layer: self.alone(layer, layer.output))

    def _table(self, layer: Layer, output: str) -> Iterator[NodeProto]:
        """Only the rows that are read become floats."""
        name, (integers, scales) = partial(self._graph.name, output), by_channel(layer.weights)
        yield make_node("Gather", [self._graph.constant(integers), layer.input], [name("rows")])
        yield make_node("Gather", [self._graph.constant(scales[:, None]), layer.input], [name("scales")])
        yield make_node("Cast", [name("rows")], [name("floats")], to=TensorProto.FLOAT)
        yield make_node("Mul", [name("floats"), name("scales")], [output])

    def _dynamic(self, layer: Layer, output: str) -> Iterator[NodeProto]:
        name, constant = partial(self._graph.name, output), self._graph.constant
        x, scale, zero = (self._graph.name(layer.input, role) for role in ("integers", "scale", "zero"))
        integers, scales = by_channel(layer.weights)
        w = constant(integers.T)
        zeros = self._graph.zero_points(w, INT8, len(scales))
        yield make_node("DynamicQuantizeLinear", [layer.input], [x, scale, zero])
        yield make_node("MatMulInteger", [x, w, zero, zeros], [name("sums")])
        yield make_node("Cast", [name("sums")], [name("floats")], to=TensorProto.FLOAT)
        yield make_node("Mul", [scale, constant(scales)], [name("scales")])
        yield make_node("Mul", [name("floats"), name("scales")], [output])

    def _eight_bits(self, layer: Layer, output: str) -> Iterator[NodeProto]:
        yield (weights := weights_node(self._graph, layer, *by_channel(layer.weights)))
        yield layer.node_on([layer.input, weights.output[0]], output)

    def _four_bits(self, layer: Layer, output: str) -> Iterator[NodeProto]:
        (codes, scales), (columns, depth) = by_block(layer.weights), layer.weights.shape
        inputs = [layer.input, self._graph.constant(codes), self._graph.constant(scales.ravel())]
        yield make_node("MatMulNBits", inputs, [output], domain=MICROSOFT, K=depth, N=columns, bits=4, block_size=BLOCK)

    def alone(self, layer: Layer, output: str) -> list[NodeProto]:
        if layer.kind == "Gather":
            return list(self._table(layer, output))
        if layer.bias is None:
            return list(self._product(layer, output))
        product = self._graph.name(output, "product")
        return [*self._product(layer, product), make_node("Add", [product, self._graph.constant(layer.bias)], [output])]

    def _replaced(
        self, nodes: Iterable[NodeProto], layers: Mapping[bytes, list[NodeProto]], outer: set[str]
    ) -> list[NodeProto]:
        """Products of one input share its DynamicQuantizeLinear. `outer` is what the graphs around this one have."""
        result, written = [], set(outer)
        for node in nodes:
            if bodies_of(node):
                result.append(made := copy.deepcopy(node))
                for body in bodies_of(made):
                    inner = self._replaced(body.node, layers, written)
                    body.ClearField("node")
                    body.node.extend(inner)
            elif replacement := layers.get(node.SerializeToString()):
                added = [made for made in replacement if made.output[0] not in written]
                written.update(made.output[0] for made in added)
                result += added
            else:
                result.append(node)
        return result

    def nodes(self, layers: Collection[Layer]) -> list[NodeProto]:
        """Weights are dequantized in the main graph: ONNX Runtime fails to do so in a branch."""
        replacements = {layer.node.SerializeToString(): self._in_place(layer) for layer in layers}
        made = [node for nodes in replacements.values() for node in nodes]
        weights = {node.output[0]: node for node in made if node.op_type == "DequantizeLinear"}
        return [*weights.values(), *self._replaced(self._graph.nodes, replacements, set(weights))]
