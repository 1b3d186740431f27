"""The typed graph that the compiler rewrites. Every value is written once, so blob names play no part."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from caffe_lite.graph.weights import Weight
from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.engines.layers.base import Activation
from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import FLOAT32, Array
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.proto.arguments import make_operator

N = TypeVar("N", bound="Node")


@dataclass(eq=False)
class Value:
    """Its type is a Spec, whose sizes may be expressions. It is one of:

    - a constant, whose Spec is a Weight;
    - sizes, whose Spec has `items`. No node computes those;
    - an input, or a node's output. Where the shape depends on data the Spec is not `known`, and the graph ends before
      anything reads it.
    """

    spec: Spec
    # For a channels-last image that is part of a wider one: that image, and the first channel in it.
    home: tuple[Value, int] | None = None

    @classmethod
    def constant(cls, values: Array, device: str = "cpu") -> Value:
        """A new float32 one."""
        return cls(Weight(tensor_of(values.astype(FLOAT32), device)))

    @property
    def is_constant(self) -> bool:
        return self.spec.is_constant

    def root(self) -> tuple[Value, int]:
        """The outermost image that holds this one, and the first channel in it."""
        value, start = self, 0
        while value.home:
            value, first = value.home
            start += first
        return value, start


@dataclass(eq=False)
class Node:
    inputs: list[Value]
    outputs: list[Value]
    place: OperatorLocation

    @property
    def is_pure(self) -> bool:
        return True

    @property
    def is_view(self) -> bool:
        """Whether its first output has its first input's bytes, and may lie on them."""
        return False

    @property
    def in_place(self) -> Mapping[int, int]:
        """{output: input} where it may write one over the other."""
        return {}

    def substitute(self, replacements: Mapping[Value, Value]) -> None:
        self.inputs = [replacements.get(value, value) for value in self.inputs]


@dataclass(eq=False)
class OperatorNode(Node):
    operator: Operator

    @classmethod
    def of(cls, kind: str, inputs: list[Value], output: Value, like: Node, **arguments: object) -> OperatorNode:
        """A new operator in the place of another."""
        definition = make_operator(kind, [value.spec.name for value in inputs], [output.spec.name], arguments)
        return cls(inputs, [output], like.place, registry.create(definition))

    @property
    def is_pure(self) -> bool:
        return self.operator.is_pure

    @property
    def is_view(self) -> bool:
        return self.operator.is_view and self.operator.in_place.get(0) == 0

    @property
    def in_place(self) -> Mapping[int, int]:
        return {**self.operator.in_place, **self.operator.updates}


@dataclass(frozen=True, eq=False)
class Epilogue:
    """activation(x * scale + shift + residual), where the scale and the shift have a value for each channel."""

    scale: Array | None = None
    shift: Array | None = None
    residual: Value | None = None
    activation: Activation | None = None

    def rearranged(self, arrange: Callable[[Array], Array]) -> Epilogue:
        """For channels that are repeated, or in another order."""
        scale, shift = (None if values is None else arrange(values) for values in (self.scale, self.shift))
        activation = self.activation
        if activation and activation.slopes is not None:
            activation = replace(activation, slopes=arrange(activation.slopes))
        return Epilogue(scale, shift, self.residual, activation)


@dataclass(eq=False)
class FusedNode(Node):
    """A product, convolution or pool, and an epilogue on its result. Without a `head`, the epilogue of one input."""

    head: OperatorNode | None
    axis: int  # of the channels
    # The operators that the epilogue stands for, each with the epilogue as far as itself.
    parts: list[tuple[OperatorNode, Epilogue]] = field(default_factory=list)

    @property
    def epilogue(self) -> Epilogue:
        return self.parts[-1][1] if self.parts else Epilogue()

    def unfused(self) -> list[OperatorNode]:
        return [*filter(None, [self.head]), *(part for part, _ in self.parts)]

    def substitute(self, replacements: Mapping[Value, Value]) -> None:
        super().substitute(replacements)
        for node in self.unfused():
            node.substitute(replacements)
        for at, (part, epilogue) in enumerate(self.parts):
            if epilogue.residual and epilogue.residual in replacements:
                self.parts[at] = part, replace(epilogue, residual=replacements[epilogue.residual])


@dataclass(eq=False)
class Graph:
    """The nodes are in the order that they run."""

    inputs: dict[str, Value]
    nodes: list[Node]
    outputs: dict[str, Value]

    def values(self) -> Iterator[Value]:
        """Some of them more than once."""
        yield from self.inputs.values()
        for node in self.nodes:
            yield from node.inputs
            yield from node.outputs
        yield from self.outputs.values()

    def substitute(self, replacements: Mapping[Value, Value]) -> None:
        for node in self.nodes if replacements else ():
            node.substitute(replacements)
        self.outputs = {name: replacements.get(value, value) for name, value in self.outputs.items()}

    def remove(self, nodes: set[Node]) -> None:
        self.nodes = [node for node in self.nodes if node not in nodes]


Pass = Callable[[Graph], None]


class Uses:
    """Who writes and who reads each value. A pass that rewrites nodes keeps `writer` up to date as it goes."""

    def __init__(self, graph: Graph) -> None:
        self.writer = {value: node for node in graph.nodes for value in node.outputs}
        # None stands for the caller, who reads the graph's outputs.
        self.readers: dict[Value, list[Node | None]] = defaultdict(list)
        for node in graph.nodes:
            for value in node.inputs:
                self.readers[value].append(node)
        for value in graph.outputs.values():
            self.readers[value].append(None)

    def feeder(self, value: Value, kind: type[N]) -> N | None:
        """The value's writer, if it is of this kind and only one reader would notice its going."""
        node = self.writer.get(value)
        if not isinstance(node, kind) or node.outputs[0] is not value:
            return None
        return node if len(self.readers[value]) == 1 and self.only_first_is_read(node) else None

    def only_first_is_read(self, node: Node) -> bool:
        return not any(self.readers[value] for value in node.outputs[1:])
