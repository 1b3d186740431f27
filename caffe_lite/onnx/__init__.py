"""ONNX in and out. `caffe_lite.load` opens ONNX files.

`InferenceSession` and its companions have ONNX Runtime's names, and `backend` and `frontend` have Caffe2's.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from caffe_lite.onnx import standard  # noqa: F401 (says how to get the onnx package, if it is missing)
from caffe_lite.onnx.draft import UnsupportedError
from caffe_lite.runtime.inputs import PixelFormat

if TYPE_CHECKING:
    from caffe_lite.onnx.exporting import export
    from caffe_lite.onnx.session import (
        InferenceSession,
        ModelMetadata,
        NodeArg,
        get_available_providers,
        get_device,
        set_default_logger_severity,
    )
    from caffe_lite.onnx.session_options import ExecutionMode, GraphOptimizationLevel, RunOptions, SessionOptions
else:
    # `load` needs none of these, and export needs all of the onnx package, which is slow to import.
    _HOMES = {
        "exporting": "export",
        "session": "InferenceSession ModelMetadata NodeArg get_available_providers get_device "
        "set_default_logger_severity",
        "session_options": "ExecutionMode GraphOptimizationLevel RunOptions SessionOptions",
    }

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                return globals().setdefault(name, getattr(import_module(f"{__name__}.{module}"), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "PixelFormat",
    "RunOptions",
    "SessionOptions",
    "UnsupportedError",
    "export",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
