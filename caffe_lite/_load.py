"""`load`: the one way to open a model of any format."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from caffe_lite._ext.cpu import CountedArrays
from caffe_lite.proto.files import ModelSource, is_onnx, source_of
from caffe_lite.runtime import loading

if TYPE_CHECKING:
    from caffe_lite.onnx.session import Provider


def load(
    path: ModelSource,
    predict_path: ModelSource | None = None,
    *,
    device: str | None = None,
    optimize: bool = True,
    threads: int | None = None,
    precision: str = "float32",
    delegate: Provider | list[Provider] | None = None,
    delegate_except: Collection[str] = (),
) -> loading.Model:
    """Opens a model's folder, its init net and predict net (each binary or text), an exported database or an ONNX file.

    A Caffe model is its .prototxt and its .caffemodel, or their folder.

    A net or an ONNX model may also be given as its bytes. `device`, such as "cpu", "cuda" or "hip:1", runs all of it
    there, whatever it was saved for. `threads` is the model's own number of threads, and `precision` is as for a
    Predictor. A missing file raises FileNotFoundError, and a bad one ValueError.

    `delegate` is an execution provider of ONNX Runtime: its name, its name and its options, or a list of those. It runs
    all that ONNX can express, but for the operators whose types or names are in `delegate_except`.
    """
    source = source_of(path)
    if delegate is None and delegate_except:
        raise ValueError("operators can be excepted only from a delegate, and none is given")
    if delegate is not None and (not optimize or precision != "float32"):
        raise ValueError("a delegate optimizes by itself, and its own options choose its precision")
    with CountedArrays():
        if delegate is not None:
            from caffe_lite import delegates

            return delegates.load(source, predict_path, delegate, delegate_except, device=device, threads=threads)
        if predict_path is not None or not is_onnx(source):
            return loading.load(
                source, predict_path, device=device, optimize=optimize, threads=threads, precision=precision
            )
        from caffe_lite.onnx import model

        return model.load(source, device=device, optimize=optimize, threads=threads, precision=precision)
