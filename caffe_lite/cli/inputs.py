"""Reads the files of `--input`, and matches what the options give to a model's inputs."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

from caffe_lite.cli import images
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.runtime.array_files import read_arrays
from caffe_lite.runtime.inputs import Expected, listed
from caffe_lite.runtime.loading import Model
from caffe_lite.runtime.signature import Signature

Value = TypeVar("Value")


class Input(NamedTuple):
    array: Array
    source: str
    size_guessed: bool = False  # for an image


def by_name(
    given: Iterable[tuple[str, Value]], signature: Signature, check_name: Callable[[str], None]
) -> dict[str, Value]:
    """Values with an empty name take the inputs that the others leave, in order."""
    values: dict[str, Value] = {}
    for name, value in sorted(given, key=lambda pair: not pair[0]):
        name = name or next((free for free in signature.order() if free not in values), "")
        if not name:
            raise ValueError(f"too many inputs: the model takes {listed(signature.order())}")
        if name in values:
            raise ValueError(f"input {name!r} is given twice")
        check_name(name)
        values[name] = value
    return values


def describe_missing(name: str, expected: Expected) -> str:
    return f"the model needs {name!r}" + (f", as {expected}" if expected.shape else "")


def files_of(options: argparse.Namespace) -> list[tuple[str, Input | Path]]:
    """The arrays of `--input`, and the paths of its images: how to read one depends on the input that it gets."""
    given: list[tuple[str, Input | Path]] = []
    for name, path in options.input:
        if path.suffix.lower() in (".npy", ".npz"):
            given += [(key, Input(array, str(path))) for key, array in read_arrays(name, path)]
        else:
            given.append((name, path))
    if not any(isinstance(value, Path) for _, value in given):
        images.warn_of_unused_options(options)
    return given


def convert_inputs(model: Model, given: Mapping[str, Input | Path], options: argparse.Namespace) -> dict[str, Input]:
    inputs = {}
    for name, value in given.items():
        expected = model.expected.get(name, Expected())
        if isinstance(value, Path):
            batch, pixels, size_guessed = images.read(value, expected, options, options.model)
            value = Input(batch, f"{value} as {pixels}", size_guessed)
        inputs[name] = value._replace(array=expected.convert(value.array))
    return inputs


def read_inputs(model: Model, options: argparse.Namespace) -> dict[str, Input]:
    """The arrays and images of `--input`, converted for the model."""
    return convert_inputs(model, by_name(files_of(options), model.signature, model.check_input_name), options)
