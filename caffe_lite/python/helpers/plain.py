"""Helpers that add one operator and no parameters."""

from __future__ import annotations

from typing import Any

from caffe_lite.python.helpers.arg_scope import Helper
from caffe_lite.python.helpers.layers import Name
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.references import BlobName, BlobNames


def _cudnn(use_cudnn: bool) -> dict[str, Any]:
    return {"engine": "CUDNN"} if use_cudnn else {}


def single(name: str, op_type: str, has_engine: bool = False) -> Helper:
    """The helper of this name. With `has_engine`, `use_cudnn` names the operator's engine."""

    def helper(model: ModelHelper, blob_in: BlobNames, blob_out: BlobNames | None = None, **kwargs: Any) -> Any:
        engine = _cudnn(has_engine and kwargs.pop("use_cudnn", False))
        return getattr(model.net, op_type)(blob_in, blob_out, **{**engine, **kwargs})

    helper.__name__, helper.__qualname__, helper.__doc__ = name, name, f"Adds {op_type}, with these arguments."
    return helper


def dropout(model: ModelHelper, blob_in: BlobName, blob_out: Name, use_cudnn: bool = False, **kwargs: Any) -> Any:
    if "is_test" not in kwargs:
        raise AssertionError("dropout needs is_test: false to train, true to predict")
    return model.net.Dropout(blob_in, [blob_out, "_" + blob_out + "_mask"], **{**_cudnn(use_cudnn), **kwargs})[0]


def max_pool_with_index(model: ModelHelper, blob_in: BlobName, blob_out: Name, **kwargs: Any) -> Any:
    """The places of the maxima go to `<blob_out>_index`."""
    return model.net.MaxPoolWithIndex(blob_in, [blob_out, blob_out + "_index"], **kwargs)[0]


def concat(model: ModelHelper, blobs_in: BlobNames, blob_out: Name, **kwargs: Any) -> Any:
    """Joins along `axis`, or else along the channels of `order`."""
    if kwargs.get("axis") is not None:
        kwargs.pop("order", None)
    return model.net.Concat(blobs_in, [blob_out, "_" + blob_out + "_concat_dims"], **kwargs)[0]


def depth_concat(model: ModelHelper, blobs_in: BlobNames, blob_out: Name, **kwargs: Any) -> Any:
    return concat(model, blobs_in, blob_out, **kwargs)


def batch_mat_mul(
    model: ModelHelper, blob_in: BlobNames, blob_out: Name, enable_tensor_core: bool = False, **kwargs: Any
) -> Any:
    if enable_tensor_core:
        kwargs["engine"] = "TENSORCORE"
    return model.net.BatchMatMul(blob_in, blob_out, **kwargs)


def fused_8bit_rowwise_quantized_to_float(model: ModelHelper, blob_in: BlobName, blob_out: Name) -> Any:
    return model.net.Fused8BitRowwiseQuantizedToFloat(blob_in, blob_out)
