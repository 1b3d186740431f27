"""ONNX Runtime's own operators, which its optimizer leaves in published files. ONNX has no schemas for them."""

from caffe_lite.onnx.importing.microsoft import attention, layers, narrow_weights, quantized  # noqa: F401
from caffe_lite.onnx.importing.microsoft.table import EXTENSIONS, Extension

__all__ = ["EXTENSIONS", "Extension"]
