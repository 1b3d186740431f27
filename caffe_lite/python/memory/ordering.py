"""The graph of a net's operators, and the orders in which they may run. It needs networkx."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.memory.liveness import pinned_blobs


def _networkx() -> Any:
    try:
        import networkx
    except ImportError:
        raise ImportError("a graph of operators needs networkx: pip install 'caffe_lite[networkx]'") from None
    return networkx


def compute_interference_graph(ops: Sequence[caffe2_pb2.OperatorDef]) -> Any:
    """A DiGraph of the operators' places, each with its `op`. An edge's `deps` are the blobs that force its order.

    The operators on pinned blobs also keep their order, since they may act on each other unseen.
    """
    graph, pinned = _networkx().DiGraph(), pinned_blobs(ops)
    readers: dict[str, list[int]] = defaultdict(list)
    writers: dict[str, list[int]] = defaultdict(list)
    last_pinned = None
    for index, operator in enumerate(ops):
        earlier: dict[int, set[str]] = defaultdict(set)
        for names, users in ((operator.input, writers), (operator.output, writers), (operator.output, readers)):
            for name in names:
                for user in users[name]:
                    earlier[user].add(name)
        if not pinned.isdisjoint([*operator.input, *operator.output]):
            if last_pinned is not None:
                earlier.setdefault(last_pinned, set())
            last_pinned = index
        graph.add_node(index, op=operator)
        graph.add_edges_from((user, index, {"deps": names}) for user, names in earlier.items())
        for names, users in ((operator.input, readers), (operator.output, writers)):
            for name in names:
                users[name].append(index)
    return graph


def topological_sort_traversal(g: Any) -> list[int]:
    """The order nearest to that of the nodes' numbers, which for a net's graph is the net's own."""
    return list(_networkx().lexicographical_topological_sort(g))


def topological_sort_traversal_longest_path(g: Any) -> list[int]:
    """Of an operator's inputs, computes first the one with the longest way to go, so that short ones don't wait."""
    depths: dict[int, int] = {}
    for node in topological_sort_traversal(g):
        depths[node] = 1 + max((depths[before] for before in g.predecessors(node)), default=0)

    def deepest_last(nodes: Any) -> list[int]:
        return sorted(nodes, key=lambda node: (depths[node], -node))

    order: dict[int, None] = {}
    pending = deepest_last(node for node in g if not g.out_degree(node))
    while pending:
        if missing := [before for before in g.predecessors(pending[-1]) if before not in order]:
            pending += deepest_last(missing)
        else:
            order[pending.pop()] = None
    return list(order)
