"""ONNX in and out. `caffe_lite.load` opens ONNX files; `backend` and `frontend` have Caffe2's names."""

from importlib import import_module
from typing import TYPE_CHECKING

from caffe_lite.onnx import standard  # noqa: F401 (says how to get the onnx package, if it is missing)
from caffe_lite.onnx.draft import UnsupportedError
from caffe_lite.runtime.inputs import PixelFormat

if TYPE_CHECKING:
    from caffe_lite.onnx.exporting import export
else:

    def __getattr__(name: str) -> object:
        """Export needs all of the onnx package, which is slow to import."""
        if name != "export":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.exporting").export


__all__ = ["PixelFormat", "UnsupportedError", "export"]
