"""Runs what ONNX can express of a model on an execution provider of ONNX Runtime, and the rest here."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from caffe_lite.delegates.model import DelegatedFile, DelegatedImport, DelegatedModel
from caffe_lite.delegates.parts import Assignment, Part
from caffe_lite.delegates.providers import Delegate
from caffe_lite.onnx.inference import CODES
from caffe_lite.onnx.model import import_file
from caffe_lite.onnx.session import Provider
from caffe_lite.proto.files import ModelSource, is_onnx, path_of
from caffe_lite.runtime.loading import read_nets

__all__ = ["Assignment", "DelegatedModel", "Part", "load"]


def _load_onnx(
    source: Path | bytes, delegate: Delegate, excepted: Collection[str], threads: int | None
) -> DelegatedModel:
    imported = import_file(source)
    ends = [*imported.description.inputs, *imported.description.outputs]
    if excepted or imported.bfloat_outputs or any(end.containers or end.dtype not in (None, *CODES) for end in ends):
        split = DelegatedImport(imported, threads=threads)
        split.hand_to(delegate, [name for each in excepted for name in imported.origins.get(each, [each])])
        return split
    whole = DelegatedFile(imported, threads=threads)
    del imported  # so that our weights are gone before the delegate reads its own
    try:
        whole.hand_file_to(delegate, source)
    except RuntimeError as error:
        raise RuntimeError(f"{path_of(source, 'model')}: {error}") from None
    return whole


def load(
    source: Path | bytes,
    predict_path: ModelSource | None,
    providers: Provider | list[Provider],
    excepted: Collection[str],
    *,
    device: str | None,
    threads: int | None,
) -> DelegatedModel:
    """For `caffe_lite.load`."""
    if isinstance(excepted, str):
        raise TypeError("the operators in `delegate_except` go in a list, even when there is only one")
    if device not in (None, "cpu"):
        raise ValueError(f"beside a delegate the net runs on the CPU, not on {device!r}; its options choose its card")
    delegate, excepted = Delegate(providers), list(excepted)
    if predict_path is None and is_onnx(source):
        return _load_onnx(source, delegate, excepted, threads)
    model = DelegatedModel(*read_nets(source, predict_path, device), threads=threads)
    model.hand_to(delegate, excepted)
    return model
