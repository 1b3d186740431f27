"""Sums, activations, pools and norms on Int8 blobs."""

from __future__ import annotations

from types import MappingProxyType

from caffe_lite.ops import register
from caffe_lite.ops.engines.spelling import Spelling
from caffe_lite.ops.int8.base import Int8Operator, ThenRelu


@register()
class Int8Add(Int8Operator):
    """Add of Int8 tensors."""

    float_type, inputs = "Add", "A B"


@register()
class Int8AddRelu(ThenRelu, Int8Add):
    """Int8Add, with a Relu before the rounding."""


@register()
class Int8Sum(Int8Operator):
    """Sum of Int8 tensors."""

    float_type, inputs = "Sum", "X+"


@register()
class Int8SumRelu(ThenRelu, Int8Sum):
    """Int8Sum, with a Relu before the rounding."""


@register()
class Int8Mul(Int8Operator):
    """Mul of Int8 tensors."""

    float_type, inputs, needs_dnnlowp = "Mul", "A B", True


@register()
class Int8BatchMatMul(Int8Operator):
    """BatchMatMul of Int8 tensors."""

    float_type, inputs, needs_dnnlowp = "BatchMatMul", "A B", True


@register()
class Int8Relu(Int8Operator):
    """Relu of an Int8 tensor, by default with its scale and zero point. A DNNLOWP engine leaves float32 as float32."""

    float_type, keeps_coding = "Relu", True

    def is_float_result(self, spelling: Spelling) -> bool:
        return self.gives_floats or self.definition.input[0] not in spelling.held


@register()
class Int8LeakyRelu(Int8Operator):
    """LeakyRelu of an Int8 tensor."""

    float_type = "LeakyRelu"


@register()
class Int8Sigmoid(Int8Operator):
    """Sigmoid of an Int8 tensor."""

    float_type = "Sigmoid"


@register()
class Int8Tanh(Int8Operator):
    """Tanh of an Int8 tensor."""

    float_type, needs_dnnlowp = "Tanh", True


@register()
class Int8LSTMUnit(Int8Operator):
    """LSTMUnit on Int8 states and gates. `Y_scale` is for `new_hidden`, and `new_cell` gets the scale that spans it."""

    float_type, needs_dnnlowp = "LSTMUnit", True
    inputs, coded_inputs = "hidden cell gates lengths? timestep", 3
    outputs, coded_outputs = "new_hidden new_cell", 2


@register()
class Int8Softmax(Int8Operator):
    """Softmax of an Int8 tensor."""

    float_type = "Softmax"


@register()
class Int8AveragePool(Int8Operator):
    """AveragePool of an Int8 tensor."""

    float_type = "AveragePool"


@register()
class Int8AveragePoolRelu(ThenRelu, Int8AveragePool):
    """Int8AveragePool, with a Relu before the rounding."""


@register()
class Int8MaxPool(Int8Operator):
    """MaxPool of an Int8 tensor, by default with its scale and zero point."""

    float_type, keeps_coding = "MaxPool", True


@register()
class Int8MaxPoolRelu(ThenRelu, Int8MaxPool):
    """Int8MaxPool and a Relu."""


@register()
class Int8RoIAlign(Int8Operator):
    """RoIAlign of an Int8 tensor, whose channels are last by default. `rois` is float32."""

    float_type, inputs, coded_inputs = "RoIAlign", "X rois", 1
    defaults = MappingProxyType({"order": "NHWC"})


@register()
class Int8ElementwiseLinear(Int8Operator):
    """ElementwiseLinear of an Int8 tensor."""

    float_type, inputs, needs_dnnlowp = "ElementwiseLinear", "X w b", True
    parameters = (1, 2)


@register()
class Int8GroupNorm(Int8Operator):
    """GroupNorm of an Int8 tensor."""

    float_type, inputs, needs_dnnlowp = "GroupNorm", "X scale bias", True
    parameters = (1, 2)


@register()
class Int8SpatialBN(Int8Operator):
    """SpatialBN of an Int8 tensor, with the given statistics."""

    float_type, inputs, needs_dnnlowp = "SpatialBN", "X scale bias mean var", True
    parameters = (1, 2, 3, 4)
    defaults = MappingProxyType({"is_test": True})


@register()
class Int8SpatialBNRelu(ThenRelu, Int8SpatialBN):
    """Int8SpatialBN, with a Relu before the rounding."""
