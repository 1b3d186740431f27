"""The graph that the Predictor's passes rewrite. Every value is written once, so blob names play no part."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from caffe_lite.ops import Kernel, Operator, Spec, copies
from caffe_lite.ops.binding import Place
from caffe_lite.ops.dtypes import FLOAT32, Array
from caffe_lite.ops.layers.base import Layer
from caffe_lite.ops.spec import tensor_of

N = TypeVar("N", bound="Node")


@dataclass(eq=False)
class Value:
    """A constant has its tensor in `spec`. Where the shape depends on data, `spec` is not `known`."""

    spec: Spec
    # For a channels-last image that is part of a wider one: that image, and the first channel in it.
    home: tuple[Value, int] | None = None

    @classmethod
    def constant(cls, values: Array, device: str = "cpu") -> Value:
        """A new float32 one."""
        return cls(Spec.of(tensor_of(values.astype(FLOAT32), device)))

    @property
    def is_constant(self) -> bool:
        return self.spec.tensor is not None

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
    place: Place


@dataclass(eq=False)
class OperatorNode(Node):
    """An operator, run as in a workspace."""

    operator: Operator


@dataclass(eq=False)
class LayerNode(Node):
    """Layers that feed each other, on channels-last images. A second input is the last layer's residual."""

    layers: list[Layer]

    @property
    def layer(self) -> Layer:
        """Until the last pass chains them, a node has one."""
        (only,) = self.layers
        return only


@dataclass(eq=False)
class TransposeNode(Node):
    """Moves an image's channels to the back, or to the front."""

    to_last: bool

    @property
    def axes(self) -> Sequence[int]:
        return copies.to_channels_last(4) if self.to_last else copies.to_channels_first(4)


@dataclass(eq=False)
class KernelNode(Node):
    kernel: Kernel


@dataclass(eq=False)
class JoinNode(Node):
    """Joins channels-last images along their channels."""


@dataclass
class Graph:
    """The nodes are in the order that they run."""

    inputs: dict[str, Value]
    nodes: list[Node]
    outputs: dict[str, Value]

    def substitute(self, replacements: Mapping[Value, Value]) -> None:
        for node in self.nodes:
            node.inputs = [replacements.get(value, value) for value in node.inputs]
        self.outputs = {name: replacements.get(value, value) for name, value in self.outputs.items()}

    def remove(self, nodes: set[Node]) -> None:
        self.nodes = [node for node in self.nodes if node not in nodes]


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
