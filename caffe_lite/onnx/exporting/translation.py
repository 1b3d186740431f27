"""Walks a predict net, and has each operator's rule add its nodes."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Mapping, MutableMapping, Sequence
from contextlib import suppress
from importlib import import_module

from caffe_lite.graph.budget import FoldingBudget
from caffe_lite.graph.constants import fold
from caffe_lite.graph.instructions import Instruction, prune, walk
from caffe_lite.onnx.draft import MISFITS, Node, Term, UnknownTypeError, UnsupportedError, either, need
from caffe_lite.onnx.exporting import arrays, layers, math, quantization, recurrent, sampling, tensor, windows  # noqa: F401
from caffe_lite.onnx.exporting.builder import RULES, Graph
from caffe_lite.ops.engines.spelling import SpeltOperator
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.spec import ValueNotKnownError

Blobs = MutableMapping[str, Term]

for _family in ("detection", "ragged"):  # a small build may lack them
    if _family in registry.families():
        import_module(f"{__package__}.{_family}")


def translate(g: Graph, instructions: Sequence[Instruction], blobs: Blobs, wanted: Collection[str]) -> None:
    """Leaves in `blobs` each blob's last value. What cannot be expressed is noted in `g`."""
    live, steps = set(wanted), []
    for instruction in reversed(instructions):
        writes = list(dict.fromkeys(name for each in walk([instruction]) for name in each.writes))
        used = [name for name in writes if name in live]
        kept, needed = prune([instruction], used)
        if kept:
            steps.append((instruction, writes, used))
        live.difference_update(used)
        live.update(needed)
    for instruction, writes, used in reversed(steps):
        results: dict[str, Term] = {}
        try:
            if instruction.branches:
                results = _choose(g, instruction, blobs, used)
            else:
                results = dict(zip(writes, _apply(g, instruction, [_read(blobs, name) for name in instruction.reads])))
            if lacking := [name for name in used if name not in results]:
                raise UnsupportedError(f"its output {writes.index(lacking[0])} has no ONNX form, and is used")
        except UnknownTypeError:
            pass
        except MISFITS as error:
            g.refuse(instruction.operator.type, error, "".join(writes[:1]))
        for name in writes:
            blobs[name] = term = results.get(name) or Term(g)
            term.name = term.name or name


def _read(blobs: Mapping[str, Term], name: str) -> Term:
    need(name in blobs, f"its input {name!r} has no value")
    return blobs[name]


def _apply(g: Graph, instruction: Instruction, inputs: list[Term]) -> Sequence[Term]:
    operator = instruction.operator
    keeps_bytes = operator.type == "DequantizeLinear" and inputs[0].rank > 1
    may_fold = all(term.array is not None for term in inputs) and not keeps_bytes
    if may_fold and (folded := fold(instruction, [term.spec() for term in inputs], FoldingBudget())):
        return [g.constant(spec.value) for spec in folded]
    need(not isinstance(operator, SpeltOperator), "Int8 operators and the DNNLOWP engines are not exported")
    need(operator.type in RULES, "ONNX cannot express this operator")
    if all(term.is_fixed for term in inputs):
        with suppress(ValueNotKnownError):  # what it would refuse to run on is refused here too
            operator.infer_all([term.spec(with_values=term.is_small) for term in inputs])
    results = RULES[operator.type](g, operator, *inputs)
    return [results] if isinstance(results, Term) else results


def _choose(g: Graph, instruction: Instruction, blobs: Blobs, names: list[str]) -> dict[str, Term]:
    condition, bodies = _read(blobs, instruction.reads[0]), []
    if condition.array is not None:
        chosen = ChainMap({}, blobs)
        translate(g, instruction.branches[bool(condition.array.item())], chosen, names)
        return {name: _read(chosen, name) for name in names}
    for branch in instruction.branches:
        with g.branch() as body:
            inner = ChainMap({}, blobs)
            translate(g, branch, inner, names)
            body.results = [g.Identity(_read(inner, name)) for name in names]
        bodies.append(body)
    outputs = [either(g, *pair) for pair in zip(bodies[0].results, bodies[1].results)]
    g.body.nodes.append(Node("If", [condition], outputs, {"else_branch": bodies[0], "then_branch": bodies[1]}))
    return dict(zip(names, outputs))
