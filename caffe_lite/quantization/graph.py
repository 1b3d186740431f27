"""An ONNX model whose weights are arrays, so that variants of it are cheap to make and to run."""

from __future__ import annotations

import copy
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper, version_converter

from caffe_lite.onnx.exporting.weights import add_weights, write_model
from caffe_lite.onnx.files import Source
from caffe_lite.onnx.importing import translate
from caffe_lite.onnx.importing.translation import opset_of
from caffe_lite.onnx.inference import CODES
from caffe_lite.onnx.model import ImportedModel
from caffe_lite.ops.schema.dtypes import BYTES, UINT8, Array, DType

MICROSOFT = "com.microsoft"
_PLAIN = {code for dtype, code in CODES.items() if dtype != BYTES}


def kind_of(node: NodeProto) -> str:
    return str(node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}")


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def bodies_of(node: NodeProto) -> list[GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """With those in branches and loops."""
    for node in nodes:
        yield node
        for body in bodies_of(node):
            yield from all_nodes(body.node)


def _reads(node: NodeProto) -> list[str]:
    inner = [name for body in bodies_of(node) for each in body.node for name in _reads(each)]
    return [*node.input, *inner, *(y.name for body in bodies_of(node) for y in body.output)]


def _embed(source: Source, tensor: TensorProto, raw: Array | None = None) -> None:
    """Puts data that is held elsewhere into the message."""
    if raw is not None:
        tensor.raw_data = raw.tobytes()
    elif tensor.data_location == TensorProto.EXTERNAL:
        array = source.array(tensor).astype(helper.tensor_dtype_to_np_dtype(tensor.data_type))
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


class Graph:
    """Nodes are never changed in place. Variants share `weights`, and each takes from it what it reads."""

    def __init__(self, source: Source) -> None:
        self._frame, graph = source.proto, source.proto.graph
        self.weights: dict[str, Array] = {}
        self._by_content: dict[object, str] = {}
        constants, others = {tensor.name for tensor in graph.initializer}, []
        for at, tensor in enumerate(graph.initializer):
            if tensor.data_type in _PLAIN:
                self.weights[tensor.name] = source.array(tensor, source.raw.get(at))
            else:
                _embed(source, tensor, source.raw.get(at))
                others.append(tensor)
        for node in all_nodes(graph.node):
            for attribute in node.attribute:
                for tensor in (attribute.t, *attribute.g.initializer):
                    _embed(source, tensor)
        inputs = [x for x in graph.input if x.name not in constants]
        self.outputs = [y.name for y in graph.output]
        names = [*constants, *(x.name for x in inputs), *(y for node in all_nodes(graph.node) for y in node.output)]
        self._separator = "::"
        while any(self._separator in name for name in names):
            self._separator += ":"
        self.nodes = [node for node in graph.node if not self._fold(node)]
        for field in ("initializer", "input", "node", "value_info"):
            graph.ClearField(field)
        graph.initializer.extend(others)
        graph.input.extend(inputs)
        self._frame.ir_version = max(self._frame.ir_version, 7)

    def _fold(self, node: NodeProto) -> bool:
        """Makes a weight of a Constant, or of another weight's copy or transpose."""
        kind, settings = kind_of(node), attributes_of(node)
        if node.output[0] in self.outputs:
            return False
        if kind == "Constant" and "value" in settings and settings["value"].data_type in _PLAIN:
            self.weights[node.output[0]] = numpy_helper.to_array(settings["value"])
        elif kind in ("Identity", "Transpose") and (x := self.weights.get(node.input[0])) is not None:
            self.weights[node.output[0]] = x if kind == "Identity" else x.transpose(settings.get("perm"))
        return node.output[0] in self.weights

    def require_opset(self, least: int) -> None:
        if (opset := opset_of(self._frame.opset_import)) >= least:
            return
        proto, weights = self._assemble(self.nodes, self.outputs)
        small = {name: array for name, array in weights.items() if array.size <= 1024}  # a conversion may read these
        add_weights(proto, small)
        for name in weights.keys() - small.keys():
            proto.graph.input.append(
                helper.make_tensor_value_info(name, CODES[weights[name].dtype], weights[name].shape)
            )
        try:
            converted = version_converter.convert_version(proto, least)
        except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
            raise ValueError(f"the model's opset {opset} cannot be raised to {least}: {error}") from None
        known = {*weights, *(tensor.name for tensor in self._frame.graph.initializer)}
        self.weights.update(
            {w.name: numpy_helper.to_array(w) for w in converted.graph.initializer if w.name not in known}
        )
        self.nodes = [node for node in converted.graph.node if not self._fold(node)]
        self._frame.ClearField("opset_import")
        self._frame.opset_import.extend(converted.opset_import)

    def name(self, base: str, role: str) -> str:
        """One that the original doesn't have."""
        return f"{base}{self._separator}{role}"

    def constant(self, array: Array) -> str:
        """Equal arrays get one name, so layers that shared a weight still do."""
        array = np.asarray(array, order="C")
        key = array.dtype, array.shape, hashlib.sha256(array.data).digest()
        name = self._by_content.setdefault(key, self.name("constant", str(len(self._by_content))))
        self.weights.setdefault(name, array)
        return name

    def zero_points(self, integers: str, dtype: DType, count: int) -> str:
        """Each weight has its own: ONNX Runtime fails on shared ones when it is asked for exact sums on AVX2."""
        name = self.name(integers, f"zeros{count}")
        self.weights[name] = np.zeros(count, dtype)
        return name

    def readers(self) -> dict[str, list[NodeProto]]:
        """Of each value's items, as opposed to its shape. An empty node stands for the caller."""
        found = defaultdict(list, {name: [NodeProto()] for name in self.outputs})
        for node in self.nodes:
            for name in () if kind_of(node) == "Shape" else _reads(node):
                found[name].append(node)
        return found

    def _assemble(self, nodes: Sequence[NodeProto], outputs: Sequence[str]) -> tuple[onnx.ModelProto, dict[str, Array]]:
        """The model without its weights, and those. What the outputs don't need is left out."""
        needed, live = set(outputs), []
        for node in reversed(nodes):
            if needed.intersection(node.output):
                needed.update(filter(None, _reads(node)))
                live.append(node)
        proto = copy.deepcopy(self._frame)
        proto.graph.node.extend(reversed(live))
        if list(outputs) != self.outputs:
            proto.graph.ClearField("output")
            proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        if MICROSOFT in {node.domain for node in all_nodes(live)} - {each.domain for each in proto.opset_import}:
            proto.opset_import.add(domain=MICROSOFT, version=1)
        return proto, {name: array for name, array in self.weights.items() if name in needed}

    def load(self, nodes: Sequence[NodeProto], outputs: Sequence[str] | None = None) -> ImportedModel:
        proto, weights = self._assemble(nodes, outputs or self.outputs)
        source = Source(proto)
        for name, array in weights.items():
            source.raw[len(proto.graph.initializer)] = np.ascontiguousarray(array).reshape(-1).view(UINT8)
            proto.graph.initializer.add(name=name, data_type=CODES[array.dtype], dims=array.shape)
        return ImportedModel(translate(source))

    def weight_bytes(self, nodes: Sequence[NodeProto]) -> int:
        """A weight and its transpose count once."""
        return sum({w.ctypes.data: w.nbytes for w in self._assemble(nodes, self.outputs)[1].values()}.values())

    def write(self, nodes: Sequence[NodeProto], path: Path) -> None:
        write_model(*self._assemble(nodes, self.outputs), path)


def rewired(node: NodeProto, inputs: Iterable[str] | None = None, outputs: Iterable[str] | None = None) -> NodeProto:
    made = copy.deepcopy(node)
    made.input[:] = node.input if inputs is None else inputs
    made.output[:] = node.output if outputs is None else outputs
    return made
