"""Makes 8-bit and 4-bit models, and puts fake quantization into nets; see docs/quantization.md."""

from importlib import import_module
from typing import TYPE_CHECKING

from caffe_lite.quantization.fake import fake_quantize
from caffe_lite.quantization.report import LayerLoss, Report

if TYPE_CHECKING:
    from caffe_lite.quantization.quantizer import quantize
else:

    def __getattr__(name: str) -> object:
        """Only `quantize` needs the onnx package."""
        if name != "quantize":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.quantizer").quantize


__all__ = ["LayerLoss", "Report", "fake_quantize", "quantize"]
