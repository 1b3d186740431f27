"""Puts a graph's nodes in an order in which they can run. ONNX asks for that, but some converters don't comply."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

from caffe_lite.onnx.standard import protos


def _reads(node: protos.NodeProto) -> Iterator[str]:
    """Its inputs, and the outer values that its graphs use."""
    yield from node.input[:]
    for attribute in node.attribute[:]:
        if attribute.HasField("g"):
            graph = attribute.g
            own = {each.name for each in graph.input} | {each.name for each in graph.initializer}
            own.update(name for inner in graph.node for name in inner.output)
            used = [*(name for inner in graph.node for name in _reads(inner)), *(each.name for each in graph.output)]
            yield from (name for name in used if name not in own)


def in_order(nodes: Sequence[protos.NodeProto], given: Container[str]) -> list[protos.NodeProto]:
    """A node keeps its place, unless it must wait for a value that is not `given`."""
    missing = {name for node in nodes for name in node.output[:] if name and name not in given}
    waiting: dict[str, list[tuple[protos.NodeProto, Iterator[str]]]] = defaultdict(list)
    ordered = []
    for listed in nodes:
        candidates = [(listed, _reads(listed))]
        while candidates:
            node, unchecked = candidates.pop()
            if awaited := next((name for name in unchecked if name in missing), None):
                waiting[awaited].append((node, unchecked))
                continue
            ordered.append(node)
            for name in node.output[:]:
                missing.discard(name)
                candidates += waiting.pop(name, ())
    if waiting:
        raise ValueError(f"its nodes form a cycle, so {next(iter(waiting))!r} is used before anything computes it")
    return ordered
