"""Layers with weights and biases."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.modeling.initializers import ExternalInitializer, Fill, Initializer, update_initializer
from caffe_lite.python.modeling.keywords import only_for
from caffe_lite.python.modeling.parameter_info import ParameterTags
from caffe_lite.python.references import BlobName, BlobReference

Name: TypeAlias = str | BlobReference
Kind: TypeAlias = type[Initializer] | None

_XAVIER: Fill = ("XavierFill", {})
_ZEROS: Fill = ("ConstantFill", {})


def constant(value: float) -> Fill:
    return "ConstantFill", {"value": float(value)}


def parameter(
    model: ModelHelper, name: Name, shape: Sequence[int], tags: str | list[str] | None, fill: Fill, kind: Any = None
) -> BlobReference:
    """`kind` is an initializer, or a class of them that takes `fill`."""
    if not model.init_params:
        kind = ExternalInitializer()
    elif kind is None or isinstance(kind, type):
        kind = update_initializer(kind, None, fill)
    return model.create_param(name, list(shape), kind, tags)


def _weight(model: ModelHelper, layer: Name, shape: Sequence[int], fill: Fill | None, kind: Kind) -> BlobReference:
    return parameter(model, layer + "_w", shape, ParameterTags.WEIGHT, fill or _XAVIER, kind)


def _bias(model: ModelHelper, layer: Name, size: int, fill: Fill | None, kind: Kind) -> BlobReference:
    return parameter(model, layer + "_b", [size], ParameterTags.BIAS, fill or _ZEROS, kind)


def fc(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    dim_out: int,
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    WeightInitializer: Kind = None,
    BiasInitializer: Kind = None,
    enable_tensor_core: bool = False,
    float16_compute: bool = False,
    freeze_bias: bool = False,
    **kwargs: Any,
) -> Any:
    """A fully connected layer, with the parameters `<blob_out>_w` and `<blob_out>_b`. A frozen bias is not learnt."""
    blob_out = blob_out or model.net.NextName()
    weight = _weight(model, blob_out, [dim_out, dim_in], weight_init, WeightInitializer)
    tags = [ParameterTags.BIAS, ParameterTags.COMPUTED_PARAM] if freeze_bias else [ParameterTags.BIAS]
    bias = parameter(model, blob_out + "_b", [dim_out], tags, bias_init or _ZEROS, BiasInitializer)
    if enable_tensor_core:
        kwargs["engine"] = "TENSORCORE"
    return model.net.FC([blob_in, weight, bias], blob_out, float16_compute=float16_compute or None, **kwargs)


def packed_fc(model: ModelHelper, *args: Any, **kwargs: Any) -> Any:
    """The same as `fc`, since every FC packs its weights."""
    return fc(model, *args, **kwargs)


def fc_decomp(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    dim_out: int,
    rank_approx: int = 5,
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    WeightInitializer: Kind = None,
    BiasInitializer: Kind = None,
) -> Any:
    """A fully connected layer of low rank: `blob_in` times `<blob_out>_v` [dim_in, rank], and then an FC with `_u`."""
    blob_out = blob_out or model.net.NextName()
    u, v = (
        parameter(model, blob_out + name, [size, rank_approx], None, weight_init or _XAVIER, WeightInitializer)
        for name, size in (("_u", dim_out), ("_v", dim_in))
    )
    bias = _bias(model, blob_out, dim_out, bias_init, BiasInitializer)
    narrow = model.net.MatMul([blob_in, v], blob_out + "_narrow")
    return model.net.FC([narrow, u, bias], blob_out)


def _conv_arguments(
    use_cudnn: bool = False,
    cudnn_exhaustive_search: bool = False,
    ws_nbytes_limit: int | None = None,
    float16_compute: bool = False,
    **kwargs: Any,
) -> dict[str, Any]:
    """A convolution helper's other keywords, as its operator's."""
    if use_cudnn:
        kwargs = {"engine": "CUDNN", "exhaustive_search": cudnn_exhaustive_search, **kwargs}
        kwargs["ws_nbytes_limit"] = ws_nbytes_limit or None
    return {**kwargs, "float16_compute": float16_compute or None}


def _plane(kernel: int | Sequence[int]) -> tuple[list[int], dict[str, Any]]:
    """A 2-D kernel's sizes, and the arguments that state them."""
    if not isinstance(kernel, Sequence):
        return [kernel, kernel], {"kernel": kernel}
    if len(kernel) != 2:
        raise AssertionError(f"a 2-D kernel has one size or two, not {kernel}; conv_nd takes others")
    return list(kernel), {"kernel_h": kernel[0], "kernel_w": kernel[1]}


def _filter_shape(first: int, second: int, group: int, sizes: Sequence[int], order: str) -> list[int]:
    if group < 1 or first % group or second % group:
        raise AssertionError(f"{group} groups do not divide both {first} and {second} channels")
    return [first, second // group, *sizes] if order == "NCHW" else [first, *sizes, second // group]


def conv_nd(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    WeightInitializer: Kind = None,
    BiasInitializer: Kind = None,
    group: int = 1,
    transform_inputs: Callable[[ModelHelper, Name, list[BlobName]], object] | None = None,
    order: str = "NCHW",
    no_bias: bool = False,
    _window: dict[str, Any] | None = None,
    **kwargs: Any,
) -> Any:
    """A convolution with as many dimensions as `kernel` has sizes. `transform_inputs` may edit its list of inputs."""
    blob_out = blob_out or model.net.NextName()
    sizes = list(kernel) if isinstance(kernel, Sequence) else [kernel]
    shape = _filter_shape(dim_out, dim_in, group, sizes, order)
    inputs = [blob_in, _weight(model, blob_out, shape, weight_init, WeightInitializer)]
    if not no_bias:
        inputs.append(_bias(model, blob_out, dim_out, bias_init, BiasInitializer))
    if transform_inputs is not None:
        transform_inputs(model, blob_out, inputs)
    window = _window or {"kernels": sizes}
    return model.net.Conv(
        inputs, blob_out, order=order, group=group if group > 1 else None, **window, **_conv_arguments(**kwargs)
    )


def conv(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    *args: Any,
    **kwargs: Any,
) -> Any:
    """A 2-D convolution, with the parameters `<blob_out>_w` and `<blob_out>_b`. Other arguments are `conv_nd`'s."""
    sizes, kwargs["_window"] = _plane(kernel)
    return conv_nd(model, blob_in, blob_out, dim_in, dim_out, sizes, *args, **kwargs)


def group_conv(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    group: int = 1,
    **kwargs: Any,
) -> Any:
    return conv(model, blob_in, blob_out, dim_in, dim_out, kernel, weight_init, bias_init, group=group, **kwargs)


def group_conv_deprecated(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    group: int = 1,
    order: str = "NCHW",
    **kwargs: Any,
) -> Any:
    """A grouped convolution as separate ones, each with its own parameters, as in old checkpoints."""
    width = _filter_shape(dim_out, dim_in, group, [], order)[1]
    names = ["_" + blob_out + f"_gconv_split_{index}" for index in range(group)]
    model.net.DepthSplit(blob_in, names, dimensions=[width] * group, order=order)
    settings = (width, dim_out // group, kernel, weight_init, bias_init)
    parts = [
        conv(model, name, blob_out + f"_gconv_{index}", *settings, order=order, **kwargs)
        for index, name in enumerate(names)
    ]
    return model.net.Concat(parts, [blob_out, "_" + blob_out + "_concat_dims"], order=order)[0]


def conv_transpose(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    use_cudnn: bool = False,
    order: str = "NCHW",
    no_bias: bool = False,
    **kwargs: Any,
) -> Any:
    blob_out = blob_out or model.net.NextName()
    sizes, window = _plane(kernel)
    shape = _filter_shape(dim_in, dim_out, kwargs.get("group", 1), sizes, order)
    inputs = [blob_in, _weight(model, blob_out, shape, weight_init, None)]
    if not no_bias:
        inputs.append(_bias(model, blob_out, dim_out, bias_init, None))
    return model.net.ConvTranspose(inputs, blob_out, order=order, **window, **_conv_arguments(use_cudnn, **kwargs))


def elementwise_linear(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim: int,
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    **kwargs: Any,
) -> Any:
    """A learnt scale and shift of each feature."""
    blob_out = blob_out or model.net.NextName()
    weight = _weight(model, blob_out, [dim], weight_init or constant(1), None)
    bias = _bias(model, blob_out, dim, bias_init or constant(0), None)
    return model.net.ElementwiseLinear([blob_in, weight, bias], blob_out, **kwargs)


def prelu(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name,
    num_channels: int = 1,
    slope_init: Fill | None = None,
    order: str = "NCHW",
    **kwargs: Any,
) -> Any:
    slope = parameter(model, blob_out + "_slope", [num_channels], None, slope_init or constant(0.25))
    return model.net.PRelu(
        [blob_in, slope], blob_out, order=None if order == "NCHW" else order, **only_for("PRelu", kwargs)
    )
