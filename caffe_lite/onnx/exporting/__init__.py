"""A model as an ONNX graph. `translation` walks it, and the modules that it imports hold the rules."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from caffe_lite import __version__
from caffe_lite.graph.segments import SHARING, Instruction, instructions_of, prune, walk
from caffe_lite.onnx.draft import Body, Term, UnsupportedError, name_all
from caffe_lite.onnx.exporting.builder import IR_VERSION, OPSET, Graph, graph_of
from caffe_lite.onnx.exporting.inputs import Type, guess_type, roles
from caffe_lite.onnx.exporting.translation import translate
from caffe_lite.onnx.files import write_model
from caffe_lite.onnx.inference import CODES
from caffe_lite.ops.dtypes import FLOAT32, Array
from caffe_lite.runtime.inputs import Expected, presumed_input
from caffe_lite.runtime.loading import listed
from caffe_lite.runtime.predictor import Predictor

Example = Array | Sequence[int | None]


def export(
    model: Predictor,
    path: str | os.PathLike[str] | None = None,
    inputs: Mapping[str, Example] | None = None,
    *,
    free_batch: bool = True,
) -> onnx.ModelProto:
    """Gives a Predictor, or what `caffe_lite.load` opened, as an ONNX model, and writes it to `path` if there is one.

    `inputs` holds an example array or a shape for any input; None in a shape is a free size, and so is every first
    dimension unless `free_batch` is false. UnsupportedError lists all that ONNX cannot express.
    """
    instructions = prune(instructions_of(model.net), model.output_names)[0]
    g, weights = Graph(), model.weights()
    blobs = {name: Term(g, array.dtype, array.shape, array, name) for name, array in weights.items()}
    fed = {
        name: Term(g, dtype, (None, *dims[1:]) if dims and free_batch else dims, name=name)
        for name, (dtype, dims) in _input_types(model, instructions, inputs or {}).items()
    }
    for name, term in fed.items():
        blobs[name] = Term(g) if term.shape is None else term
    _refuse_state(g, model, weights.keys() - fed.keys())
    translate(g, instructions, blobs, model.output_names)
    g.raise_refusals("the model cannot be exported to ONNX")
    if untyped := [name for name, term in fed.items() if term.shape is None]:
        raise ValueError(f"the net doesn't tell the shape of {listed(untyped)}: give a shape or an example")
    if absent := [name for name in model.output_names if name not in blobs]:
        raise ValueError(f"the net never computes its output {listed(absent)}")
    for name in model.output_names:
        y = blobs[name]
        if y.array is not None or y in fed.values() or y in g.body.results:
            y = g.Identity(y)
        y.name = name
        g.body.results.append(y)
    proto = _assemble(g.body, list(fed.values()), model.net.name or "model")
    if path is not None:
        write_model(proto, Path(path))
    return proto


def _refuse_state(g: Graph, model: Predictor, weights: set[str]) -> None:
    """A graph of values cannot change a weight for the next run, nor one blob through another."""
    instructions = instructions_of(model.net)
    carried, shared = weights & prune(instructions, model.output_names)[1], set[str]()
    for instruction in walk(instructions):
        for name in sorted(carried.intersection(instruction.writes)):
            g.refuse("a weight", "the net changes it from one run to the next", name)
        for name in sorted(shared.intersection(instruction.writes)):
            g.refuse("Alias", "a blob that shares memory is written afterwards", name)
        if instruction.operator.type in SHARING:
            shared.update(instruction.reads, instruction.writes)


def _input_types(
    model: Predictor, instructions: Sequence[Instruction], given: Mapping[str, Example]
) -> dict[str, Type]:
    """An init net's stand-in for `im_info` is no weight, so that blob is always an input."""
    names = model.input_names or ([] if given else presumed_input(model.net))
    expected: Mapping[str, Expected] = getattr(model, "expected", None) or dict.fromkeys(names, Expected())
    needed = prune(instructions, model.output_names)[1]
    sizes = [name for each in walk(instructions) for name, role in roles(each).items() if role == "im_info"]
    if unknown := [name for name in given if name not in {*needed, *expected, *model.net.external_input}]:
        raise ValueError(f"the model has no input {listed(unknown)}; it takes {listed(list(expected))}")
    types: dict[str, Type] = {}
    for name in dict.fromkeys([*expected, *given, *(name for name in sizes if name in needed)]):
        known, (dtype, dims), example = expected.get(name, Expected()), guess_type(name, instructions), given.get(name)
        dtype = known.dtype or dtype or FLOAT32
        if isinstance(example, np.ndarray):
            example = known.convert(example)
            types[name] = example.dtype, example.shape
        elif example is not None:
            types[name] = dtype, tuple(size if size is None else int(size) for size in example)
        else:
            # An FC also takes more dimensions, which a stand-in shows.
            shape = known.example if known.example and len(known.example) != len(known.shape or ()) else known.shape
            types[name] = dtype, dims if shape is None else shape
    return types


def _most_dimensions(body: Body, y: Term) -> int | None:
    """ONNX wants a rank for each output, even that of an If whose branches disagree."""
    if y.shape is not None:
        return y.rank
    node = next(node for node in body.nodes if y in node.outputs)
    branches = [branch for branch in node.settings.values() if isinstance(branch, Body)]
    ranks = [_most_dimensions(branch, branch.results[node.outputs.index(y)]) for branch in branches]
    return max((rank for rank in ranks if rank is not None), default=None)


def _assemble(body: Body, inputs: list[Term], name: str) -> onnx.ModelProto:
    terms = body.prune()
    name_all(terms, [*inputs, *body.results])
    for y in body.results:
        if (rank := _most_dimensions(body, y)) is None:
            raise UnsupportedError(f"the number of dimensions of the output {y.name!r} depends on the data")
        y.shape = y.shape or (None,) * rank
    proto = helper.make_model(
        graph_of(body, name),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="caffe_lite",
        producer_version=__version__,
    )
    for x in inputs:
        sizes = [f"{x.name}_{axis}" if size is None else size for axis, size in enumerate(x.dims)]
        if x is inputs[0] and x.dims[:1] == (None,):
            sizes[0] = "batch"
        proto.graph.input.append(helper.make_tensor_value_info(x.name, CODES[x.dtype], sizes))
    for term in terms:
        if term.array is not None:
            proto.graph.initializer.append(numpy_helper.from_array(term.array, term.name))
    return proto
