"""What `run` and `bench` share: opening a model, and reading its inputs."""

from __future__ import annotations

import argparse
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import caffe_lite
from caffe_lite import load, set_num_threads
from caffe_lite.cli import images
from caffe_lite.ops.dtypes import Array
from caffe_lite.proto.files import decoding
from caffe_lite.runtime.inputs import Expected
from caffe_lite.runtime.loading import Model, listed


class Input(NamedTuple):
    array: Array
    source: str


def positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 1 << 31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


class _LoadLibrary(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, namespace: object, path: Any, option: str | None = None
    ) -> None:
        try:
            caffe_lite.load_library(path)
        except (OSError, ValueError) as error:
            parser.error(str(error))


def add_paths(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="the model's folder or file, or its init net")
    parser.add_argument("predict", type=Path, metavar="PREDICT", nargs="?", help="the predict net, after an init net")
    parser.add_argument(
        "--library", action=_LoadLibrary, metavar="PATH", help="a shared library with custom operators; may be repeated"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="a .npy array, an image, or a .npz of named arrays; once for each input",
    )
    parser.add_argument("--threads", type=positive, metavar="N", help="default: OMP_NUM_THREADS, or every usable CPU")
    parser.add_argument("--device", help="cpu, cuda, hip, or one card such as cuda:1; default: what the model names")
    parser.add_argument("--no-optimize", action="store_true", help="run the operators as they are written")
    images.add_arguments(parser.add_argument_group("image inputs"))


def open_model(options: argparse.Namespace) -> Model:
    if options.threads:
        set_num_threads(options.threads)
    return load(options.model, options.predict, device=options.device, optimize=not options.no_optimize)


def claim(model: Model, name: str, taken: Collection[str]) -> str:
    """Checks an input's name; an empty one stands for the first input that isn't taken."""
    if not name:
        name = next((name for name in model.expected if name not in taken), "")
        if not name:
            raise ValueError(f"too many inputs: the model takes {listed(list(model.expected))}")
    if name in taken:
        raise ValueError(f"input {name!r} is given twice")
    model.check_input_name(name)
    return name


def wanted(model: Model, name: str) -> str:
    """Says that an input is missing."""
    expected = model.expected[name]
    return f"the model needs {name!r}" + (f", as {expected}" if expected.shape else "")


def read_arrays(name: str, path: Path) -> Iterator[tuple[str, Array]]:
    with path.open("rb") as file, decoding(path, "an array"):
        if not file.peek(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("it has no NumPy header")
        loaded = np.load(file, allow_pickle=False)
        arrays = {name: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    if name and len(arrays) != 1 and name not in arrays:
        raise ValueError(f"{path} has no array {name!r}, only {listed(list(arrays))}")
    for key, array in arrays.items():
        if not name or key == name or len(arrays) == 1:
            yield name or key, np.asarray(array)


def named_files(options: argparse.Namespace) -> list[tuple[str, Path]]:
    """Those without a name come last, to take the inputs that remain."""
    named = [("", text) if "=" not in text or Path(text).exists() else text.split("=", 1) for text in options.input]
    return [(name, Path(file)) for name, file in sorted(named, key=lambda pair: not pair[0])]


def read_inputs(model: Model, options: argparse.Namespace) -> dict[str, Input]:
    inputs: dict[str, Input] = {}
    for name, path in named_files(options):
        if path.suffix.lower() in (".npy", ".npz"):
            for key, array in read_arrays(name, path):
                inputs[claim(model, key, inputs)] = Input(array, str(path))
        else:
            name = claim(model, name, inputs)
            array, recipe = images.read(path, model.expected.get(name, Expected()), options)
            inputs[name] = Input(array, f"{path} as {recipe}")
    return {
        name: Input(model.expected.get(name, Expected()).convert(array), source)
        for name, (array, source) in inputs.items()
    }
