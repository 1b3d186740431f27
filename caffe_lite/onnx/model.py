"""An imported model, ready to run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from caffe_lite import gpu
from caffe_lite._ext.storage import device_name
from caffe_lite._ext.tensor import Tensor
from caffe_lite.onnx.draft import Dims, UnsupportedError
from caffe_lite.onnx.files import read_model
from caffe_lite.onnx.importing import Imported, translate
from caffe_lite.ops.devices import move_net
from caffe_lite.ops.dtypes import Array, DType
from caffe_lite.runtime.inputs import Expected
from caffe_lite.runtime.loading import Model, listed
from caffe_lite.runtime.predictor import Inputs


@dataclass(frozen=True)
class Declared(Expected):
    """An input as the model declares it, a fixed batch size included."""

    @classmethod
    def of(cls, dtype: DType, shape: Dims | None) -> Declared:
        if not shape:
            return cls(dtype, shape)
        channels_last = len(shape) == 4 and shape[3] in (1, 3) and shape[1] not in (1, 3)
        has_example = None not in shape[1:] and dtype.kind == "f"
        example = tuple(1 if size is None else size for size in shape) if has_example else None
        return cls(dtype, shape, channels_last, example)

    def fits(self, array: Array | Tensor) -> bool:
        return array.dtype == self.dtype and self._has_shape(array.shape)

    def convert(self, array: Array) -> Array:
        """Numbers become the declared floats, and integers the declared integers if they fit."""
        if self.dtype is not None and array.dtype != self.dtype and array.dtype.kind in "fiub":
            whole = array.dtype.kind in "iu" and np.array_equal(array, array.astype(self.dtype))
            array = array.astype(self.dtype) if whole or self.dtype.kind == "f" else array
        return super().convert(array)


class ImportedModel(Model):
    """Its net is right only for the declared types, so it refuses other inputs."""

    def __init__(self, imported: Imported, *, optimize: bool = True) -> None:
        super().__init__(imported.split_init_net(), imported.net, optimize=optimize)
        self._declared = {name: Declared.of(*declared) for name, declared in imported.inputs.items()}
        self.expected = {**self._declared}

    def check_input_name(self, name: str) -> None:
        if name not in self.expected:
            raise RuntimeError(f"the model has no input {name!r}; it takes {listed(list(self.expected))}")

    def _named(self, inputs: Inputs) -> Mapping[str, ArrayLike | Tensor]:
        if not isinstance(inputs, Mapping):
            raise RuntimeError(f"the model takes {listed(list(self.expected))}, but {len(inputs)} inputs were given")
        for name, value in inputs.items():
            if isinstance(value, np.ndarray | Tensor) and not self._declared[name].fits(value):
                raise RuntimeError(f"the model declares another type for {name!r}")
        return super()._named(inputs)


def import_file(path: Path) -> Imported:
    source = read_model(path)
    try:
        return translate(source)
    except ValueError as error:
        raise (UnsupportedError if isinstance(error, UnsupportedError) else ValueError)(f"{path}: {error}") from None


def load(path: Path, *, device: str | None = None, optimize: bool = True) -> ImportedModel:
    if device is not None and device_name(device) != "cpu":
        gpu.get(device)  # says what is missing before the file is read
    imported = import_file(path)
    if device is not None:
        move_net(imported.net, device)
    return ImportedModel(imported, optimize=optimize)
