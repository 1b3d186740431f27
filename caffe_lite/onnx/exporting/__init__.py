"""A model as an ONNX graph. `translation` walks it, and the modules that it imports hold the rules."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from caffe_lite import __version__
from caffe_lite.graph.instructions import SHARING, Instruction, instructions_of, prune, walk
from caffe_lite.onnx.draft import Body, Dims, Term, UnsupportedError, name_all
from caffe_lite.onnx.exporting.builder import IR_VERSION, OPSET, Graph, graph_of
from caffe_lite.onnx.exporting.inputs import Type, guess_types
from caffe_lite.onnx.exporting.translation import translate
from caffe_lite.onnx.exporting.weights import add_weights, share_weights, write_model
from caffe_lite.onnx.inference import CODES
from caffe_lite.onnx.metadata import declare_images
from caffe_lite.ops.schema.dtypes import FLOAT32, Array, DType
from caffe_lite.runtime.inputs import Declared, Expected, PixelFormat, listed
from caffe_lite.runtime.predictor import Predictor

Example = Array | Sequence[int | None]


def export(
    model: Predictor,
    path: str | os.PathLike[str] | None = None,
    inputs: Mapping[str, Example] | None = None,
    *,
    free_batch: bool = True,
    pixels: Mapping[str, PixelFormat] | None = None,
) -> onnx.ModelProto:
    """Gives a Predictor, or what `caffe_lite.load` opened, as an ONNX model, and writes it to `path` if there is one.

    `inputs` holds an example array or a shape for any input; None in a shape is a free size, and so is every first
    dimension unless `free_batch` is false. Sizes that the model declares stay. `pixels` says how inputs take images,
    where that is not what the model says. UnsupportedError lists all that ONNX cannot express.
    """
    instructions = prune(instructions_of(model.net), model.output_names)[0]
    g, weights = Graph(), model.weights()
    blobs = {name: Term(g, array.dtype, array.shape, array, name) for name, array in weights.items()}
    types = input_types(model, instructions, inputs or {}, free_batch=free_batch)
    fed = {name: Term(g, dtype, dims, name=name) for name, (dtype, dims) in types.items()}
    for name, term in fed.items():
        blobs[name] = Term(g) if term.shape is None else term
    _refuse_state(g, model, weights.keys() - fed.keys())
    translate(g, instructions, blobs, model.output_names)
    g.raise_refusals("the model cannot be exported to ONNX")
    if untyped := [name for name, term in fed.items() if term.shape is None]:
        raise ValueError(f"the net doesn't tell the shape of {listed(untyped)}: give a shape or an example")
    if absent := [name for name in model.output_names if name not in blobs]:
        raise ValueError(f"the net never computes its output {listed(absent)}")
    named = set(fed.values())
    for name in model.output_names:
        y = blobs[name]
        if y.array is not None or y in named:
            y = g.Identity(y)
        named.add(y)
        y.name = name
        g.body.results.append(y)
    proto, constants = assemble(g.body, list(fed.values()), model.net.name or "model")
    declare_images(proto, _image_inputs(model, fed, pixels or {}))
    if path is None:
        add_weights(proto, constants)
    else:
        write_model(proto, constants, Path(path))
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


def input_types(
    model: Predictor, instructions: Sequence[Instruction], given: Mapping[str, Example], *, free_batch: bool
) -> dict[str, Type]:
    try:
        names = model.signature.chosen(given)
    except RuntimeError as error:
        raise ValueError(str(error)) from None
    expected, needed = model.signature.expected, prune(instructions, model.output_names)[1]
    accepted = {*needed, *expected, *model.net.external_input}
    if unknown := [name for name in given if name not in accepted]:
        raise ValueError(f"the model has no input {listed(unknown)}; it takes {listed(list(expected))}")
    types: dict[str, Type] = {}
    guesses = guess_types([*names, *given], instructions)
    for name in dict.fromkeys([*names, *given]):
        known, example = expected.get(name, Expected()), given.get(name)
        dtype, dims = known.dtype, known.shape
        if isinstance(example, np.ndarray):
            example = known.convert(example)
            dtype, dims = example.dtype, example.shape
        elif example is not None:
            dims = tuple(size if size is None else int(size) for size in example)
        elif known.example and len(known.example) != len(known.shape or ()):
            dims = known.example  # an FC also takes more dimensions, which a stand-in shows
        guessed_dtype, guessed_dims = guesses.get(name, (None, None))
        dtype, dims = dtype or guessed_dtype or FLOAT32, guessed_dims if dims is None else dims
        if dims and free_batch:
            dims = (None, *dims[1:])
        types[name] = _within_declared(name, known, dtype, dims) if isinstance(known, Declared) else (dtype, dims)
    return types


def _within_declared(name: str, declared: Declared, dtype: DType, dims: Dims | None) -> Type:
    """An imported net has its declared sizes built in, so they can be neither changed nor freed."""
    pairs = list(zip(declared.shape or (), dims or ()))
    same_rank = declared.shape is None or len(declared.shape) == len(dims or ())
    if dtype != declared.dtype or not same_rank or any(None not in pair and pair[0] != pair[1] for pair in pairs):
        raise ValueError(f"the model declares {declared} for {name!r}, so it cannot take {Expected(dtype, dims)}")
    return dtype, dims if declared.shape is None else tuple(size if own is None else own for own, size in pairs)


def _image_inputs(model: Predictor, fed: Mapping[str, Term], pixels: Mapping[str, PixelFormat]) -> dict[str, Expected]:
    """A Caffe2 net's input takes images if it has one or three channels."""
    if unknown := [name for name in pixels if name not in fed or fed[name].rank != 4]:
        raise ValueError(f"{listed(unknown)} is not an input with the four dimensions of a batch of images")
    images = {}
    for name, term in fed.items():
        known = model.signature.expected.get(name, Expected())
        known = replace(known, pixels=pixels.get(name, known.pixels))
        count = known.channel_count or replace(known, shape=term.shape).channel_count
        if count == 1 and known.pixels.channels:
            known = replace(known, pixels=replace(known.pixels, channels="grey"))
        if term.rank == 4 and (name in pixels or isinstance(known, Declared) or count in (1, 3)):
            images[term.name] = known
    return images


def _most_dimensions(body: Body, y: Term) -> int | None:
    """ONNX wants a rank for each output, even that of an If whose branches disagree."""
    if y.shape is not None:
        return y.rank
    node = next(node for node in body.nodes if y in node.outputs)
    branches = [branch for branch in node.settings.values() if isinstance(branch, Body)]
    ranks = [_most_dimensions(branch, branch.results[node.outputs.index(y)]) for branch in branches]
    return max((rank for rank in ranks if rank is not None), default=None)


def assemble(body: Body, inputs: list[Term], name: str) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """The model without its weights, and those."""
    terms = body.prune()
    name_all(terms, [*inputs, *body.results])
    weights = share_weights(terms)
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
    return proto, weights
