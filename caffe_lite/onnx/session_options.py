"""ONNX Runtime's options, for InferenceSession. Those that aren't here cannot be set, so none is silently lost."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum

# They tune ONNX Runtime's own threads, memory and rewriting, and leave what a model computes as it is.
_TUNING_ENTRIES = {
    "optimization.disable_specified_optimizers",
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op.allow_spinning",
    "session.intra_op.allow_spinning",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
}
_ALWAYS_SO = {"session.set_denormal_as_zero": "1", "session.load_model_format": "ONNX"}


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    intra_op_num_threads: int = 0  # 0 follows caffe_lite.get_num_threads()
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    # These ask for files that caffe_lite doesn't write, so a session refuses them.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    # These have no effect.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key not in _TUNING_ENTRIES and (key, value) not in _ALWAYS_SO.items():
            raise ValueError(f"caffe_lite cannot honour the session option {key}={value}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"the session option {key} has not been set")
        return self._entries[key]


@dataclass(slots=True)
class RunOptions:
    """None has any effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
