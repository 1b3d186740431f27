"""Run a model, and print its top classes or save its outputs."""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from caffe_lite.cli import opening
from caffe_lite.cli.arguments import positive
from caffe_lite.cli.display import described, print_saved
from caffe_lite.cli.inputs import Input, describe_missing, read_inputs
from caffe_lite.cli.outputs import as_scores, print_output
from caffe_lite.ops.schema.dtypes import BYTES, Array
from caffe_lite.proto.files import decode_text, read_whole
from caffe_lite.runtime.inputs import listed
from caffe_lite.runtime.loading import Model
from caffe_lite.runtime.terminal import plain, print_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    opening.add_arguments(parser)
    group = parser.add_argument_group("results")
    group.add_argument("--labels", type=Path, metavar="FILE", help="a class a line (default: the model's labels.txt)")
    group.add_argument("--top", type=positive, default=5, metavar="K", help="how many classes to print (5)")
    group.add_argument("-o", "--output", type=Path, metavar="FILE", help="save all outputs as .npz, or the one as .npy")


def _read_labels(options: argparse.Namespace) -> list[str]:
    path = options.labels or (options.model if options.model.is_dir() else options.model.parent) / "labels.txt"
    if not options.labels and not path.is_file():
        return []
    text = decode_text(read_whole(path)).rstrip()
    return [line.strip() for line in text.split("\n")] if text else []


def _check_destination(path: Path, names: Sequence[str]) -> None:
    if path.suffix not in (".npy", ".npz"):
        raise ValueError(f"--output must be named .npz or .npy, not {path}")
    if path.suffix == ".npy" and len(names) > 1:
        raise ValueError(f"a .npy file holds one array, but the model's outputs are {listed(names)}: save them as .npz")


def _save(path: Path, outputs: Mapping[str, Array]) -> None:
    """Strings get a fixed width, so that the file needs no pickle."""
    import zipfile

    from caffe_lite.proto.atomic import atomic_write

    for name, array in outputs.items():
        if array.dtype == BYTES and any(item.endswith(b"\0") for item in array.flat):
            raise ValueError(f"output {name!r} has a string that ends in a zero byte, which NumPy's files would drop")
    arrays = {name: array.astype("S") if array.dtype == BYTES else array for name, array in outputs.items()}
    with atomic_write(path) as file:
        if path.suffix == ".npy":
            np.save(file, next(iter(arrays.values())))
            return
        with zipfile.ZipFile(file, "w") as archive:  # np.savez would mistake outputs named `file` or `allow_pickle`
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)


def _print_heading(role: str, name: str, array: Array, note: str = "") -> None:
    details = plain(f" {described(array)} {note}".rstrip())
    print_line((f"{role:6}", "dim"), " ", (plain(name), "bold cyan"), details)


def _run(model: Model, inputs: Mapping[str, Input]) -> dict[str, Array]:
    if not inputs and model.expected:
        name = model.signature.order()[0]
        raise ValueError(f"{describe_missing(name, model.expected[name])}: add --input {name}=FILE")
    try:
        results = model.run({name: given.array for name, given in inputs.items()})
    except RuntimeError as error:
        if inputs.keys() >= model.signature.required and any(given.size_guessed for given in inputs.values()):
            raise RuntimeError(f"{error}; the model doesn't tell its image size, so it may need --size") from None
        raise
    return {name: np.asarray(result) for name, result in zip(model.output_names, results)}


def main(options: argparse.Namespace) -> None:
    model = opening.open_model(options)
    labels = _read_labels(options)
    if options.output:
        _check_destination(options.output, list(dict.fromkeys(model.output_names)))
    inputs = read_inputs(model, options)
    outputs = _run(model, inputs)
    if options.output:
        _save(options.output, outputs)
    for name, given in inputs.items():
        _print_heading("input", name, given.array, f"from {given.source}")
    for name, array in outputs.items():
        _print_heading("output", name, array)
        print_output(array, labels, options.top, alone=len(outputs) == 1)
    if options.output:
        print_saved(options.output)
    counts = [scores.shape[1] for array in outputs.values() if (scores := as_scores(array)) is not None]
    if options.labels and len(labels) not in counts:
        found = f"the model has {counts[0]} classes" if counts else "no output holds scores"
        raise ValueError(f"{options.labels} has {len(labels)} labels, but {found}")
