"""ONNX Runtime's execution providers, in sessions that never fall back unasked."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from caffe_lite._ext.cpu import get_num_threads
from caffe_lite.onnx.inference import CODES
from caffe_lite.onnx.session import Provider
from caffe_lite.onnx.standard import protos
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.runtime.inputs import listed

try:
    import onnxruntime
except ModuleNotFoundError:
    raise ModuleNotFoundError(
        "a delegate needs ONNX Runtime: pip install 'caffe_lite[delegate]', or the build that has your provider"
    ) from None

CPU = "CPUExecutionProvider"
_ONLY_FATAL = 4  # in ONNX Runtime's log; its errors also arrive as exceptions
_LARGEST_INLINE = 1024  # bytes; its shape inference reads small constants from the message
_EXACT = {
    "session.x64quantprecision": "1",  # or 8-bit products saturate without VNNI
    "session.qdq_matmulnbits_accuracy_level": "1",  # or a product with quantized weights rounds its input to 8 bits
}
_NO_FALLBACK = "session.disable_cpu_ep_fallback"
_FELL_BACK = "fallback to CPU EP has been explicitly disabled"


def _with_options(provider: object) -> tuple[str, dict[str, Any]]:
    match provider:
        case str(name):
            return name, {}
        case tuple((str(name), Mapping() as options)):
            return name, dict(options)
    raise TypeError(f"a delegate is a provider's name, a (name, options) pair, or a list of those, not {provider!r}")


def _tables(graph: protos.GraphProto) -> set[str]:
    """The values that are only looked up in. ONNX Runtime's optimizers may change any other under its own name."""
    gathered = {node.input[0] for node in graph.node if node.op_type == "Gather"}
    others = {name for node in graph.node for name in node.input[node.op_type == "Gather" :]}
    has_subgraphs = any(attribute.HasField("g") for node in graph.node for attribute in node.attribute)
    return set() if has_subgraphs else gathered - others


class Delegate:
    """Providers in order of preference. ONNX Runtime's own CPU kernels take a node only if they are among them."""

    def __init__(self, providers: Provider | list[Provider]) -> None:
        self._providers = list(map(_with_options, providers if isinstance(providers, list) else [providers]))
        self._names = [name for name, _ in self._providers]
        if not self._names or len(set(self._names)) < len(self._names):
            raise ValueError(f"a delegate names one or more providers, each once, not {listed(self._names)}")
        if CPU in self._names[:-1]:
            raise ValueError(f"{CPU} must come last, since it leaves nothing to the providers after it")
        available = onnxruntime.get_available_providers()
        if missing := [name for name in self._names if name not in available]:
            raise RuntimeError(
                f"the provider {missing[0]!r} is missing: onnxruntime {onnxruntime.__version__} as installed has "
                f"{', '.join(available)}"
            )

    def __str__(self) -> str:
        return " + ".join(self._names)

    def open(self, model: Path | bytes, configure: Callable[[Any], None] = lambda options: None) -> Any:
        """A session on as many threads as a call here would take."""
        try:
            return self._session(model, configure, {_NO_FALLBACK: str(int(CPU not in self._names))})
        except RuntimeError as error:
            if _FELL_BACK not in str(error):
                raise
        # From version 1.24, ONNX Runtime tells which nodes they are.
        session = self._session(model, configure, {"session.record_ep_graph_assignment_info": "1"})
        assigned: list[Any] = getattr(session, "get_provider_graph_assignment_info", list)()
        nodes = [node for each in assigned if each.ep_name == CPU for node in each.get_nodes()]
        examples = {node.op_type: node.name for node in reversed(nodes)}
        kinds = [f"{kind} (as in {name!r})" if name else kind for kind, name in sorted(examples.items())]
        raise RuntimeError(
            f"{self} would fall back to ONNX Runtime's CPU kernels for {', '.join(kinds) or 'some nodes'}. "
            f"Except those operators from the delegate, or add {CPU} to it"
        )

    def open_graph(self, model: protos.ModelProto, weights: Mapping[str, Array]) -> Any:
        """For a model that lacks its weights. They go over as arrays, so no message holds them or limits their size."""
        lent = {}
        for name, array in weights.items():
            tensor = model.graph.initializer.add(name=name, data_type=CODES[array.dtype], dims=array.shape)
            if array.nbytes <= _LARGEST_INLINE:
                tensor.raw_data = array.tobytes()
            else:
                tensor.data_location = protos.TensorProto.EXTERNAL
                tensor.external_data.add(key="location", value="memory")
                lent[name] = onnxruntime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(array))
        shared = {name: lent[name] for name in _tables(model.graph) & lent.keys()}

        def configure(options: Any) -> None:
            options.add_session_config_entry("session.force_spinning_stop", "1")  # the next part needs the cores
            options.add_external_initializers(list(lent), list(lent.values()))
            for name, value in shared.items():
                options.add_initializer(name, value)

        session = self.open(model.SerializeToString(), configure)
        session.shared_weights = shared  # it reads those where they lie, and has copied the others
        return session

    def _session(self, model: Path | bytes, configure: Callable[[Any], None], entries: Mapping[str, str]) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = get_num_threads(), _ONLY_FATAL
        for key, value in {**_EXACT, **entries}.items():
            options.add_session_config_entry(key, value)
        configure(options)
        try:
            session = onnxruntime.InferenceSession(model, options, self._providers, enable_fallback=False)
        except Exception as error:  # ONNX Runtime's have no other base in common
            raise RuntimeError(f"{self} cannot load it: {cause_of(error)}") from None
        if absent := [name for name in self._names if name not in session.get_providers()]:
            raise RuntimeError(f"{absent[0]} did not start: check its options, its driver and its libraries")
        return session


def cause_of(error: Exception) -> str:
    return " ".join(str(error).split())
