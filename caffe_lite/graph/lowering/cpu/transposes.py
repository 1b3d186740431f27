"""Makes one copy, or none, of transpositions that follow each other, also with changes of shape between them.

A net that turns an image into tokens and back, or channels-last by itself, has many that undo those of the layout pass.
"""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.lowering.cpu.nodes import RearrangeNode, TransposeNode, ViewNode
from caffe_lite.graph.lowering.strided_views import Loops, StridedView, joined, through
from caffe_lite.ops.schema.dtypes import BYTES
from caffe_lite.ops.schema.sizes import same, same_shape
from caffe_lite.ops.tensor.strided import Transpose

MOST_SOURCES = 4  # that are kept in mind for a value
MOST_LOOPS = 6  # of a copy


def _axes(node: Node) -> Sequence[int] | None:
    if isinstance(node, TransposeNode):
        return node.axes
    if isinstance(node, OperatorNode) and isinstance(node.operator, Transpose):
        return node.operator.permutation(node.inputs[0].spec)
    return None


def _rearranges(node: Node) -> bool:
    """Whether it transposes, or changes the shape of, a tensor that isn't empty."""
    is_plain = isinstance(node, OperatorNode) and node.is_pure and (node.is_view or node.operator.type == "Transpose")
    if not (is_plain or isinstance(node, TransposeNode)):
        return False
    x, y = node.inputs[0].spec, node.outputs[0].spec
    return x.known and y.known and x.dtype != BYTES and not any(same(size, 0) for size in x.shape)


def _is_in_order(loops: Loops) -> bool:
    return len(loops) <= 1 and all(same(stride, 1) for _, stride in loops)


class _Merger:
    def __init__(self, graph: Graph) -> None:
        self.uses = Uses(graph)
        # How each value reads the inputs of the transpositions that led to it, the earliest first.
        self.views: dict[Value, list[StridedView]] = {}
        self.copied: dict[Value, Value] = {}  # the source of the copy that gave a value, which nothing else needs
        self.same: dict[Value, Value] = {}

    def visit(self, node: Node) -> Node:
        """Gives the node that takes its place."""
        x, y = node.inputs[0], node.outputs[0]
        views = self.views.get(x, [])
        source = self.copied.get(x) if len(self.uses.readers[x]) == 1 else None
        if (axes := _axes(node)) is None:
            self.views[y] = [found for view in views if (found := through(view, node, x, y))]
            if source:
                self.copied[y] = source
            return node
        views = [*views, StridedView.of(self.same.get(x, x))][-MOST_SOURCES:]
        self.views[y] = views = [view._replace(axes=[view.axes[axis] for axis in axes]) for view in views]
        for view in views[:-1]:
            if _is_in_order(joined(view.axes)):
                return self.viewing(node, view.source)
        self.copied[y] = views[-1].source
        for view in views[:-1]:
            if view.source is source and len(loops := joined(view.axes)) <= MOST_LOOPS:
                self.copied[y] = view.source
                return RearrangeNode([view.source], [y], node.place, loops)
        return node

    def viewing(self, node: Node, source: Value) -> Node:
        y = node.outputs[0]
        if same_shape(source.spec.shape, y.spec.shape):
            self.same[y] = source
        return ViewNode([source], [y], node.place, "Reshape")


def merge_transposes(graph: Graph) -> None:
    """What is no longer read is left for `remove_dead_nodes`."""
    merger = _Merger(graph)
    graph.nodes = [merger.visit(node) if _rearranges(node) else node for node in graph.nodes]
    graph.substitute(merger.same)
