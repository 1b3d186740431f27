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

_registry: dict[str, Helper] = {"arg_scope": arg_scope}


def _scoped(helper: Helper) -> Helper:
    """Registers a helper, and gives it with the argument scopes applied."""
    name, signature = helper.__name__, inspect.signature(helper).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.values())

    @functools.wraps(helper)
    def call(*args: Any, **kwargs: Any) -> Any:
        model = args[0] if args else kwargs.get("model")
        if not isinstance(model, ModelHelper):
            raise RuntimeError(f"the first argument of brew.{name} must be a ModelHelper, not {type(model).__name__}")
        defaults = {key: value for key, value in model.arg_scope.items() if takes_any or key in signature}
        defaults.update(get_current_scope().get(name, {}))
        for positional in list(signature)[: len(args)]:
            defaults.pop(positional, None)
        return helper(*args, **{**defaults, **kwargs})

    _registry[name] = helper
    return call


def Register(helper: Helper) -> None:
    """Makes a function of a model `brew.<its name>`."""
    if helper.__name__ in globals():
        raise AttributeError(f"brew already has {helper.__name__}; give the helper another name")
    globals()[helper.__name__] = _scoped(helper)


def has_helper(helper_or_helper_name: Helper | str) -> bool:
    return getattr(helper_or_helper_name, "__name__", helper_or_helper_name) in _registry


fc = _scoped(layers.fc)
conv = _scoped(layers.conv)
conv_nd = _scoped(layers.conv_nd)
conv_transpose = _scoped(layers.conv_transpose)
group_conv = _scoped(layers.group_conv)
group_conv_deprecated = _scoped(layers.group_conv_deprecated)
elementwise_linear = _scoped(layers.elementwise_linear)
prelu = _scoped(layers.prelu)

spatial_bn = _scoped(normalization.spatial_bn)
spatial_gn = _scoped(normalization.spatial_gn)
instance_norm = _scoped(normalization.instance_norm)
layer_norm = _scoped(normalization.layer_norm)
lrn = _scoped(normalization.lrn)

max_pool = _scoped(plain.single("max_pool", "MaxPool", has_engine=True))
average_pool = _scoped(plain.single("average_pool", "AveragePool", has_engine=True))
relu = _scoped(plain.single("relu", "Relu", has_engine=True))
tanh = _scoped(plain.single("tanh", "Tanh", has_engine=True))
softmax = _scoped(plain.single("softmax", "Softmax", has_engine=True))
transpose = _scoped(plain.single("transpose", "Transpose", has_engine=True))
sum = _scoped(plain.single("sum", "Sum"))
sub = _scoped(plain.single("sub", "Sub"))
reduce_sum = _scoped(plain.single("reduce_sum", "ReduceSum"))
arg_min = _scoped(plain.single("arg_min", "ArgMin"))
mat_mul = _scoped(plain.single("mat_mul", "MatMul"))
sparse_lengths_sum_4bit_rowwise_sparse = _scoped(
    plain.single("sparse_lengths_sum_4bit_rowwise_sparse", "SparseLengthsSum4BitRowwiseSparse")
)
fused_8bit_rowwise_quantized_to_float = _scoped(plain.fused_8bit_rowwise_quantized_to_float)
batch_mat_mul = _scoped(plain.batch_mat_mul)
dropout = _scoped(plain.dropout)
concat = _scoped(plain.concat)
depth_concat = _scoped(plain.depth_concat)

db_input = _scoped(train.db_input)
iter = _scoped(train.iter)
accuracy = _scoped(train.accuracy)
add_weight_decay = _scoped(train.add_weight_decay)
cond = _scoped(train.cond)
loop = _scoped(train.loop)
