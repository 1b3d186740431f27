"""The inputs that a model is calibrated and checked on."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from caffe_lite.ops.schema.dtypes import FLOAT32, Array
from caffe_lite.runtime.array_files import read_arrays
from caffe_lite.runtime.inputs import Expected, listed
from caffe_lite.runtime.predictor import Predictor

T = TypeVar("T")
Calibration = str | os.PathLike[str] | Iterable[Any]

ARRAY_SUFFIXES = (".npy", ".npz")
MOST_FILES = 256
_MADE_UP_LENGTH = 32


def spread(items: Sequence[T], most: int) -> list[T]:
    """Evenly spaced ones."""
    count = min(most, len(items))
    return [items[at * len(items) // count] for at in range(count)]


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """With those in its subfolders. A file stands for itself."""
    folder.stat()
    found = sorted(folder.rglob("[!.]*")) if folder.is_dir() else [folder]
    if not (paths := [path for path in found if path.suffix.lower() in suffixes and path.is_file()]):
        raise ValueError(f"{folder} has no samples: no file is named {', '.join(suffixes)}")
    return spread(paths, MOST_FILES)


def _named(model: Predictor, sample: Any) -> dict[str, Array]:
    order = model.signature.order()
    if isinstance(sample, Path):
        arrays = dict(read_arrays("", sample))
        sample = arrays.get("", arrays)
    if not isinstance(sample, Mapping):
        values = sample if isinstance(sample, list | tuple) else [sample]
        if len(values) > len(order):
            raise ValueError(f"it has {len(values)} arrays, but the model takes {listed(order)}")
        sample = dict(zip(order, values))
    return {name: model.signature.expected.get(name, Expected()).convert(np.asarray(x)) for name, x in sample.items()}


def read_samples(model: Predictor, calibration: Calibration) -> list[dict[str, Array]]:
    """Each is run once, so that an error can name it."""
    is_folder = isinstance(calibration, str | os.PathLike)
    given: Any = calibration
    if isinstance(calibration, np.ndarray | Mapping):
        raise TypeError("the samples go in a list, even when there is only one")
    samples = []
    for number, sample in enumerate(files_in(Path(given), ARRAY_SUFFIXES) if is_folder else given, 1):
        try:
            samples.append({name: x.copy() for name, x in _named(model, sample).items()})  # a loader may reuse x
            model.run(samples[-1])
        except (RuntimeError, ValueError) as error:
            name = sample if isinstance(sample, Path) else f"sample {number}"
            raise ValueError(f"{name} doesn't suit the model: {error}") from None
    if not samples:
        raise ValueError("the calibration has no samples")
    return samples


def is_cache(name: str) -> bool:
    """Whether an input holds a decoder's keys or values, by the names that exporters give those."""
    return name.startswith("past")


def _made_up(name: str, expected: Expected, ids: int, length: int, generator: np.random.Generator) -> Array:
    length = 0 if is_cache(name) else length
    sizes = expected.example or expected.shape or ()
    shape = [(length if axis else 1) if size is None else size for axis, size in enumerate(sizes)]
    dtype = FLOAT32 if expected.dtype is None else expected.dtype
    if "mask" in name:
        return np.ones(shape, dtype)
    if dtype.kind == "f":
        return np.asarray(generator.standard_normal(shape), dtype)
    if "position" in name and shape:
        return np.broadcast_to(np.arange(shape[-1]), shape).astype(dtype)
    return np.asarray(generator.integers(0, ids, shape), dtype)


def made_up_samples(model: Predictor, table_rows: Mapping[str, int]) -> list[dict[str, Array]]:
    """Random floats, and random ids for the inputs that `table_rows` has.

    A decoder's cache is empty, and its first sample, which is the one that is timed, has one token.
    """
    generator, expected = np.random.default_rng(0), model.signature.expected
    names = model.signature.chosen([])
    lengths = [1] * any(map(is_cache, names)) + [_MADE_UP_LENGTH] * 4
    samples = [{x: _made_up(x, expected[x], table_rows.get(x, 1), n, generator) for x in names} for n in lengths]
    try:
        return read_samples(model, samples)
    except ValueError as error:
        raise ValueError(f"the model needs calibration samples, since made-up {error}") from None
