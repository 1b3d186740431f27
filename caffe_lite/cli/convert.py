"""Export a model to ONNX, or an ONNX model to Caffe2's nets."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import Any

from rich.text import Text

from caffe_lite import load
from caffe_lite.cli import model as shared
from caffe_lite.cli.display import print_facts
from caffe_lite.ops.dtypes import Array
from caffe_lite.proto.atomic import replacing
from caffe_lite.proto.files import is_onnx
from caffe_lite.runtime.terminal import console, plain


def _shape(text: str) -> tuple[str, tuple[int | None, ...]]:
    name, _, sizes = text.rpartition("=")
    if not re.fullmatch(r"(\d{1,9}|\?)([x,](\d{1,9}|\?))*", sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 1,3,224,224 or data=1,3,?,?")
    return name, tuple(None if size == "?" else int(size) for size in re.split("[x,]", sizes))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_paths(parser)
    parser.add_argument(
        "target", type=Path, metavar="OUT", help="a .onnx file, or a new folder for an ONNX model's nets"
    )
    parser.add_argument(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        metavar="[NAME=]N,C,H,W",
        help="an input's sizes; ? is free",
    )
    parser.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="a .npy or .npz file whose arrays have the inputs' dtypes and shapes",
    )
    parser.add_argument("--fixed-batch", action="store_true", help="keep the first size of each given shape")


def _described(value: Any) -> str:
    from onnx.helper import tensor_dtype_to_np_dtype

    from caffe_lite.onnx.inference import dims_of

    sizes = ", ".join("?" if size is None else str(size) for size in dims_of(value.type) or ())
    return f"{value.name} {tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)}[{sizes}]"


def _to_onnx(options: argparse.Namespace) -> None:
    from caffe_lite.onnx import export

    model = load(options.model, options.predict, device="cpu")
    examples: dict[str, Array | tuple[int | None, ...]] = {}
    for name, path in shared.named_files(options):
        for key, array in shared.read_arrays(name, path):
            examples[shared.claim(model, key, examples)] = array
    for name, shape in sorted(options.shape, key=lambda pair: not pair[0]):
        examples[shared.claim(model, name, examples)] = shape
    graph = export(model, options.target, examples, free_batch=not options.fixed_batch).graph
    print_facts([*(("Input", _described(x)) for x in graph.input), *(("Output", _described(y)) for y in graph.output)])


def _to_nets(options: argparse.Namespace) -> None:
    from caffe_lite.onnx.model import import_file

    if options.target.exists():
        raise ValueError(f"{options.target} already exists: name a new folder")
    imported = import_file(options.model)
    with replacing(options.target) as folder:
        folder.mkdir()
        (folder / "init_net.pb").write_bytes(imported.init_net().SerializeToString())
        (folder / "predict_net.pb").write_bytes(imported.net.SerializeToString())


def main(options: argparse.Namespace) -> None:
    if options.target.exists() and options.target.samefile(options.model):
        raise ValueError(f"{options.target} is the model itself: name another file")
    if options.target.suffix.lower() == ".onnx":
        _to_onnx(options)
    elif options.predict is None and is_onnx(options.model):
        _to_nets(options)
    else:
        raise ValueError(f"the last argument is the file to write, which must be named .onnx, not {options.target}")
    console().print(Text("saved ", "dim"), plain(str(options.target)), soft_wrap=True)
