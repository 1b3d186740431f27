"""`load`: the one way to open a model of any format."""

from __future__ import annotations

import os
from pathlib import Path

from caffe_lite._ext.cpu import CountedArrays
from caffe_lite.proto.files import is_onnx
from caffe_lite.runtime import loading


def load(
    path: str | os.PathLike[str],
    predict_path: str | os.PathLike[str] | None = None,
    *,
    device: str | None = None,
    optimize: bool = True,
) -> loading.Model:
    """Opens a model's folder, its init net and predict net (each binary or text), an exported database or an ONNX file.

    `device`, such as "cpu", "cuda" or "hip:1", runs all of it there, whatever it was saved for. A missing file raises
    FileNotFoundError, and a bad one ValueError.
    """
    with CountedArrays():
        if predict_path is not None or not is_onnx(Path(path)):
            return loading.load(path, predict_path, device=device, optimize=optimize)
        from caffe_lite.onnx import model

        return model.load(Path(path), device=device, optimize=optimize)
