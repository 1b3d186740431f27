"""Export a model to ONNX, or an ONNX or Caffe model to Caffe2's nets."""

from __future__ import annotations

import argparse
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from caffe_lite import load
from caffe_lite.cli import images
from caffe_lite.cli.arguments import add_files, add_shapes
from caffe_lite.cli.display import print_facts, print_saved
from caffe_lite.cli.inputs import by_name
from caffe_lite.cli.opening import add_paths
from caffe_lite.cli.preprocessor import find_config
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.proto.atomic import replacing
from caffe_lite.proto.files import find_caffe_files, is_onnx
from caffe_lite.runtime.array_files import read_arrays
from caffe_lite.runtime.inputs import Expected, record_inputs, recorded_inputs
from caffe_lite.runtime.loading import read_model

_MOST_FLOATS = 2**31 // 5  # a net takes five bytes for each, and protobuf reads 2 GiB


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument(
        "target", type=Path, metavar="OUT", help="a .onnx file, or a new folder for an ONNX or Caffe model's nets"
    )
    add_shapes(parser, "an input's sizes; ? is free", free_sizes=True)
    add_files(parser, "a .npy or .npz file whose arrays have the inputs' dtypes and shapes")
    parser.add_argument("--fixed-batch", action="store_true", help="keep the first size of each given shape")
    images.add_pixel_arguments(parser.add_argument_group("what to declare of image inputs"))


def _described(value: Any) -> str:
    from onnx.helper import tensor_dtype_to_np_dtype

    from caffe_lite.onnx.inference import dims_of

    sizes = ", ".join("?" if size is None else str(size) for size in dims_of(value.type) or ())
    return f"{value.name} {tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)}[{sizes}]"


def _to_onnx(options: argparse.Namespace) -> None:
    from caffe_lite.onnx import export

    model = load(options.model, options.predict, device="cpu")
    arrays = [pair for name, path in options.input for pair in read_arrays(name, path)]
    examples = by_name([*arrays, *options.shape], model.signature, model.check_input_name)
    inputs = {name: each for name, each in model.expected.items() if name not in model.signature.candidates}
    for name, example in examples.items():
        known = model.expected.get(name, Expected())
        shape = example.shape if isinstance(example, np.ndarray) else example
        inputs[name] = known if known.channel_count else replace(known, shape=shape)
    pixels = images.pixel_formats(inputs, options)
    graph = export(model, options.target, examples, free_batch=not options.fixed_batch, pixels=pixels).graph
    print_facts([*(("Input", _described(x)) for x in graph.input), *(("Output", _described(y)) for y in graph.output)])


def _check_nets(options: argparse.Namespace, weights: Iterable[Array]) -> None:
    if options.target.exists():
        raise ValueError(f"{options.target} already exists: name a new folder")
    if sum(array.size for array in weights if array.dtype.kind == "f") > _MOST_FLOATS:
        raise ValueError(f"{options.model} has more weights than the 2 GiB that an init net can hold")


def _caffe_to_nets(options: argparse.Namespace) -> None:
    pixels = (options.preset, options.channels, options.mean, options.std)
    if options.shape or options.input or options.fixed_batch or any(pixels):
        raise ValueError("a Caffe model's nets declare nothing of their inputs; convert it to .onnx for that")
    init, _, predict, _ = read_model(options.model, options.predict)
    _check_nets(options, init.weights.values())
    with replacing(options.target) as folder:
        folder.mkdir()
        (folder / "init_net.pb").write_bytes(init.joined().SerializeToString())
        (folder / "predict_net.pb").write_bytes(predict.net.SerializeToString())


def _to_nets(options: argparse.Namespace) -> None:
    from caffe_lite.onnx.model import import_file

    imported = import_file(options.model)
    _check_nets(options, imported.weights.values())
    inputs = {name: each for name, each in (recorded_inputs(imported.net) or {}).items() if each}
    for name, pixels in images.pixel_formats(inputs, options).items():
        inputs[name] = replace(inputs[name], pixels=pixels)
    record_inputs(imported.net, inputs)
    with replacing(options.target) as folder:
        folder.mkdir()
        with (folder / "init_net.pb").open("wb") as file:
            # Messages that follow each other read as one, so only one weight at a time need be copied.
            for weights in [{name: array} for name, array in imported.weights.items()] or [{}]:
                file.write(imported._replace(weights=weights).init_net().SerializeToString())
        (folder / "predict_net.pb").write_bytes(imported.net.SerializeToString())
        if config := find_config(options.model):
            shutil.copyfile(config, folder / config.name)


def main(options: argparse.Namespace) -> None:
    if options.target.exists() and options.target.samefile(options.model):
        raise ValueError(f"{options.target} is the model itself: name another file")
    if options.target.suffix.lower() == ".onnx":
        _to_onnx(options)
    elif options.predict is None and is_onnx(options.model):
        _to_nets(options)
    elif find_caffe_files(options.model, options.predict):
        _caffe_to_nets(options)
    else:
        raise ValueError(f"the last argument is the file to write, which must be named .onnx, not {options.target}")
    print_saved(options.target)
