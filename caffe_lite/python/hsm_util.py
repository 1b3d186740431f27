"""Building the trees that HSoftmax and HSoftmaxSearch take."""

from __future__ import annotations

from collections.abc import Iterable

from caffe_lite.proto.hsm_pb2 import HierarchyProto, NodeProto, PathNodeProto, TreeProto
from caffe_lite.proto.word_trees import assign_rows, branch_count


def create_node_with_words(words: Iterable[int], name: str = "node") -> NodeProto:
    """A node that chooses among words."""
    return NodeProto(name=name, word_ids=words)


def create_node_with_nodes(nodes: Iterable[NodeProto], name: str = "node") -> NodeProto:
    """A node that chooses among copies of other nodes."""
    return NodeProto(name=name, children=nodes)


def create_hierarchy(tree_proto: TreeProto) -> HierarchyProto:
    """The path to each word, for HSoftmax. It also sets the tree's offsets, which HSoftmaxSearch needs."""
    hierarchy = HierarchyProto(size=assign_rows(tree_proto.root_node))

    def add_paths(node: NodeProto, above: list[PathNodeProto]) -> None:
        count = branch_count(node)
        turns = [PathNodeProto(index=node.offset, length=count, target=way) for way in range(count)]
        for child, turn in zip(node.children, turns):
            add_paths(child, [*above, turn])
        for word, turn in zip(node.word_ids, turns[len(node.children) :]):
            hierarchy.paths.add(word_id=word, path_nodes=[*above, turn])

    add_paths(tree_proto.root_node, [])
    return hierarchy
