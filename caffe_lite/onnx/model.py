"""An imported model, ready to run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from caffe_lite import gpu
from caffe_lite._ext.feeding import Feeder
from caffe_lite._ext.storage import device_name
from caffe_lite.onnx.draft import UnsupportedError
from caffe_lite.onnx.files import read_model
from caffe_lite.onnx.importing import Imported, translate
from caffe_lite.onnx.inference import numpy_bfloat16
from caffe_lite.ops.execution.devices import move_net
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.schema.spec import Spec, tensor_of
from caffe_lite.ops.schema.values import Absent, TensorSequence
from caffe_lite.proto.files import path_of
from caffe_lite.runtime.inputs import listed
from caffe_lite.runtime.loading import Model
from caffe_lite.runtime.predictor import Inputs


class ImportedModel(Model):
    """Its initializers are constants, which no input replaces."""

    def __init__(
        self, imported: Imported, *, optimize: bool = True, threads: int | None = None, precision: str = "float32"
    ) -> None:
        init = imported.split_init_net()
        super().__init__(
            init,
            imported.net,
            optimize=optimize,
            threads=threads,
            precision=precision,
            description=imported.description,
        )
        self._bfloat_outputs = imported.bfloat_outputs
        self._containers = {each.name: each.containers for each in self.inputs if each.containers}

    def run(
        self, inputs: Inputs, outputs: Sequence[str] | None = None, *, out: Mapping[str, Array] | None = None
    ) -> list[Array]:
        """The net gives bfloat16 outputs as float32, which they stay only in the caller's own arrays."""
        arrays = super().run(inputs, outputs, out=out)
        if not self._bfloat_outputs:
            return arrays
        rounded = self._bfloat_outputs.difference(out or ())
        names = self.output_names if outputs is None else outputs
        return [y.astype(numpy_bfloat16()) if name in rounded else y for name, y in zip(names, arrays)]

    __call__ = run

    @cached_property
    def _feeder(self) -> Feeder:
        return self._feeder_for({} if self._containers else self.expected)

    def _converted(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        absent: dict[str, Any] = {
            name: None for name, containers in self._containers.items() if "optional" in containers
        }
        return super()._converted({**absent, **inputs})

    def _convert(self, name: str, value: Any) -> Any:
        containers = self._containers.get(name, ())
        if value is None and "optional" in containers:
            return Absent()
        if "seq" not in containers:
            return super()._convert(name, value)
        if not isinstance(value, list | tuple):
            raise RuntimeError(f"input {name!r} is a sequence: give a list of arrays, not {type(value).__name__}")
        expected = self.expected[name]
        arrays = [expected.convert(np.asarray(item)) for item in value]
        for at, array in enumerate(arrays):
            if not expected.fits(array):
                raise RuntimeError(f"item {at} of {name!r} is {Spec(array.shape, array.dtype)}, not {expected}")
        return TensorSequence(tensor_of(array, self.device) for array in arrays)

    def check_input_name(self, name: str) -> None:
        if name not in self.expected:
            raise RuntimeError(f"the model has no input {name!r}; it takes {listed(list(self.expected))}")


def import_file(given: Path | bytes) -> Imported:
    source, path = read_model(given), path_of(given, "model")
    try:
        return translate(source)
    except ValueError as error:
        raise (UnsupportedError if isinstance(error, UnsupportedError) else ValueError)(f"{path}: {error}") from None


def load(
    given: Path | bytes,
    *,
    device: str | None = None,
    optimize: bool = True,
    threads: int | None = None,
    precision: str = "float32",
) -> ImportedModel:
    if device is not None and device_name(device) != "cpu":
        gpu.get(device)  # says what is missing before the file is read
    imported = import_file(given)
    if device is not None:
        move_net(imported.net, device)
    return ImportedModel(imported, optimize=optimize, threads=threads, precision=precision)
