"""InferenceSession: an ONNX model behind ONNX Runtime's interface, so that trying caffe_lite changes one import."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from caffe_lite._ext.cpu import CountedArrays
from caffe_lite.onnx.inference import BFLOAT16, CODES
from caffe_lite.onnx.model import load
from caffe_lite.onnx.session_options import GraphOptimizationLevel, RunOptions, SessionOptions
from caffe_lite.onnx.standard import protos
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.proto.files import source_of
from caffe_lite.runtime.description import TensorInfo

_CPU = "CPUExecutionProvider"
_NO_VERSION = 2**63 - 1  # as ONNX Runtime has it

Provider = str | tuple[str, Mapping[str, Any]]


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    description: str
    domain: str
    graph_description: str
    graph_name: str
    producer_name: str
    version: int


def get_available_providers() -> list[str]:
    return [_CPU]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: caffe_lite keeps no log."""


def _node_arg(info: TensorInfo) -> NodeArg:
    element = protos.TensorProto.DataType.Name(0 if info.dtype is None else CODES.get(info.dtype, BFLOAT16))
    shape = None if "seq" in info.containers else info.shape
    return NodeArg(info.name, info.contained(f"tensor({element.lower()})"), list(shape or ()))


def _check_options(options: SessionOptions) -> None:
    if not isinstance(options, SessionOptions):
        raise TypeError(f"sess_options must be a caffe_lite.onnx.SessionOptions, not {options!r}")
    if options.enable_profiling:
        raise ValueError("enable_profiling is unsupported: use `caffe-lite profile`, or an observer on session.model")
    if options.optimized_model_filepath:
        raise ValueError("optimized_model_filepath is unsupported: `caffe-lite inspect --optimized` shows the steps")


def _warn_of_other_providers(providers: Sequence[Provider]) -> None:
    """As in ONNX Runtime, the CPU takes the place of those that are not available."""
    for provider in providers:
        name = provider if isinstance(provider, str) else provider[0]
        if name != _CPU:
            warnings.warn(f"the provider {name!r} is not available, so the model runs on the CPU", stacklevel=3)


class InferenceSession:
    """`model` is what `caffe_lite.load` gives. No provider's option applies to the CPU."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self._options = options = SessionOptions() if sess_options is None else sess_options
        _check_options(options)
        _warn_of_other_providers(providers or ())
        optimize = options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
        with CountedArrays():
            self.model = load(source_of(path_or_bytes), optimize=optimize, threads=options.intra_op_num_threads or None)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Array]:
        """The named outputs, or all for None."""
        if run_options is not None and not isinstance(run_options, RunOptions):
            raise TypeError(f"run_options must be a caffe_lite.onnx.RunOptions, not {run_options!r}")
        return self.model.run(input_feed, output_names or None)

    def get_inputs(self) -> list[NodeArg]:
        return list(map(_node_arg, self.model.inputs))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(_node_arg, self.model.outputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: initializers are constants here."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        metadata = self.model.metadata
        return ModelMetadata(
            custom_metadata_map=dict(metadata.properties),
            description=metadata.description,
            domain=metadata.domain,
            graph_description=metadata.graph_description,
            graph_name=metadata.name,
            producer_name=metadata.producer,
            version=_NO_VERSION if metadata.version is None else metadata.version,
        )

    def get_providers(self) -> list[str]:
        return [_CPU]

    def get_session_options(self) -> SessionOptions:
        return self._options
