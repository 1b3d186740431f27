"""Helpers for the training loop: data, counting, accuracy, weight decay and control flow."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import scope
from caffe_lite.python.control_ops_util import add_if_op, add_while_op
from caffe_lite.python.helpers.layers import Name
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.modeling.keywords import only_for
from caffe_lite.python.modeling.settings import setting
from caffe_lite.python.references import BlobName, BlobNames


def db_input(model: ModelHelper, blobs_out: BlobNames, batch_size: int, db: str, db_type: str) -> Any:
    """Reads a batch of TensorProtos records in each run."""
    return model.TensorProtosDBInput([], blobs_out, batch_size, db, db_type)


def image_input(
    model: ModelHelper,
    blob_in: BlobNames,
    blob_out: Sequence[Name],
    order: str = "NCHW",
    use_gpu_transform: bool = False,
    **kwargs: Any,
) -> Any:
    """Reads a batch of images, in this order, and their labels from a reader in each run. See ImageInput."""
    if "is_test" not in kwargs:
        raise AssertionError("image_input needs is_test: false to train, true to crop the middle")
    settings, (images, *others) = only_for("ImageInput", kwargs), blob_out
    if order != "NCHW":
        return model.net.ImageInput(blob_in, blob_out, **settings)
    if use_gpu_transform:
        return model.net.ImageInput(blob_in, blob_out, use_gpu_transform=1, **settings)
    channels_last, *others = model.net.ImageInput(blob_in, [images + "_nhwc", *others], **settings)
    return model.net.NHWC2NCHW(channels_last, images, device_option=settings.get("device_option")), *others


def iter(model: ModelHelper, blob_out: BlobName, **kwargs: Any) -> Any:
    """An int64 count of the runs so far, which is always on the CPU."""
    kwargs.pop("device_option", None)
    cpu = caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CPU, device_id=0)
    int64 = caffe2_pb2.TensorProto.INT64
    model.param_init_net.ConstantFill([], blob_out, shape=[1], value=0, dtype=int64, device_option=cpu, **kwargs)
    return model.net.Iter(blob_out, blob_out, **kwargs)


def accuracy(model: ModelHelper, blob_in: BlobNames, blob_out: BlobName, **kwargs: Any) -> Any:
    """The share of rows of [scores, labels] whose label is among the `top_k` scores."""
    return model.net.Accuracy(blob_in, blob_out, **only_for("Accuracy", kwargs))


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Adds this multiple of each weight in the current name scope to its gradient."""
    if weight_decay <= 0:
        return
    decay, one = setting(model.net, "wd", weight_decay), setting(model.param_init_net, "ONE", 1)
    for weight in model.weights:
        if str(weight).startswith(scope.CurrentNameScope()) and weight in model.param_to_grad:
            gradient = model.param_to_grad[weight]
            model.net.WeightedSum([gradient, one, weight, decay], gradient)


def cond(
    model: ModelHelper,
    cond_blob: BlobName,
    external_blobs: Iterable[BlobName],
    then_model: ModelHelper,
    else_model: ModelHelper | None = None,
) -> None:
    """Runs one model's net or the other's. Of the blobs outside them they share `external_blobs`."""
    add_if_op(model.net, cond_blob, external_blobs, then_model.net, else_model.net if else_model else None)


def loop(
    model: ModelHelper,
    cond_blob: BlobName,
    external_blobs: Iterable[BlobName],
    loop_model: ModelHelper,
    cond_model: ModelHelper | None = None,
) -> None:
    """Runs `loop_model`'s net while `cond_blob`, which `cond_model` may compute, is true."""
    add_while_op(model.net, cond_blob, external_blobs, loop_model.net, cond_model.net if cond_model else None)
