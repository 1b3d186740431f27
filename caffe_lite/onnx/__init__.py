"""ONNX in and out. `caffe_lite.load` opens ONNX files; `backend` and `frontend` have Caffe2's names."""

try:
    import onnx  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("ONNX models need the onnx package: pip install 'caffe_lite[onnx]'") from error

from caffe_lite.onnx.draft import UnsupportedError
from caffe_lite.onnx.exporting import export
from caffe_lite.runtime.inputs import PixelFormat

__all__ = ["PixelFormat", "UnsupportedError", "export"]
