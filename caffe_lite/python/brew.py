"""Helpers that add a layer and its parameters to a ModelHelper: `brew.fc(model, "x", "y", dim_in=4, dim_out=2)`.

A helper's arguments default to the model's `arg_scope`, then to those of any `with brew.arg_scope(...)` block.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any

from caffe_lite.python.helpers import layers, normalization, plain, train
from caffe_lite.python.helpers.arg_scope import Helper, get_current_scope
from caffe_lite.python.helpers.arg_scope import arg_scope as arg_scope
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.modeling.keywords import operator_keywords, refuse_unread

_registry: dict[str, Helper] = {"arg_scope": arg_scope}

# Every layer takes these: a model's usual defaults, and the tuning of Caffe2's engines.
_HINTS = (
    *("order", "use_cudnn", "cudnn_exhaustive_search", "exhaustive_search", "ws_nbytes_limit", "shared_buffer"),
    *("float16_compute", "enable_tensor_core", "deterministic", "cudnn_state", "convolution_transform_strategy"),
    *("algo", "force_algo", "force_algo_fwd", "force_algo_dgrad", "force_algo_wgrad", "training_mode"),
)


def _scoped(helper: Helper, op_type: str | None = None, through: Helper | None = None) -> Helper:
    """Registers a helper, and gives it with the argument scopes applied.

    Its other keywords go to the operator `op_type`, perhaps `through` another helper. Those that none reads are errors.
    """
    name, signature = helper.__name__, inspect.signature(helper).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.values())

    @functools.cache
    def keywords_read() -> set[str]:
        named = {*signature, *inspect.signature(through or helper).parameters} - {"args", "kwargs"}
        return {*named, *_HINTS, *operator_keywords(op_type or "")}

    @functools.wraps(helper)
    def call(*args: Any, **kwargs: Any) -> Any:
        model = args[0] if args else kwargs.get("model")
        if not isinstance(model, ModelHelper):
            raise RuntimeError(f"the first argument of brew.{name} must be a ModelHelper, not {type(model).__name__}")
        if op_type:
            refuse_unread(f"brew.{name}", [key for key in kwargs if key not in model.arg_scope], keywords_read())
        defaults = {key: value for key, value in model.arg_scope.items() if takes_any or key in signature}
        defaults.update(get_current_scope().get(name, {}))
        for positional in list(signature)[: len(args)]:
            defaults.pop(positional, None)
        return helper(*args, **{**defaults, **kwargs})

    if op_type:
        call.keywords_read = keywords_read  # type: ignore[attr-defined]
    _registry[name] = helper
    return call


def _single(name: str, op_type: str, has_engine: bool = False) -> Helper:
    return _scoped(plain.single(name, op_type, has_engine), op_type)


def Register(helper: Helper) -> None:
    """Makes a function of a model `brew.<its name>`."""
    if helper.__name__ in globals():
        raise AttributeError(f"brew already has {helper.__name__}; give the helper another name")
    globals()[helper.__name__] = _scoped(helper)


def has_helper(helper_or_helper_name: Helper | str) -> bool:
    return getattr(helper_or_helper_name, "__name__", helper_or_helper_name) in _registry


fc = _scoped(layers.fc, "FC")
packed_fc = _scoped(layers.packed_fc, "FC", through=layers.fc)
fc_decomp = _scoped(layers.fc_decomp)
conv = _scoped(layers.conv, "Conv", through=layers.conv_nd)
conv_nd = _scoped(layers.conv_nd, "Conv")
conv_transpose = _scoped(layers.conv_transpose, "ConvTranspose")
group_conv = _scoped(layers.group_conv, "Conv", through=layers.conv_nd)
group_conv_deprecated = _scoped(layers.group_conv_deprecated, "Conv", through=layers.conv_nd)
elementwise_linear = _scoped(layers.elementwise_linear, "ElementwiseLinear")
prelu = _scoped(layers.prelu, "PRelu")

spatial_bn = _scoped(normalization.spatial_bn, "SpatialBN")
moments_with_running_stats = _scoped(normalization.moments_with_running_stats, "Moments")
spatial_gn = _scoped(normalization.spatial_gn, "GroupNorm")
instance_norm = _scoped(normalization.instance_norm, "InstanceNorm")
layer_norm = _scoped(normalization.layer_norm)
lrn = _scoped(normalization.lrn, "LRN")

max_pool = _single("max_pool", "MaxPool", has_engine=True)
max_pool_with_index = _scoped(plain.max_pool_with_index, "MaxPoolWithIndex")
average_pool = _single("average_pool", "AveragePool", has_engine=True)
relu = _single("relu", "Relu", has_engine=True)
tanh = _single("tanh", "Tanh", has_engine=True)
softmax = _single("softmax", "Softmax", has_engine=True)
transpose = _single("transpose", "Transpose", has_engine=True)
sum = _single("sum", "Sum")
sub = _single("sub", "Sub")
reduce_sum = _single("reduce_sum", "ReduceSum")
arg_min = _single("arg_min", "ArgMin")
mat_mul = _single("mat_mul", "MatMul")
sparse_lengths_sum_4bit_rowwise_sparse = _single(
    "sparse_lengths_sum_4bit_rowwise_sparse", "SparseLengthsSum4BitRowwiseSparse"
)
fused_8bit_rowwise_quantized_to_float = _scoped(plain.fused_8bit_rowwise_quantized_to_float)
batch_mat_mul = _scoped(plain.batch_mat_mul, "BatchMatMul")
dropout = _scoped(plain.dropout, "Dropout")
concat = _scoped(plain.concat, "Concat")
depth_concat = _scoped(plain.depth_concat, "Concat")

db_input = _scoped(train.db_input)
image_input = _scoped(train.image_input, "ImageInput")
iter = _scoped(train.iter, "Iter")
accuracy = _scoped(train.accuracy, "Accuracy")
add_weight_decay = _scoped(train.add_weight_decay)
cond = _scoped(train.cond)
loop = _scoped(train.loop)
