"""ONNX's backend interface, under the names that `caffe2.python.onnx.backend` gave it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from caffe_lite import gpu
from caffe_lite._ext.storage import device_name
from caffe_lite.onnx.draft import UnsupportedError
from caffe_lite.onnx.files import Source
from caffe_lite.onnx.importing import Imported, NeedsValuesError, translate
from caffe_lite.onnx.importing.translation import NEWEST_OPSET
from caffe_lite.onnx.inference import dtype_of
from caffe_lite.onnx.model import ImportedModel
from caffe_lite.ops.execution.devices import move_net
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.proto import caffe2_pb2


def _translate(source: Source, device: str, values: Mapping[str, Array] | None = None) -> Imported:
    imported = translate(source, values)
    if device != "cpu":
        move_net(imported.net, device)
    return imported


def _device(name: str) -> str:
    """From ONNX's "CPU", "CUDA" or "CUDA:1"."""
    return device_name("cpu" if name.upper().startswith("CPU") else name.lower())


class Weights(dict[str, Array]):
    """A prepared model's weights, for exporters that expect a workspace. An input is fetched as ones, unlisted."""

    def __init__(self, imported: Imported) -> None:
        super().__init__(imported.weights)
        self._inputs = imported.inputs

    def __missing__(self, name: str) -> Array:
        dtype, shape = self._inputs[name]
        return np.ones([1 if size is None else size for size in shape or ()], dtype)

    def Blobs(self) -> list[str]:
        return list(self)

    def FetchBlob(self, name: object) -> Array:
        return self[str(name)].copy()


class Caffe2Rep(BackendRep):
    """A prepared model.

    Inputs that must be constant, such as a reduction's axes, and inputs that replace an initializer, become constants:
    the model is imported again whenever their values change.
    """

    def __init__(self, model: onnx.ModelProto, device: str = "cpu") -> None:
        self._device = device
        self._source, graph = Source(model), model.graph
        self._defaulted = {tensor.name for tensor in graph.initializer}
        self.uninitialized = [each.name for each in graph.input if each.name not in self._defaulted]
        self._dtypes = {each.name: each.type.tensor_type.elem_type for each in graph.input}
        self._outputs = namedtupledict("Outputs", [each.name for each in graph.output])
        self._constant: set[str] = set()
        self._last: tuple[object, ImportedModel | None] = (None, None)
        try:
            self._last = [], ImportedModel(_translate(self._source, device))
        except NeedsValuesError as error:
            self._constant.update(error.names)

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the order of `uninitialized`, or one array. The outputs go by index or by name."""
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(given) != len(self.uninitialized):
                raise RuntimeError(f"the model takes the inputs {self.uninitialized}, but {len(given)} were given")
            inputs = dict(zip(self.uninitialized, given))
        if missing := [name for name in self.uninitialized if name not in inputs]:
            raise RuntimeError(f"input {missing[0]!r} was not given; the model takes {self.uninitialized}")
        model = self._model_for(inputs)
        fed = {name: value for name, value in inputs.items() if name in model.expected or name not in self._dtypes}
        outputs: tuple[Any, ...] = self._outputs(*model.run(fed))
        return outputs

    def _model_for(self, inputs: Mapping[str, Any]) -> ImportedModel:
        names = sorted((self._constant | self._defaulted) & inputs.keys() & self._dtypes.keys())
        values = {name: np.array(inputs[name], dtype_of(self._dtypes[name])) for name in names}
        key = [(name, array.shape, array.tobytes()) for name, array in values.items()]
        last_key, model = self._last
        if model is None or key != last_key:
            try:
                model = ImportedModel(_translate(self._source, self._device, values))
            except NeedsValuesError as error:
                self._constant.update(error.names)
                return self._model_for(inputs)
            self._last = key, model
        return model

    @cached_property
    def _imported(self) -> Imported:
        return _translate(self._source, self._device)

    @property
    def predict_net(self) -> caffe2_pb2.NetDef:
        return self._imported.net

    @cached_property
    def init_net(self) -> caffe2_pb2.NetDef:
        return self._imported.init_net()

    @cached_property
    def workspace(self) -> Weights:
        return Weights(self._imported)


class Caffe2Backend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            return _device(device) == "cpu" or bool(gpu.get(_device(device)))
        except (gpu.GpuError, ValueError):
            return False

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **_: Any) -> Caffe2Rep:
        """Raises UnsupportedError, which lists all that cannot be imported."""
        return Caffe2Rep(model, _device(device))

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **_: Any) -> bool:
        try:
            translate(Source(model))
        except UnsupportedError as error:
            return isinstance(error, NeedsValuesError) and cls.supports_device(device)
        return cls.supports_device(device)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **settings: Any,
    ) -> tuple[Any, ...]:
        """Without `opset_version`, the node is read by the latest opset that has all of its attributes."""
        given = inputs if isinstance(inputs, Mapping) else dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in given.items()}
        types = [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for k, a in arrays.items()
        ]
        graph = helper.make_graph(
            [node], "node", types, [helper.make_empty_tensor_value_info(y) for y in node.output if y]
        )
        opset = helper.make_opsetid("", settings.get("opset_version") or _latest_opset(node))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device).run(arrays)

    @classmethod
    def onnx_graph_to_caffe2_net(
        cls, model: onnx.ModelProto, device: str = "CPU", opset_version: int | None = None
    ) -> tuple[caffe2_pb2.NetDef, caffe2_pb2.NetDef]:
        """The init net and the predict net. The opset is the model's own."""
        imported = _translate(Source(model), _device(device))
        init = imported.init_net()
        if imported.net.HasField("device_option"):
            init.device_option.CopyFrom(imported.net.device_option)
        return init, imported.net


def _latest_opset(node: onnx.NodeProto) -> int:
    newest, names = min(NEWEST_OPSET, onnx.defs.onnx_opset_version()), {each.name for each in node.attribute}
    known = [opset for opset in range(newest, 0, -1) if onnx.defs.has(node.op_type, opset)]
    schemas = {opset: onnx.defs.get_schema(node.op_type, opset) for opset in known}
    return next((opset for opset, s in schemas.items() if names <= s.attributes.keys() and not s.deprecated), newest)


prepare = Caffe2Backend.prepare
run_model = Caffe2Backend.run_model
run_node = Caffe2Backend.run_node
supports_device = Caffe2Backend.supports_device
is_compatible = Caffe2Backend.is_compatible
