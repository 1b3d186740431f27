"""Describe a model without running it, and list all that is unsupported in it."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from caffe_lite._ext.tensor import Tensor
from caffe_lite.cli import delegating
from caffe_lite.cli.arguments import add_files, add_shapes
from caffe_lite.cli.display import print_facts
from caffe_lite.cli.inputs import by_name
from caffe_lite.cli.opening import add_paths
from caffe_lite.graph.compiler import CompiledNet
from caffe_lite.graph.constants import Constants
from caffe_lite.graph.describing import as_net, kind_of, present_spec, work_of
from caffe_lite.graph.inference import infer_net
from caffe_lite.graph.instructions import instructions_of, needs_workspace, prune
from caffe_lite.graph.int8 import spell_int8
from caffe_lite.graph.ir import Graph
from caffe_lite.ops import Cost, OperatorError, Spec
from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.execution.devices import move_net
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.files import is_onnx
from caffe_lite.proto.nets import nested_operators
from caffe_lite.proto.wire import SplitNet
from caffe_lite.python.nets.dataflow import free_ends
from caffe_lite.runtime.array_files import read_arrays
from caffe_lite.runtime.description import Description, Metadata, TensorInfo
from caffe_lite.runtime.inputs import Expected, listed
from caffe_lite.runtime.loading import read_model
from caffe_lite.runtime.observers.tables import shape_of
from caffe_lite.runtime.signature import Signature
from caffe_lite.runtime.stage import Stage
from caffe_lite.runtime.terminal import console, print_table
from caffe_lite.runtime.weights import run_init_net
from caffe_lite.runtime.workspace import Workspace

_HEADERS = (">#", "Operator", "Output", ">Parameters", ">MFLOP", "Name")
_LONGEST_FACT = 200  # characters; metadata may hold a whole vocabulary


class Row(NamedTuple):
    """One operator. What isn't known is None."""

    place: OperatorLocation
    depth: int  # of its net, in the arguments of others
    outputs: list[Spec | None]
    cost: Cost | None
    problem: str | None


def refusal(definition: caffe2_pb2.OperatorDef) -> str | None:
    """Why a loaded model cannot have this operator, whatever its inputs."""
    if registry.find(definition.type) is None:
        return f"there is no such operator{registry.why_missing(definition.type)}"
    try:
        deed = registry.create(definition).reaches_outside(definition)
    except (OperatorError, UnicodeDecodeError) as error:
        return str(error)
    return f"a loaded model may not {deed}" if deed else None


def _rows(net: caffe2_pb2.NetDef, specs: dict[str, Spec]) -> Iterator[Row]:
    for each in infer_net(net, specs):
        problem = refusal(each.place.definition) or (str(each.error) if each.error else None)
        cost = each.cost
        yield Row(each.place, each.depth, [y if cost else None for y in each.outputs], cost, problem)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add_shapes(parser, "a float32 input's shape")
    add_files(parser, "a .npy or .npz file to go by")
    parser.add_argument("--optimized", action="store_true", help="show the steps that the Predictor makes of it")
    parser.add_argument("--draw", type=Path, metavar="FILE", help="write a picture: .svg, .png, .pdf, .jpg or .dot")
    delegating.add_arguments(parser)


def _read(options: argparse.Namespace) -> tuple[SplitNet, caffe2_pb2.NetDef, Description | None]:
    if options.predict is None and is_onnx(options.model):
        from caffe_lite.onnx.model import import_file

        imported = import_file(options.model)
        return imported.split_init_net(), imported.net, imported.description
    init, _, predict, _ = read_model(options.model, options.predict)
    return init, predict.joined(), None


def _weights(init: SplitNet) -> tuple[Workspace, list[Row]]:
    """Runs as much of the init net as can be run. Also gives the operators that it had to leave out."""
    rest, refused = SplitNet(caffe2_pb2.NetDef(name=init.net.name)), []
    made: set[str] = set()
    for index, definition in enumerate(init.net.op):
        if index not in init.weights and (problem := refusal(definition)):
            refused.append(Row(OperatorLocation(definition, init.net.name, index), 0, [], None, problem))
        elif made.issuperset(definition.input):
            if index in init.weights:
                rest.weights[len(rest.net.op)] = init.weights[index]
            rest.net.op.append(definition)
            made.update(definition.output)
    workspace = Workspace()
    workspace.confined = True
    run_init_net(rest, workspace)
    return workspace, refused


def _given(signature: Signature, read: set[str], options: argparse.Namespace) -> dict[str, Spec]:
    """The inputs whose shapes the options or the init net's stand-ins tell."""
    expected = signature.expected

    def check_name(name: str) -> None:
        if name not in read:
            raise ValueError(f"the model has no input {name!r}; it takes {listed(list(expected))}")

    arrays = [pair for name, path in options.input for pair in read_arrays(name, path)]
    named = [(name, Spec(array.shape, array.dtype)) for name, array in arrays]
    named += [(name, Spec(shape)) for name, shape in options.shape]
    specs = {}
    for name, spec in by_name(named, signature, check_name).items():
        like = np.broadcast_to(np.zeros((), spec.dtype), spec.shape)
        like = expected[name].convert(like) if name in expected else like
        specs[name] = Spec(like.shape, like.dtype, name)
    return {name: Spec(each.example, FLOAT32, name) for name, each in expected.items() if each.example} | specs


def _output_names(net: caffe2_pb2.NetDef) -> list[str]:
    return list(net.external_output or net.op[-1].output[:1])


def _ends(
    role: str, found: Mapping[str, Spec | Expected | str], declared: Iterable[TensorInfo]
) -> Iterator[tuple[str, str]]:
    """The inputs or the outputs: as the model declares them, and with the sizes in hand where those say more."""
    infos = {info.name: info for info in declared if info.shape is not None or info.containers}
    for name, spec in found.items():
        shown = Spec(spec.dims, spec.dtype) if isinstance(spec, Spec) else spec  # without the Spec's own name
        if name not in infos:
            yield role, f"{name} {shown}"
        elif isinstance(spec, Spec) and spec.dims != infos[name].shape:
            yield role, f"{name} {shown}, declared as {infos[name].type}"
        else:
            yield role, str(infos[name])


def _metadata(metadata: Metadata) -> Iterator[tuple[str, str]]:
    facts = [
        ("Graph", metadata.name),
        ("Description", metadata.description or metadata.graph_description),
        ("Domain", metadata.domain),
        ("Version", str(metadata.version or "")),
        ("Producer", f"{metadata.producer} {metadata.producer_version}"),
        ("Opsets", ", ".join(f"{domain} {version}" for domain, version in metadata.opsets.items())),
        *(("Metadata", f"{key}: {value}") for key, value in metadata.properties.items()),
    ]
    for name, text in facts:
        if line := " ".join(text.split()):
            yield name, line if len(line) <= _LONGEST_FACT else f"{line[:_LONGEST_FACT]}..."


def _amount(count: float, unit: str) -> str:
    rounded = float(f"{count:.3g}")
    for scale, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if rounded >= scale:
            return f"{rounded / scale:g} {prefix}{unit}"
    return f"{rounded:g} {unit}"


def _totals(rows: Sequence[Row], parameters: Sequence[Spec]) -> Iterator[tuple[str, str]]:
    yield "Operators", f"{len(rows):,} of {len({row.place.definition.type for row in rows})} types"
    values, nbytes = sum(spec.size for spec in parameters), sum(spec.nbytes for spec in parameters)
    yield "Parameters", f"{values:,} values, {_amount(nbytes, 'B')}"
    costs = [row.cost for row in rows if row.cost]
    work, lacking = _amount(sum(cost.flops for cost in costs), "FLOP"), len(rows) - len(costs)
    yield "Work", f"{work}, without the {lacking} operators of unknown shapes" if lacking else work


def _cells(index: object, kind: str, output: Spec | None, cost: Cost | None, name: str) -> list[str]:
    nbytes, flops = (cost.params_bytes, cost.flops) if cost else (0, 0)
    figures = _amount(nbytes, "B") if nbytes else "", f"{flops / 1e6:,.2f}" if flops else ""
    return [str(index), kind, shape_of(output) if output else "?", *figures, name]


def _written_rows(rows: Iterable[Row]) -> Iterator[list[str]]:
    for place, depth, outputs, cost, _ in rows:
        kind = "  " * depth + place.definition.type
        yield _cells(place.index, kind, outputs[0] if outputs else None, cost, place.name)


def _optimized_rows(graph: Graph) -> Iterator[list[str]]:
    for index, node in enumerate(graph.nodes):
        work = work_of(node)
        output = present_spec(node.outputs[0].spec) if node.outputs else None
        yield _cells(index, kind_of(node), output, work.cost if work else None, node.place.name)


def _first_stage(net: caffe2_pb2.NetDef, weights: Workspace, given: Mapping[str, Spec], signature: Signature) -> Stage:
    instructions, outputs = instructions_of(net), _output_names(net)
    if needs_workspace(instructions):
        raise ValueError("the net is not optimized: it uses blobs as more than values")
    contents = {name: blob.get() for name in weights.blob_names() if not (blob := weights.get_blob(name)).empty}
    if spelt := spell_int8(instructions, contents, outputs):
        instructions, contents = spelt.instructions, contents | spelt.tensors
    constants = Constants({name: content for name, content in contents.items() if isinstance(content, Tensor)})
    tensors = {name: Tensor.from_numpy(np.zeros(spec.shape, spec.dtype)) for name, spec in given.items()}
    compiled = CompiledNet(prune(instructions, outputs)[0], outputs, constants, "cpu", signature.fixed_sizes())
    stage = Stage(compiled.compile(compiled.first, tensors))
    stage.frame.reshape(tensors)
    return stage


def _print_problems(rows: Sequence[Row]) -> None:
    alike: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        alike.setdefault((row.place.definition.type, row.problem or ""), []).append(row)
    console().print()
    lines = ([kind, str(len(same)), same[0].place.name, cause] for (kind, cause), same in alike.items())
    print_table(["Unsupported", ">Uses", "First", "Cause"], lines)


def main(options: argparse.Namespace) -> None:
    if options.delegate and options.optimized:
        raise ValueError("--optimized shows the steps without a delegate, so leave out one of the two")
    init, net, description = _read(options)
    filled = {name for definition in init.net.op for name in definition.output}
    signature = Signature(init.net, net, [*net.external_input, *free_ends(net)[0]], filled)
    expected = signature.expected
    for each in (init.net, net):
        move_net(each, "cpu")
    weights, problems = _weights(init)
    read = {name for definition in nested_operators(net.op) for name in definition.input}
    given = _given(signature, read, options)
    specs = {name: spec for name, spec in weights.specs().items() if name not in expected} | given
    parameters = [spec for name, spec in specs.items() if name in read and name not in given]
    rows = list(_rows(net, specs))
    problems += [row for row in rows if row.problem]
    outputs = {name: specs.get(name, "?") for name in _output_names(net)}
    facts = [
        *(_metadata(description.metadata) if description else ()),
        *_ends("Input", expected | given, description.inputs if description else ()),
        *_ends("Output", outputs, description.outputs if description else ()),
        *_totals(rows, parameters),
    ]
    if signature.candidates:
        facts.append(("Unsure", f"{listed(signature.candidates)} may be weights, so give the inputs by name"))
    unknown = next((name for name in expected if name not in given), None)
    remedy = f"add --shape {unknown}=SIZES or --input {unknown}=FILE"
    if unknown:
        facts.append(("Hint", f"{remedy} for the missing shapes"))
    if options.optimized and not problems:
        if unknown:
            raise ValueError(f"--optimized needs the shape of {unknown!r}: {remedy}")
        stage = _first_stage(net, weights, given, signature)
        with stage.present_sizes():
            print_table(_HEADERS, _optimized_rows(stage.graph))
            net = as_net(stage.graph)
        facts.append(("Steps", f"{len(stage.graph.nodes):,} in {_amount(stage.frame.nbytes, 'B')} of shared memory"))
        if not stage.next.is_end:
            facts.append(("Later", "the rest is compiled once the data has given its shapes or chosen its branch"))
    elif (options.delegate or options.delegate_except) and not problems:
        parts = delegating.parts_of(options, given)
        labelled = zip(_written_rows(rows), delegating.labels(parts, [row.place for row in rows]))
        print_table([*_HEADERS, ">Part", "Why not delegated"], ([*cells, *label] for cells, label in labelled))
        facts += delegating.facts(parts)
    else:
        print_table(_HEADERS, _written_rows(rows))
    console().print()
    if problems:
        print_facts(facts)
        _print_problems(problems)
    else:
        print_facts([*facts, ("Supported", "every operator")])
    if options.draw:
        from caffe_lite.python.net_drawer import draw

        draw(net, options.draw)
