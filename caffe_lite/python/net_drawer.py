"""Nets and plans as Graphviz graphs. Needs pydot (the extra `draw`), and Graphviz itself to render them."""

from __future__ import annotations

import itertools
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, cast

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.atomic import atomic_write
from caffe_lite.python.net import Net

try:
    import pydot
except ImportError as error:
    raise ImportError("drawing nets needs pydot: pip install 'caffe_lite[draw]'") from error

OP_STYLE = {"shape": "box", "color": "#0F9D58", "style": "filled", "fontcolor": "#FFFFFF"}
BLOB_STYLE = {"shape": "octagon"}

Operators: TypeAlias = Net | caffe2_pb2.NetDef | Iterable[caffe2_pb2.OperatorDef]
OpNodeProducer: TypeAlias = Callable[[caffe2_pb2.OperatorDef, int], pydot.Node]
BlobNodeProducer: TypeAlias = Callable[..., pydot.Node]

_LONGEST_TEXT = 2000  # Graphviz refuses much longer strings
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"})
_FORMATS = ("dot", "svg", "png", "pdf", "jpg")


def _quoted(text: str) -> str:
    """A DOT string that shows this text, and means nothing else. A long one loses its middle."""
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2]}...{text[-_LONGEST_TEXT // 2 :]}"
    return '"' + re.sub(r"[\x00-\x09\x0b-\x1f]", "?", text).translate(_ESCAPES) + '"'


def _operators_and_name(source: Operators, name: str | None) -> tuple[Sequence[caffe2_pb2.OperatorDef], str]:
    net = source.Proto() if isinstance(source, Net) else source
    return (net.op, name or net.name) if isinstance(net, caffe2_pb2.NetDef) else (list(net), name or "unnamed")


def _title(op: caffe2_pb2.OperatorDef) -> str:
    return f"{op.name}/{op.type}" if op.name else op.type


def _add(graph: pydot.Dot, node: pydot.Node, sources: Iterable[pydot.Node] = (), **style: Any) -> pydot.Node:
    graph.add_node(node)
    for source in sources:
        graph.add_edge(pydot.Edge(source, node, **style))
    return node


def GetOpNodeProducer(append_output: bool, **kwargs: Any) -> OpNodeProducer:
    """What makes an operator's node, with these attributes and, if asked, the names of its outputs."""

    def produce(op: caffe2_pb2.OperatorDef, op_id: int) -> pydot.Node:
        title = f"{_title(op)} (op#{op_id})"
        label = "\n".join([title, *(op.output if append_output else ())])
        return pydot.Node(_quoted(title), **{"label": _quoted(label), **kwargs})

    return produce


def GetBlobNodeProducer(**kwargs: Any) -> BlobNodeProducer:
    """What makes a blob's node, with these attributes, from a name and a label that are already quoted."""
    return lambda node_name, label: pydot.Node(node_name, label=label, **kwargs)


def GetPydotGraph(
    operators_or_net: Operators,
    name: str | None = None,
    rankdir: str = "LR",
    op_node_producer: OpNodeProducer | None = None,
    blob_node_producer: BlobNodeProducer | None = None,
) -> pydot.Dot:
    """Operators and blobs. A blob has a node for each time that it is written."""
    operators, name = _operators_and_name(operators_or_net, name)
    op_node = op_node_producer or GetOpNodeProducer(False, **OP_STYLE)
    blob_node = blob_node_producer or GetBlobNodeProducer(**BLOB_STYLE)
    graph, serial = pydot.Dot(_quoted(name), rankdir=rankdir), itertools.count()
    latest: dict[str, pydot.Node] = {}

    def add_blob(blob: str, *writer: pydot.Node) -> pydot.Node:
        latest[blob] = _add(graph, blob_node(_quoted(f"{blob}#{next(serial)}"), label=_quoted(blob)), writer)
        return latest[blob]

    for index, operator in enumerate(operators):
        node = _add(graph, op_node(operator, index), [latest.get(blob) or add_blob(blob) for blob in operator.input])
        for blob in operator.output:
            add_blob(blob, node)
    return graph


def GetPydotGraphMinimal(
    operators_or_net: Operators,
    name: str | None = None,
    rankdir: str = "LR",
    minimal_dependency: bool = False,
    op_node_producer: OpNodeProducer | None = None,
) -> pydot.Dot:
    """Operators alone. `minimal_dependency` leaves out each edge that a longer path implies."""
    operators, name = _operators_and_name(operators_or_net, name)
    op_node = op_node_producer or GetOpNodeProducer(False, **OP_STYLE)
    graph = pydot.Dot(_quoted(name), rankdir=rankdir)
    nodes: list[pydot.Node] = []
    ancestors: list[int] = []  # of each operator, as a set of bits
    writers: dict[str, int] = {}
    for index, operator in enumerate(operators):
        parents = sorted({writers[blob] for blob in operator.input if blob in writers})
        implied = 0
        for parent in parents:
            implied |= ancestors[parent]
        ancestors.append(implied | sum(1 << parent for parent in parents))
        shown = [nodes[parent] for parent in parents if not (minimal_dependency and implied >> parent & 1)]
        nodes.append(_add(graph, op_node(operator, index), shown))
        writers.update(dict.fromkeys(operator.output, index))
    return graph


def GetOperatorMapForPlan(plan_def: caffe2_pb2.PlanDef) -> dict[str, Sequence[caffe2_pb2.OperatorDef]]:
    """The operators of each of the plan's nets."""
    return {
        f"{plan_def.name}_{net.name if net.HasField('name') else f'network_{index}'}": net.op
        for index, net in enumerate(plan_def.network)
    }


def GetPlanGraph(plan_def: caffe2_pb2.PlanDef, name: str | None = None, rankdir: str = "TB") -> pydot.Dot:
    """Steps and nets. A solid edge leads to what runs next, and a dashed one to what a step holds."""
    graph, serial = pydot.Dot(_quoted(name or plan_def.name), rankdir=rankdir), itertools.count()

    def add_parts(parts: Iterable[caffe2_pb2.ExecutionStep | str], holder: list[pydot.Node], together: bool) -> None:
        previous: list[pydot.Node] = []
        for part in parts:
            label, style = (part, OP_STYLE) if isinstance(part, str) else (part.name, BLOB_STYLE)
            node = pydot.Node(_quoted(f"{label}#{next(serial)}"), None, label=_quoted(label), **style)
            _add(graph, node, previous or holder, style="solid" if previous else "dashed")
            previous = [] if together else [node]
            if not isinstance(part, str):
                add_parts([*part.network, *part.substep], [node], part.concurrent_substeps)

    add_parts(plan_def.execution_step, [], False)
    return graph


def GetGraphInJson(operators_or_net: Operators, output_filepath: str | os.PathLike[str]) -> None:
    """Writes `nodes`, each an operator or one value of a blob, and `edges` between their ids."""
    nodes: list[dict[str, object]] = []
    edges = []
    latest: dict[str, int] = {}

    def add_node(label: str, kind: str, **more: object) -> int:
        nodes.append({"id": len(nodes), "label": label, "type": kind, **more})
        return len(nodes) - 1

    for index, operator in enumerate(_operators_and_name(operators_or_net, None)[0]):
        node = add_node(_title(operator), "op", op_id=index)
        for blob in operator.input:
            if blob not in latest:
                latest[blob] = add_node(blob, "blob")
            edges.append({"source": latest[blob], "target": node})
        for blob in operator.output:
            latest[blob] = add_node(blob, "blob")
            edges.append({"source": node, "target": latest[blob]})
    with atomic_write(output_filepath) as file:
        file.write(json.dumps({"nodes": nodes, "edges": edges}).encode())


def GetGraphPngSafe(func: Callable[..., pydot.Dot], *args: Any, **kwargs: Any) -> bytes:
    """The graph that `func` makes as a PNG image, or a blank pixel if that fails."""
    try:
        return _render(func(*args, **kwargs), "png")
    except Exception:
        logging.getLogger(__name__).exception("cannot draw the graph")
        return bytes.fromhex(
            "89504e470d0a1a0a0000000d49484452000000010000000108000000003a7e9b55"
            "0000000a49444154789c63f80f0001010100b138f6140000000049454e44ae426082"
        )


def _render(graph: pydot.Dot, kind: str) -> bytes:
    if kind == "dot":
        return graph.to_string().encode()
    if not shutil.which("dot"):
        raise RuntimeError(f"a .{kind} drawing needs Graphviz's `dot` program; a .dot file doesn't")
    try:
        return cast("bytes", graph.create(format=kind, encoding="utf-8"))
    except AssertionError as error:  # how pydot reports that the program failed
        raise RuntimeError(f"Graphviz failed: {error}") from None


def draw(net: Operators, path: str | os.PathLike[str]) -> None:
    """Writes a picture of the operators, from top to bottom, in the format that the file's suffix names."""
    kind = Path(path).suffix[1:].lower()
    if kind not in _FORMATS:
        raise ValueError(f"cannot draw to {path}: its name must end in .{', .'.join(_FORMATS)}")
    labelled = GetOpNodeProducer(True, **OP_STYLE)
    picture = _render(GetPydotGraphMinimal(net, rankdir="TB", op_node_producer=labelled), kind)
    with atomic_write(path) as file:
        file.write(picture)
