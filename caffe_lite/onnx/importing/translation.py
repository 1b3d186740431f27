"""Walks an ONNX graph, and has each node's rule add operators. A node without a rule may stand for a function's."""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from caffe_lite.onnx.draft import MISFITS, Dims, MisfitError, Term, UnknownTypeError, UnsupportedError, need
from caffe_lite.onnx.files import Source
from caffe_lite.onnx.importing.builder import WIDER, Function, NetDraft, NotConstantError, Rule
from caffe_lite.onnx.importing.catalogue import find_rule
from caffe_lite.onnx.importing.narrow import NarrowFloats
from caffe_lite.onnx.importing.ordering import in_order
from caffe_lite.onnx.inference import (
    BFLOAT16,
    FOUR_BITS,
    NO_STRINGS,
    Answers,
    Attributes,
    Inputs,
    dims_of,
    infer,
    plain_node,
    schema_of,
    term_of,
    type_of,
)
from caffe_lite.onnx.standard import protos, schemas
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, Array, name_of

if TYPE_CHECKING:
    from caffe_lite.onnx.importing.microsoft import Extension

# A node of an earlier opset is taken if its operator was the same in this one.
OLDEST_OPSET, NEWEST_OPSET = 7, 29
STANDARD = ("", "ai.onnx")
DEEPEST = 32
_READ_NIBBLES = ("DequantizeLinear", "GatherBlockQuantized")
_ON_STRINGS = ("RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer", "Tokenizer")
_NO_CLASSICAL_MODELS = "ai.onnx.ml, the operators of scikit-learn's models, is outside the scope of caffe_lite"

Declarations = Mapping[str, protos.ValueInfoProto]


class Scope(NamedTuple):
    """Where nodes stand: the values in sight, the opset, and the attributes and operator of a function's call."""

    values: MutableMapping[str, Term]
    opset: int
    attributes: Attributes = {}
    caller: protos.NodeProto | None = None
    depth: int = 0
    is_trial: bool = False  # its values are stand-ins, of which less may be known


def opset_of(imported: Iterable[protos.OperatorSetIdProto], default: int = 0) -> int:
    opset = next((each.version for each in imported if each.domain in STANDARD), default)
    need(0 <= opset < 2**31, f"opset {opset} is unsupported")
    return opset


def _kind(node: protos.NodeProto) -> str:
    return node.op_type if node.domain in STANDARD else f"{node.domain}.{node.op_type}"


def _schema_for(node: protos.NodeProto, scope: Scope) -> Any:
    return schema_of(node.op_type, scope.opset) if node.domain in STANDARD else None


def _extension_for(node: protos.NodeProto) -> Extension:
    from caffe_lite.onnx.importing.microsoft import EXTENSIONS

    need(_kind(node) in EXTENSIONS, "unsupported operator")
    return EXTENSIONS[_kind(node)]


def _is_control(node: protos.NodeProto) -> bool:
    from caffe_lite.onnx.importing import control

    return node.op_type in control.RULES


@cache
def _parameters(function: Function) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)


@cache
def _attributes_taken(rule: Rule | None, kind: str, opset: int) -> set[str]:
    defined = set(schema_of(kind, opset).attributes)
    return defined & {*_parameters(rule.function), *rule.attributes} if rule else defined


class Translator:
    def __init__(self, source: Source) -> None:
        self.source, self.net = source, NetDraft()
        self.functions = {(each.domain, each.name, each.overload): each for each in source.proto.functions}
        self.not_constant: list[Term] = []  # what rules needed the values of
        self.other_refusals = False
        self.origins: dict[str, list[Term]] = {}  # by type of node, the first outputs of the operators that it became
        self._answers: Answers = {}
        self.floats = NarrowFloats(self.net)
        self._stand_ins: dict[Term, Term] = {}  # what the outputs of refused nodes would have been like

    def add_weights(self, graph: protos.GraphProto, scope: Scope, raw: Mapping[int, Array]) -> None:
        for index, stored in enumerate(graph.initializer):
            try:
                scope.values[stored.name] = self._constant(stored, stored.name, raw.get(index))
            except UnsupportedError as error:
                self.refuse("a weight", error, stored.name)
                scope.values[stored.name] = Term(self.net)
        for sparse in graph.sparse_initializer:
            self.refuse("a weight", UnsupportedError("sparse tensors are unsupported"), sparse.values.name)
            scope.values[sparse.values.name] = Term(self.net)

    def _constant(self, stored: protos.TensorProto, name: str, raw: Array | None = None) -> Term:
        try:
            array = (self.source.nibbles if stored.data_type in FOUR_BITS else self.source.array)(stored, raw)
        except UnsupportedError:
            raise
        except (ValueError, OverflowError) as error:
            raise ValueError(f"tensor {name!r}: {error}") from None
        self.net.budget.grant(array.nbytes)
        term = Term(self.net, array.dtype, array.shape, array, name)
        if stored.data_type == BFLOAT16:
            self.floats.bfloats.add(term)
        elif stored.data_type in FOUR_BITS:
            self.net.nibbles.add(term)
        return term

    def refuse(self, kind: str, error: Exception, output: str) -> None:
        self.net.refuse(kind, error, output)
        if isinstance(error, NotConstantError):
            self.not_constant.append(error.term)
        else:
            self.other_refusals = True

    def add_graph(self, graph: protos.GraphProto, scope: Scope) -> list[Term]:
        """Gives its outputs. Of the shapes that it declares for its inner values, only a missing rank is taken."""
        self._add_nodes(graph.node, scope, {each.name: each for each in (*graph.value_info, *graph.output)})
        return [self._value(scope, each.name) for each in graph.output]

    def _value(self, scope: Scope, name: str) -> Term:
        if name not in scope.values:
            raise ValueError(f"{name!r} is used before anything computes it")
        return scope.values[name]

    def _input(self, scope: Scope, name: str) -> Term | None:
        """None for one that the node leaves out, or that the call of its function does."""
        return None if not name or (scope.caller and name not in scope.values) else self._value(scope, name)

    def _add_nodes(self, nodes: Sequence[protos.NodeProto], scope: Scope, declared: Declarations) -> None:
        for node in in_order(nodes[:], scope.values):
            count = len(self.net.body.nodes)
            results = self._for_each_rank(node, scope)
            made = (y for added in self.net.body.nodes[count:] for y in added.outputs[:1])
            self.origins.setdefault(node.op_type, []).extend(made)
            outputs = list(zip(node.output[:], results))
            if any(name and y.element is None for name, y in outputs):
                self._look_past(node, results, scope, declared)
            for name, y in outputs:
                scope.values[name] = y
                y.name = y.name or ("".join(scope.caller.output[:1]) if scope.caller else name)
                if y.shape is None and not y.choices and name in declared:
                    dims = dims_of(declared[name].type)
                    y.shape = None if dims is None else (None,) * len(dims)

    def _look_past(self, node: protos.NodeProto, results: Sequence[Term], scope: Scope, declared: Declarations) -> None:
        """For a node that is refused or follows one: finds its outputs' types, so that later nodes can be checked.

        They come from its rule on stand-ins, from ONNX's inference, or from what the graph declares.
        """
        given = {name: scope.values[name] for name in node.input if name and name in scope.values}
        stand_ins = {name: self._stand_ins.get(x, x) for name, x in given.items()}
        inner = scope._replace(values=ChainMap(stand_ins, scope.values), is_trial=True)
        found: Sequence[Term | None] = [None] * len(results)
        if stand_ins != given:
            with self.net.branch():
                found = [y if y.element is not None else None for y in self._outputs(node, inner)]
        if not any(found) and (schema := _schema_for(node, scope)):
            inputs = [stand_ins.get(name) for name in node.input]
            attributes = {each.name: each for each in node.attribute}
            with suppress(UnknownTypeError, *MISFITS):
                found = infer(self.net, schema, node, inputs, attributes, scope.opset)
        for name, y, like in zip(node.output, results, found):
            with suppress(UnsupportedError):
                self._stand_ins[y] = like or term_of(self.net, declared.get(name, protos.ValueInfoProto()).type)

    def _for_each_rank(self, node: protos.NodeProto, scope: Scope) -> list[Term]:
        """Where an input's rank depends on a branch, so does the node. The compiler keeps the form that applies."""
        b = self.net
        name = next((name for name in node.input[:] if name in scope.values and scope.values[name].choices), None)
        if not name or scope.depth >= DEEPEST:
            return self._outputs(node, scope)
        x = scope.values[name]

        def with_shape(shapes: Sequence[Dims]) -> list[Term]:
            if len(shapes) > 1:
                is_first = b.EQ(b.Size(b.Shape(x)), len(shapes[0]))
                return b.choose(is_first, partial(with_shape, shapes[:1]), partial(with_shape, shapes[1:]))
            known = b.Copy(x)
            known.shape = shapes[0]
            inner = scope._replace(values=ChainMap({name: known}, scope.values), depth=scope.depth + 1)
            return self._for_each_rank(node, inner)

        return self._refusing(node, scope, partial(with_shape, list(x.choices.values())))

    def _outputs(self, node: protos.NodeProto, scope: Scope) -> list[Term]:
        def add() -> Sequence[Term]:
            self.net.count_node()
            if self.net.nibbles and not self.net.nibbles.isdisjoint(map(scope.values.get, node.input)):
                need(node.op_type in _READ_NIBBLES, f"only {' and '.join(_READ_NIBBLES)} can read 4-bit integers")
            results = self._results(node, scope)
            for index in range(len(results), len(node.output)):
                need(not node.output[index], f"its output {index} is unsupported")
            return results

        return self._refusing(node, scope, add)

    def _refusing(self, node: protos.NodeProto, scope: Scope, add: Callable[[], Sequence[Term]]) -> list[Term]:
        """A term for each of the node's outputs, which has no type if the node is refused."""
        results: Sequence[Term] = []
        try:
            results = add()
        except UnknownTypeError:
            pass
        except MISFITS as error:
            kind = _kind(node) + (f" within {scope.caller.op_type}" if scope.caller else "")
            output = "".join((scope.caller or node).output[:1])
            if self.net.misfits is not None and isinstance(error, MisfitError):
                self.net.misfits.append(f"{kind} (writing {output!r}): {error}")
            elif not scope.is_trial or type(error) is UnsupportedError:  # any other may be the stand-ins' fault
                self.refuse(kind, error, output)
        return [results[at] if at < len(results) else Term(self.net) for at in range(len(node.output))]

    def _results(self, node: protos.NodeProto, scope: Scope) -> Sequence[Term]:
        inputs = [self._input(scope, name) for name in node.input[:]]
        found = {a.name: scope.attributes.get(a.ref_attr_name) if a.ref_attr_name else a for a in node.attribute[:]}
        attributes = {name: attribute for name, attribute in found.items() if attribute is not None}
        if function := self.functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, node, inputs, {a.name: a for a in function.attribute_proto} | attributes, scope)
        need(node.domain != "ai.onnx.ml", _NO_CLASSICAL_MODELS)
        need(node.op_type not in _ON_STRINGS, NO_STRINGS)
        if not (schema := _schema_for(node, scope)):
            return self._by_extension(_extension_for(node), node, inputs, attributes)
        if node.op_type == "Constant":
            return [self._literal(attributes, "".join(node.output))]
        rule = find_rule(node.op_type)
        if rule is None and _is_control(node):
            return self._control(schema, inputs, attributes, scope)
        is_defined = schema.has_function or schema.has_context_dependent_function
        need(rule or is_defined, "unsupported operator")
        first = inputs[0].element if inputs and inputs[0] else None
        if rule and is_defined and first is not None and first == FLOAT64 and not rule.takes(FLOAT64):
            rule = None
        if scope.opset < OLDEST_OPSET:
            current = schemas.get_schema(node.op_type, OLDEST_OPSET).since_version == schema.since_version
            need(current, f"its form in opset {scope.opset} is unsupported")
        known = _attributes_taken(rule, node.op_type, scope.opset)
        for name in attributes:
            need(name in known, f"unsupported attribute {name!r}")
        if rule is None:
            return self._by_definition(schema, node, inputs, attributes, scope)
        return self._by_rule(rule, schema, node, inputs, attributes, scope)

    def _by_rule(
        self, rule: Rule, schema: Any, node: protos.NodeProto, inputs: Inputs, attributes: Attributes, scope: Scope
    ) -> list[Term]:
        b, first = self.net, inputs[0] if inputs else None
        if first and not rule.takes(first.dtype):
            raise UnsupportedError(f"dtype {name_of(first.dtype)} is unsupported")
        b.version = schema.since_version
        b.expected = infer(b, schema, node, inputs, attributes, scope.opset, self._answers)
        if first and node.op_type in ("Cast", "CastLike") and (target := b.expected[0]):
            to_bfloat = attributes["to"].i == BFLOAT16 if "to" in attributes else inputs[1] in self.floats.bfloats
            return [self.floats.cast(first, target.dtype, to_bfloat=to_bfloat)]
        moves = FLOAT16 in rule.dtypes
        operands = self.floats.operands(node.op_type, inputs, b.expected[0], moves=moves)
        if first and first.dtype not in rule.dtypes:
            operands = [x and b.cast(x, WIDER.get(x.dtype, x.dtype)) for x in operands]
        given = rule.function(b, *operands, **{name: self._setting(each) for name, each in attributes.items()})
        results = list(map(self._conform, [given] if isinstance(given, Term) else given, b.expected))
        self.floats.note(inputs, results, moves=moves)
        return results

    def _by_extension(
        self, extension: Extension, node: protos.NodeProto, inputs: Inputs, attributes: Attributes
    ) -> list[Term]:
        b, inputs = self.net, extension.checked(inputs, attributes)
        if any(x and x.element is None for x in inputs):
            raise UnknownTypeError
        b.version, b.expected = 1, [Term(b) if name else None for name in node.output]
        operands = [x and self.floats.wide(x) for x in inputs]
        given = extension.function(b, *operands, **{name: self._setting(each) for name, each in attributes.items()})
        results = [given] if isinstance(given, Term) else list(given)
        if (like := inputs[extension.like]) and like.dtype == FLOAT16:
            floats = [at for at, y in enumerate(results) if y.dtype == FLOAT32 and at not in extension.statistics]
            return [self.floats.narrow(y) if at in floats else y for at, y in enumerate(results)]
        self.floats.note(inputs, results, moves=False)
        return results

    def _by_definition(
        self, schema: Any, node: protos.NodeProto, inputs: Inputs, attributes: Attributes, scope: Scope
    ) -> list[Term]:
        """Inlines the nodes that ONNX defines it by."""
        b, plain = self.net, plain_node(node, inputs, attributes)
        expected = infer(b, schema, node, inputs, attributes, scope.opset)
        inputs = [x and self.floats.wide(x) for x in inputs]
        stated = {name: protos.AttributeProto.FromString(a._default_value) for name, a in schema.attributes.items()}
        defaults = {name: attribute for name, attribute in stated.items() if attribute.type}
        results = self._call(
            _definition(schema, plain, inputs, scope.opset), node, inputs, {**defaults, **attributes}, scope
        )
        return [self.floats.narrow(y) if want and want.dtype == FLOAT16 else y for y, want in zip(results, expected)]

    def _conform(self, y: Term, inferred: Term | None) -> Term:
        """Gives a rule's result ONNX's dtype, and whichever of ONNX's sizes it lacks."""
        if inferred is None or not y.is_tensor:
            return y
        y = self.floats.narrow(y) if inferred.dtype == FLOAT16 else self.net.cast(y, inferred.dtype)
        if y.shape is None:
            y.shape = None if y.choices else inferred.shape
        elif inferred.shape is not None and inferred.rank == y.rank:
            y.shape = tuple(other if own is None else own for own, other in zip(y.shape, inferred.shape))
        return y

    def _setting(self, attribute: protos.AttributeProto) -> Any:
        match protos.AttributeProto.AttributeType.Name(attribute.type):
            case "INT":
                return attribute.i
            case "FLOAT":
                return attribute.f
            case "STRING":
                return attribute.s.decode()
            case "INTS":
                return attribute.ints[:]
            case "FLOATS":
                return list(attribute.floats)
            case "STRINGS":
                return [text.decode() for text in attribute.strings]
            case "TENSOR":
                return self.floats.wide(self._constant(attribute.t, attribute.name))
            case "TYPE_PROTO":
                return attribute.tp
            case kind:
                raise UnsupportedError(f"its attribute {attribute.name!r} cannot be of the type {kind.lower()}")

    def _literal(self, attributes: Attributes, output: str) -> Term:
        need(len(attributes) == 1, "it must have one attribute")
        ((name, attribute),) = attributes.items()
        if name == "value":
            return self._constant(attribute.t, output)
        need(name.rstrip("s") in ("value_float", "value_int"), f"unsupported attribute {name!r}")
        return self.net.constant(np.array(self._setting(attribute), FLOAT32 if "float" in name else INT64))

    def _call(
        self,
        function: protos.FunctionProto,
        node: protos.NodeProto,
        inputs: Inputs,
        attributes: Attributes,
        scope: Scope,
    ) -> list[Term]:
        values = {name: term for name, term in zip(function.input, inputs) if term}
        opset = opset_of(function.opset_import, scope.opset)
        inner = Scope(values, opset, attributes, scope.caller or node, scope.depth + 1, scope.is_trial)
        # It could use one any number of times, which the count of the model's nodes would miss.
        need(not any(each.HasField("g") for each in attributes.values()), "a function cannot take a graph")
        need(inner.depth <= DEEPEST, f"functions nest more than {DEEPEST} deep")
        self._add_nodes(function.node, inner, {})
        return [
            self._value(inner, name) if used else Term(self.net) for name, used in zip(function.output, node.output)
        ]

    def _inline(self, graph: protos.GraphProto, inputs: Sequence[Term], scope: Scope) -> list[Term]:
        need(scope.depth < DEEPEST, f"graphs nest more than {DEEPEST} deep")
        need(len(inputs) == len(graph.input), f"its graph takes {len(graph.input)} inputs, not {len(inputs)}")
        given = {declared.name: term for declared, term in zip(graph.input, inputs)}
        inner = scope._replace(values=ChainMap(given, scope.values), depth=scope.depth + 1)
        self.add_weights(graph, inner, {})
        return self.add_graph(graph, inner)

    def _control(self, schema: Any, inputs: Inputs, attributes: Attributes, scope: Scope) -> Sequence[Term]:
        from caffe_lite.onnx.importing import control

        for name in attributes:
            need(name in schema.attributes, f"unsupported attribute {name!r}")
        for name, declared in schema.attributes.items():
            need(name in attributes or not declared.required, f"it lacks the attribute {name!r}")
        settings = {
            name: control.Subgraph(each.g, partial(self._inline, each.g, scope=scope))
            if each.HasField("g")
            else self._setting(each)
            for name, each in attributes.items()
        }
        self.net.version = schema.since_version
        return control.RULES[schema.name](self.net, *inputs, **settings)


def _definition(schema: Any, node: protos.NodeProto, inputs: Inputs, opset: int) -> protos.FunctionProto:
    """The nodes that ONNX defines an operator by."""
    versions = schema.function_opset_versions or schema.context_dependent_function_opset_versions
    version = max((each for each in versions if each <= opset), default=min(versions))
    if schema.function_opset_versions:
        serialized = schema.get_function_with_opset_version(version)
    else:
        types = [type_of(term).SerializeToString() if term else b"" for term in inputs]
        serialized = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)
    need(serialized, "ONNX has no definition of it for these inputs")
    return protos.FunctionProto.FromString(serialized)
