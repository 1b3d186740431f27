"""A delegated part as an ONNX model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from caffe_lite.delegates.partition import Member, PartDraft, incoming, is_constant
from caffe_lite.onnx.draft import Body, Term
from caffe_lite.onnx.exporting import assemble
from caffe_lite.onnx.standard import protos
from caffe_lite.ops.schema.dtypes import Array


class Subgraph(NamedTuple):
    """`inputs` and `outputs` give the graph's name for each blob."""

    model: protos.ModelProto
    weights: dict[str, Array]
    inputs: dict[str, str]
    outputs: dict[str, str]


def subgraph_of(g: PartDraft, members: Sequence[Member], outputs: Sequence[str]) -> Subgraph:
    last = {name: y for member in members for name, y in member.writes.items()}
    body = Body([*g.weight_nodes, *(node for member in members for node in member.nodes)])
    computed = {y for member in members for node in member.nodes for y in node.outputs}
    with g.branch() as copies:
        for name in outputs:
            body.results.append(last[name] if last[name] in computed else g.Identity(last[name]))
            computed.discard(last[name])  # another blob with this value gets an output of its own
    body.nodes += copies.nodes
    used = set(body.prune())
    fed: dict[Term, str] = {x: name for name, x in incoming(members).items() if x in used and not is_constant(x)}
    model, weights = assemble(body, list(fed), "part")
    sources = {node: member.instruction.place for member in members for node in member.nodes}
    for index, (node, proto) in enumerate(zip(body.nodes, model.graph.node)):
        if place := sources.get(node):  # for the provider's messages
            proto.name = f"{place.definition.type}/{place.name}/{index}"
    inputs = {name: x.name for x, name in fed.items()}
    return Subgraph(model, weights, inputs, {name: y.name for name, y in zip(outputs, body.results)})
