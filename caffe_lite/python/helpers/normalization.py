"""Normalizations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caffe_lite.python.helpers.layers import Name, constant, parameter
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.modeling.parameter_info import ParameterTags
from caffe_lite.python.references import BlobName, BlobReference


def _scale_and_bias(
    model: ModelHelper, layer: Name, size: int, values: Sequence[float] = (1, 0), kinds: Sequence[Any] = (None, None)
) -> list[BlobReference]:
    return [
        parameter(model, layer + suffix, [size], tag, constant(value), kind)
        for suffix, tag, value, kind in zip(("_s", "_b"), (ParameterTags.WEIGHT, ParameterTags.BIAS), values, kinds)
    ]


def _running_moments(model: ModelHelper, layer: Name, size: int, kinds: Sequence[Any]) -> list[BlobReference]:
    return [
        parameter(model, layer + suffix, [size], ParameterTags.COMPUTED_PARAM, constant(value), kind)
        for suffix, value, kind in zip(("_rm", "_riv"), (0, 1), kinds)
    ]


def _normalized(model: ModelHelper, kind: str, inputs: Sequence[BlobName], outputs: list[Name], **kwargs: Any) -> Any:
    """The first output, which is the only one in test mode."""
    add = getattr(model.net, kind)
    return add(inputs, outputs[0], **kwargs) if kwargs.get("is_test") else add(inputs, outputs, **kwargs)[0]


def spatial_bn(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    init_scale: float = 1.0,
    init_bias: float = 0.0,
    ScaleInitializer: Any = None,
    BiasInitializer: Any = None,
    RunningMeanInitializer: Any = None,
    RunningVarianceInitializer: Any = None,
    order: str = "NCHW",
    **kwargs: Any,
) -> Any:
    """Batch normalization. `<blob_out>_s` and `_b` are learnt; `_rm` and `_riv` are the running mean and variance."""
    name = blob_out or model.net.NextName()
    learnt = _scale_and_bias(model, name, dim_in, (init_scale, init_bias), (ScaleInitializer, BiasInitializer))
    mean, variance = _running_moments(model, name, dim_in, (RunningMeanInitializer, RunningVarianceInitializer))
    outputs = [name, mean, variance, name + "_sm", name + "_siv"]
    return _normalized(model, "SpatialBN", [blob_in, *learnt, mean, variance], outputs, order=order, **kwargs)


def moments_with_running_stats(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name,
    dim_in: int,
    RunningMeanInitializer: Any = None,
    RunningVarianceInitializer: Any = None,
    order: str = "NCHW",
    **kwargs: Any,
) -> Any:
    """Each channel's mean and variance in this batch. It creates `<blob_out>_rm` and `_riv`, which you keep up."""
    _running_moments(model, blob_out, dim_in, (RunningMeanInitializer, RunningVarianceInitializer))
    axes = {"NCHW": [0, 2, 3], "NHWC": [0, 1, 2]}[order]
    return model.net.Moments(blob_in, [blob_out + "_sm", blob_out + "_sv"], axes=axes, keepdims=False, **kwargs)


def spatial_gn(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    init_scale: float = 1.0,
    init_bias: float = 0.0,
    ScaleInitializer: Any = None,
    BiasInitializer: Any = None,
    RunningMeanInitializer: Any = None,
    RunningVarianceInitializer: Any = None,
    order: str = "NCHW",
    num_groups: int | None = None,
    **kwargs: Any,
) -> Any:
    """Group normalization, in `group` or `num_groups` groups of channels. It has no running statistics."""
    kwargs.setdefault("group", num_groups)
    name = blob_out or model.net.NextName()
    learnt = _scale_and_bias(model, name, dim_in, (init_scale, init_bias), (ScaleInitializer, BiasInitializer))
    outputs = [name, name + "_mean", name + "_std"]
    return model.net.GroupNorm([blob_in, *learnt], outputs, order=None if order == "NCHW" else order, **kwargs)[0]


def instance_norm(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    order: str = "NCHW",
    is_test: bool | None = None,
    **kwargs: Any,
) -> Any:
    """With `is_test` it keeps no statistics for the gradient."""
    kwargs["is_test"] = is_test
    name = blob_out or model.net.NextName()
    inputs = [blob_in, *_scale_and_bias(model, name, dim_in)]
    return _normalized(model, "InstanceNorm", inputs, [name, name + "_sm", name + "_siv"], order=order, **kwargs)


def layer_norm(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name,
    dim_in: int | Sequence[int],
    axis: int = 1,
    epsilon: float = 1e-4,
    initial_scale: float = 1.0,
    initial_bias: float = 0.0,
) -> Any:
    """Normalizes the dimensions from `axis` on, whose sizes are `dim_in`. Gives the result, mean and deviation."""
    shape = list(dim_in) if isinstance(dim_in, Sequence) else [dim_in]
    scale = parameter(model, blob_out + "_scale", shape, ParameterTags.WEIGHT, constant(initial_scale))
    bias = parameter(model, blob_out + "_bias", shape, ParameterTags.BIAS, constant(initial_bias))
    outputs = [blob_out, blob_out + "_mean", blob_out + "_std"]
    return model.net.LayerNorm([blob_in, scale, bias], outputs, axis=axis, epsilon=epsilon, elementwise_affine=True)


def lrn(
    model: ModelHelper, blob_in: BlobName, blob_out: Name, order: str = "NCHW", use_cudnn: bool = False, **kwargs: Any
) -> Any:
    return model.net.LRN(blob_in, [blob_out, "_" + blob_out + "_scale"], order=order, **kwargs)[0]
