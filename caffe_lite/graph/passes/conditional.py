"""Passes that are neither run nor imported for a graph in which they could find nothing."""

from __future__ import annotations

from importlib import import_module

from caffe_lite.graph.ir import Graph, OperatorNode, Pass


def only_with(*kinds: str, run: str) -> Pass:
    """The function at this path within `graph`, for a graph that has an unfused operator of one of the kinds."""
    module, _, name = run.rpartition(".")

    def rewrite(graph: Graph) -> None:
        for node in graph.nodes:
            if isinstance(node, OperatorNode) and node.operator.type in kinds:
                getattr(import_module(f"caffe_lite.graph.{module}"), name)(graph)
                return

    return rewrite
