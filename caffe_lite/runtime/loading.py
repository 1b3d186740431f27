"""`load`: a model's files as a predictor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from caffe_lite import gpu
from caffe_lite._ext.feeding import Feeder
from caffe_lite._ext.storage import device_name
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops import Spec
from caffe_lite.ops.execution.devices import borrow_from_gpu, move_net
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.schema.int8_tensor import Int8Tensor
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.files import (
    ModelSource,
    database_type,
    find_caffe_files,
    find_nets,
    path_of,
    read_net,
    source_of,
    unfold_nets,
)
from caffe_lite.proto.nets import nested_operators
from caffe_lite.proto.wire import SplitNet
from caffe_lite.runtime.description import Description, describe_net
from caffe_lite.runtime.inputs import listed, recorded_inputs
from caffe_lite.runtime.predictor import Inputs, Predictor, borrowed_input


class Model(Predictor):
    """A Predictor that knows what its inputs should be, and converts them where that is unambiguous."""

    _confined = True  # a second guard, behind `_refuse_outside_access`

    def __init__(
        self,
        init_net: SplitNet,
        predict_net: caffe2_pb2.NetDef,
        *,
        optimize: bool = True,
        threads: int | None = None,
        precision: str = "float32",
        description: Description | None = None,
    ) -> None:
        super().__init__(init_net, predict_net, optimize=optimize, threads=threads, precision=precision)
        self.expected = self.signature.expected
        description = description or describe_net(self.net.name, self.expected, self.output_names)
        self.inputs, self.outputs, self.metadata = description.inputs, description.outputs, description.metadata

    def check_input_name(self, name: str) -> None:
        """Raises unless `run` takes an input of this name."""
        if name not in self._accepted:
            raise RuntimeError(f"the model has no input {name!r}; it takes {listed(list(self.expected))}")

    def run(
        self, inputs: Inputs, outputs: Sequence[str] | None = None, *, out: Mapping[str, Array] | None = None
    ) -> list[Array]:
        """As a Predictor's, but a list of inputs follows the order of `expected`."""
        converted = inputs
        if not (tensors := self._feeder.tensors(inputs)):
            inputs = self._by_name(inputs)
            converted = self._converted(inputs)
        try:
            return self._call(inputs, tensors or self._tensors(converted), outputs, out)
        except RuntimeError as error:
            for name, array in self._by_name(converted).items():
                expected = self.expected.get(name)
                if expected and isinstance(array, np.ndarray) and (misfit := expected.misfit(array)):
                    raise RuntimeError(
                        f"input {name!r} is {Spec(array.shape, array.dtype)}, {misfit}: {error}"
                    ) from None
            raise

    __call__ = run

    @cached_property
    def _feeder(self) -> Feeder:
        return self._feeder_for({} if self.signature.candidates else self.expected)

    def _prepared(self, inputs: Inputs) -> Inputs:
        return self._converted(self._by_name(inputs))

    def _by_name(self, inputs: Inputs) -> Mapping[str, ArrayLike | Tensor]:
        inputs = borrow_from_gpu(inputs)
        if isinstance(inputs, np.ndarray | Tensor):
            inputs = [inputs]
        if isinstance(inputs, Mapping):
            return inputs
        names = self.signature.order(len(inputs))
        if len(inputs) > len(names):
            raise RuntimeError(
                f"the model takes {listed(names)}, but {len(inputs)} inputs were given; "
                "each item of a list is one input, so a batch must be one array"
            )
        return dict(zip(names, inputs))

    def _converted(self, inputs: Mapping[str, ArrayLike | Tensor]) -> dict[str, ArrayLike | Tensor]:
        for name in inputs:
            self.check_input_name(name)
        absent = [name for name in self.signature.chosen(inputs) if name not in inputs]
        if missing := [name for name in absent if name in self.signature.required]:
            raise RuntimeError(self._lack(missing))
        return {name: self._convert(name, value) for name, value in inputs.items()}

    def _convert(self, name: str, value: Any) -> Any:
        value = borrowed_input(name, value)
        if name not in self.expected or isinstance(value, Int8Tensor):
            return value
        if isinstance(value, Tensor) and value.device != "cpu":
            if self.expected[name].fits(value):
                return value
            value = value.to("cpu")
        return self.expected[name].convert(np.asarray(value))

    def _lack(self, missing: Sequence[str]) -> str:
        if weights := [name for name in missing if name in self.signature.parameters]:
            return f"the init net lacks the weights {listed(weights)}: it is truncated, or belongs to another model"
        return f"no value was given for {listed(missing)}"


def _needs_inputs(net: caffe2_pb2.NetDef) -> bool:
    made: set[str] = set()
    for operator in net.op:
        if not made.issuperset(operator.input):
            return True
        made.update(operator.output)
    return False


def _check_roles(init: caffe2_pb2.NetDef, init_path: Path, predict: caffe2_pb2.NetDef, predict_path: Path) -> None:
    if _needs_inputs(init):
        if not _needs_inputs(predict):
            raise ValueError(f"the files are swapped: {init_path} is the predict net, and {predict_path} the init net")
        raise ValueError(f"{init_path} is not an init net: it reads blobs that it doesn't make")
    if not predict.op:
        raise ValueError(f"{predict_path} has no operators: it is truncated, or not a Caffe2 net")
    if not any(operator.input for operator in predict.op):
        raise ValueError(f"{predict_path} is not a predict net: it only fills blobs, as an init net does")
    if not predict.external_input and not predict.external_output:
        raise ValueError(f"{predict_path} is truncated, or was saved without external_input and external_output")


def _refuse_outside_access(net: caffe2_pb2.NetDef, path: Path) -> None:
    for operator in nested_operators(net.op):
        if (schema := registry.find(operator.type)) and (deed := schema.reaches_outside(operator)):
            raise ValueError(f"{path} uses {operator.type}, but a loaded model may not {deed}")


def read_model(path: ModelSource, predict_path: ModelSource | None = None) -> tuple[SplitNet, Path, SplitNet, Path]:
    """The init net and its file, then the predict net and its file."""
    first, second = source_of(path), None if predict_path is None else source_of(predict_path)
    if caffe_files := find_caffe_files(first, second):
        from caffe_lite.runtime.caffe.model import read_caffe

        predict_file, init_file = map(path_of, caffe_files, ("prototxt", "caffemodel"))
        init, predict = read_caffe(*caffe_files)
    elif second is not None:
        init_file, predict_file = path_of(first, "first net"), path_of(second, "second net")
        init, predict = read_net(first, "first net"), read_net(second, "second net")
    elif isinstance(first, bytes):
        raise ValueError("the bytes are not an ONNX model; give a Caffe2 model as its init net and its predict net")
    elif db_type := database_type(first):
        from caffe_lite.runtime.exported import read_exported

        init_file = predict_file = first
        init, predict = read_exported(init_file, db_type)
    else:
        init_file, predict_file = find_nets(first)
        init, predict = read_net(init_file), read_net(predict_file)
    unfold_nets(init_file, init.net)
    unfold_nets(predict_file, predict.net)
    _check_roles(init.net, init_file, predict.net, predict_file)
    try:
        recorded_inputs(predict.net)
    except ValueError as error:
        raise ValueError(f"{predict_file}: {error}") from None
    return init, init_file, predict, predict_file


def read_nets(
    path: ModelSource, predict_path: ModelSource | None, device: str | None
) -> tuple[SplitNet, caffe2_pb2.NetDef]:
    """The init net and the predict net, fit to be run on the device."""
    init, init_file, predict, predict_file = read_model(path, predict_path)
    _refuse_outside_access(init.net, init_file)
    _refuse_outside_access(predict.net, predict_file)
    if device is not None:
        move_net(init.net, "cpu")
        move_net(predict.net, device)
    return init, predict.joined()


def load(
    path: ModelSource,
    predict_path: ModelSource | None = None,
    *,
    device: str | None = None,
    optimize: bool = True,
    threads: int | None = None,
    precision: str = "float32",
) -> Model:
    """Opens a model's folder, its init net and its predict net (each binary or text), or an exported database.

    A .prototxt and a .caffemodel may stand for the two nets.

    `device`, such as "cpu", "cuda" or "hip:1", runs all of it there, whatever it was saved for. A missing file raises
    FileNotFoundError, and a bad one ValueError.
    """
    if device is not None and device_name(device) != "cpu":
        gpu.get(device)  # says what is missing before the files are read
    return Model(*read_nets(path, predict_path, device), optimize=optimize, threads=threads, precision=precision)
