"""The trees of hierarchical softmax."""

from __future__ import annotations

from collections.abc import Iterator

from caffe_lite.proto.hsm_pb2 import NodeProto


def branch_count(node: NodeProto) -> int:
    return len(node.children) + len(node.word_ids)


def nodes_of(root: NodeProto) -> Iterator[NodeProto]:
    """Each node, before its children."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.children)


def assign_rows(root: NodeProto) -> int:
    """Gives each node the next free rows of the weights, one for each branch. Returns the number of rows."""
    rows = 0
    for node in nodes_of(root):
        node.offset = rows
        rows += branch_count(node)
    return rows
