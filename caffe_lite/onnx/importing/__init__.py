"""An ONNX model as a net. `translation` walks it, and the modules that `catalogue` lists hold the rules."""

from __future__ import annotations

import graphlib
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from caffe_lite.onnx.description import describe
from caffe_lite.onnx.draft import Body, Dims, Term, UnsupportedError, name_all, need
from caffe_lite.onnx.files import Source
from caffe_lite.onnx.importing.builder import MOST_NODES
from caffe_lite.onnx.importing.translation import NEWEST_OPSET, Scope, Translator, opset_of
from caffe_lite.onnx.inference import BFLOAT16, term_of
from caffe_lite.onnx.metadata import declared_inputs
from caffe_lite.onnx.standard import protos, schemas
from caffe_lite.ops.schema.dtypes import CODES, FLOAT32, FLOAT64, Array, DType
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import add_numbers, make_operator
from caffe_lite.proto.wire import SplitNet
from caffe_lite.runtime.description import Description
from caffe_lite.runtime.inputs import record_inputs


class NeedsValuesError(UnsupportedError):
    """The model could be imported if these inputs of its graph were constant."""

    def __init__(self, message: str, names: Iterable[str]) -> None:
        super().__init__(message)
        self.names = list(dict.fromkeys(names))


class Imported(NamedTuple):
    net: caffe2_pb2.NetDef
    weights: dict[str, Array]
    inputs: dict[str, tuple[DType, Dims | None]]
    description: Description
    bfloat_outputs: frozenset[str]  # which the net gives as float32
    origins: dict[str, list[str]]  # by type of node, the names of the operators that it became

    def split_init_net(self) -> SplitNet:
        """With the weights as they are, not boxed in a message."""
        fills = [_fill(name, array) for name, array in self.weights.items()]
        return SplitNet(
            caffe2_pb2.NetDef(name=f"{self.net.name}_init", op=fills), dict(enumerate(self.weights.values()))
        )

    def init_net(self) -> caffe2_pb2.NetDef:
        net = caffe2_pb2.NetDef(name=f"{self.net.name}_init", external_output=self.weights)
        with np.errstate(all="ignore"):
            for name, array in self.weights.items():
                _add_exact_fill(net, name, array)
        return net


def _fill(name: str, like: Array) -> caffe2_pb2.OperatorDef:
    """Without its values."""
    dtype = None if like.dtype == FLOAT32 else CODES[like.dtype]
    return make_operator("GivenTensorFill", [], [name], {"shape": like.shape, "dtype": dtype})


def _add_fill(net: caffe2_pb2.NetDef, name: str, array: Array) -> None:
    """The values are written in place, since appending a message copies it."""
    net.op.append(_fill(name, array))
    add_numbers(net.op[-1].arg.add(name="values"), array)


def _add_exact_fill(net: caffe2_pb2.NetDef, name: str, array: Array) -> None:
    """A net holds only float32s, so a float64 is the sum of up to three."""
    _add_fill(net, name, array)
    if array.dtype == FLOAT64:
        rest = np.where(np.isfinite(array), array, 0)
        for _ in range(2):
            if (rest := np.asarray(rest - rest.astype(FLOAT32))).any():
                _add_fill(net, f"{name}/rest", rest)
                net.op.append(make_operator("Add", [name, f"{name}/rest"], [name]))
        need(np.array_equal(rest, rest.astype(FLOAT32)), f"the float64 weight {name!r} is beyond what a net can hold")


def _all_nodes(nodes: Iterable[protos.NodeProto]) -> Iterator[protos.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute[:]:
            if attribute.HasField("g"):
                yield from _all_nodes(attribute.g.node)


def _check_names(proto: protos.ModelProto) -> None:
    """Protobuf gives bytes for invalid UTF-8."""
    graph = proto.graph
    names = [graph.name, *(each.name for each in (*graph.input, *graph.output)), *(w.name for w in graph.initializer)]
    for node in _all_nodes([*graph.node, *(node for function in proto.functions for node in function.node)]):
        names += [node.op_type, node.domain, *node.output[:], *(attribute.name for attribute in node.attribute[:])]
    if bytes in map(type, names):
        raise ValueError("it is corrupt: it has a name that is not UTF-8")


def _check_size(translator: Translator, graph: protos.GraphProto) -> None:
    """A few functions that call each other can stand for any number of nodes."""
    bodies: dict[object, Iterable[protos.NodeProto]] = {
        None: graph.node,
        **{key: function.node for key, function in translator.functions.items()},
    }
    calls = {key: [(n.domain, n.op_type, n.overload) for n in _all_nodes(nodes)] for key, nodes in bodies.items()}
    counts: dict[object, int] = {}
    try:
        for key in graphlib.TopologicalSorter(calls).static_order():
            counts[key] = min(1 + sum(counts[called] for called in calls.get(key, ())), MOST_NODES + 1)
    except graphlib.CycleError:
        raise ValueError("its functions call themselves") from None
    need(counts[None] <= MOST_NODES, f"it has more than {MOST_NODES:,} nodes")


def translate(source: Source, values: Mapping[str, Array] | None = None) -> Imported:
    """`values` makes constants of inputs. UnsupportedError lists all that the operators here cannot express."""
    graph, opset = source.proto.graph, opset_of(source.proto.opset_import)
    newest = min(NEWEST_OPSET, schemas.schema_version_map()[""][1])
    need(
        opset <= newest,
        f"opset {opset} is unsupported: the newest that caffe_lite and this onnx package know is {newest}",
    )
    _check_names(source.proto)
    translator = Translator(source)
    _check_size(translator, graph)
    b, scope, inputs = translator.net, Scope({}, opset), []
    translator.add_weights(graph, scope, source.raw)
    scope.values.update({name: Term(b, a.dtype, a.shape, a, name) for name, a in (values or {}).items()})
    for declared in graph.input:
        if declared.name not in scope.values:
            try:
                x = term_of(b, declared.type)
            except UnsupportedError as error:
                translator.refuse("an input", error, declared.name)
                x = Term(b)
            x.name, scope.values[declared.name] = declared.name, x
            inputs.append(x)
            if declared.type.tensor_type.elem_type == BFLOAT16:
                translator.floats.bfloats.add(x)
    results = translator.add_graph(graph, scope)
    if any(term.element is None for term in (*inputs, *results)):
        try:
            b.raise_refusals("the model cannot be imported")
        except UnsupportedError as error:
            if translator.other_refusals or not set(translator.not_constant) <= set(inputs):
                raise
            raise NeedsValuesError(str(error), (x.name for x in translator.not_constant)) from None
    bfloat_outputs = frozenset(
        declared.name
        for declared, y in zip(graph.output, results)
        if (code := declared.type.tensor_type.elem_type) == BFLOAT16 or (not code and y in translator.floats.bfloats)
    )
    outputs: dict[str, Term] = {}
    for declared, y in zip(graph.output, results):
        if declared.name not in outputs:
            y = b.copy(y) if y in outputs.values() or (y in inputs and y.name != declared.name) else y
            y.name, outputs[declared.name] = declared.name, y
    b.body.results = [outputs[declared.name] for declared in graph.output]
    terms = b.body.prune()
    name_all(terms, [*inputs, *b.body.results])
    weights = {term.name: term.array for term in terms if term.array is not None}
    net = _net(b.body, graph.name or "model")
    net.external_input.extend([*(x.name for x in inputs), *weights])
    net.external_output.extend(y.name for y in b.body.results)
    b.body, b.expected, b.nibbles = Body(), [], set()  # terms and their draft refer to each other, and hold weights
    types = {x.name: (x.dtype, x.shape) for x in inputs}
    record_inputs(net, declared_inputs(types, source.proto))
    kept = set(terms)
    origins = {kind: [y.name for y in made if y in kept] for kind, made in translator.origins.items()}
    return Imported(net, weights, types, describe(source.proto), bfloat_outputs, origins)


def _net(body: Body, name: str) -> caffe2_pb2.NetDef:
    net = caffe2_pb2.NetDef(name=name)
    for node in body.nodes:
        settings = {key: _net(value, key) if isinstance(value, Body) else value for key, value in node.settings.items()}
        inputs, outputs = [x.name for x in node.inputs if x], [y.name for y in node.outputs]
        net.op.append(make_operator(node.kind, inputs, outputs, settings))
    return net
