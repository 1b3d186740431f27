"""Reads NumPy's files."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.proto.files import decoding
from caffe_lite.runtime.inputs import listed


def read_arrays(name: str, path: Path) -> list[tuple[str, Array]]:
    """The arrays of a .npy or .npz file. A `name` that isn't empty names the only one, or picks one of several."""
    with path.open("rb") as file, decoding(path, "an array"):
        if not file.peek(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("it has no NumPy header")
        loaded = np.load(file, allow_pickle=False)
        stored = {name: loaded} if isinstance(loaded, np.ndarray) else loaded
        arrays = {key: np.asarray(array) for key, array in stored.items()}
    if not name:
        return list(arrays.items())
    if len(arrays) == 1:
        return [(name, array) for array in arrays.values()]
    if name not in arrays:
        raise ValueError(f"{path} has no array {name!r}, only {listed(list(arrays))}")
    return [(name, arrays[name])]
