"""8-bit tensors whose scales and zero points are inputs, as in ONNX. The Predictor makes integer layers of them."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops import layers as native
from caffe_lite.ops import Action, Kernel, Operator, Pipeline, Spec, arg, in_python, register, require
from caffe_lite.ops.engines.layers.base import Axis, Layer, chain
from caffe_lite.ops.engines.layers.convolution import Filters
from caffe_lite.ops.engines.layers.integer import (
    BYTE_TYPES,
    DEEPEST,
    Coding,
    Dequantization,
    IntegerConvolution,
    Quantization,
    item_by_item,
    sizes_of,
)
from caffe_lite.ops.engines.layers.pipeline import channels_last_result, read_channels_last
from caffe_lite.ops.nn.convolution import Convolving, convolution
from caffe_lite.ops.schema.dtypes import FLOAT32, INT16, INT32, UINT8, Array


def _dense(layer: Layer) -> tuple[list[native.Layer], list[int], list[tuple[int, int]]]:
    """The arguments of a Chain of one layer."""
    return layer.lower(), [1], [(0, layer.inputs), (0, layer.outputs)]


@register()
class QuantizeLinear(Operator):
    """X / scale, rounded to even, plus `zero_point`, within the range of that one's dtype: uint8 or int8."""

    inputs = "X scale zero_point"

    def infer(self, x: Spec, scale: Spec, zero: Spec) -> Spec:
        x.expect(FLOAT32)
        scale.expect(FLOAT32, shape=[])
        zero.expect(*BYTE_TYPES, shape=[])
        return Spec(x.shape, zero.dtype)

    def cpu(self, x: Spec, scale: Spec, zero: Spec) -> Kernel:
        coding = Coding(zero.dtype, scale.value.item(), zero.value.item())
        return chain([Quantization(**item_by_item(x), output=coding)])


@register()
class DequantizeLinear(Operator):
    """(X - zero_point) * scale, for X of uint8 or int8.

    `scale` and `zero_point` have one shape: scalars, vectors along `axis`, or X's with one item for each block.
    """

    inputs = "X scale zero_point"
    axis: int = arg(1, "The axis along which the scales differ.")
    block_size: int = arg(0, "How many consecutive items along `axis` share a scale; 0 if there are no blocks.")
    may_round_rows: bool = arg(False, "Lets a product with Y round each block of its other operand to 8 bits.")

    def check_arguments(self) -> None:
        require(self.block_size >= 0, f"block_size cannot be {self.block_size}")

    def infer(self, x: Spec, scale: Spec, zero: Spec) -> Spec:
        x.expect(*BYTE_TYPES)
        shape = []
        if self.block_size:
            shape = list(x.shape)
            shape[x.axis(self.axis)] = -(-shape[x.axis(self.axis)] // self.block_size)
        elif scale.rank:
            shape = [x.shape[x.axis(self.axis)]]
        scale.expect(FLOAT32, shape=shape)
        zero.expect(x.dtype, shape=shape)
        return Spec(x.shape)

    def spread(self, values: Array, x: Array) -> Array:
        """The scales or the zero points, so that they broadcast against X."""
        if self.block_size:
            return values.take(np.arange(x.shape[self.axis]) // self.block_size, self.axis)
        return values.reshape(-1, *[1] * (x.ndim - 1 - self.axis % x.ndim)) if values.ndim else values

    def centred(self, x: Array, zero: Array) -> Array:
        return x.astype(INT16) - self.spread(zero, x) if zero.any() else x

    def compute(self, x: Array, scale: Array, zero: Array) -> Array:
        return np.asarray(self.centred(x, zero) * self.spread(scale, x), FLOAT32)

    def cpu(self, x: Spec, scale: Spec, zero: Spec) -> Kernel | Action:
        if scale.rank:
            return in_python(self.compute)
        layer = Dequantization(**item_by_item(x), input=Coding(x.dtype))
        return native.DynamicChain(*_dense(layer), zero_at=2, scale_at=1)


@register()
class DynamicQuantizeLinear(Operator):
    """QuantizeLinear to uint8, with the scale and the zero point that span X and 0. The scale is 1 for all zeros."""

    outputs = "Y scale zero_point"

    def infer(self, x: Spec) -> list[Spec]:
        x.expect(FLOAT32)
        return [Spec(x.shape, UINT8), Spec([]), Spec([], UINT8)]

    def cpu(self, x: Spec) -> Kernel:
        return native.QuantizeToRange(*_dense(Quantization(**item_by_item(x), output=Coding(UINT8))))


@register()
class MatMulInteger(Operator):
    """(A - a_zero_point) (B - b_zero_point) in int32, exactly, for A [..., K] and B [K, N] of uint8 or int8.

    `b_zero_point` is a scalar or has an item for each column. K is from 1 to 33,025, so that no sum can overflow.
    """

    inputs = "A B a_zero_point b_zero_point"

    def infer(self, a: Spec, b: Spec, a_zero: Spec, b_zero: Spec) -> Spec:
        a.expect(*BYTE_TYPES, min_rank=1)
        b.expect(*BYTE_TYPES, rank=2)
        a_zero.expect(a.dtype, shape=[])
        b_zero.expect(b.dtype, shape=b.shape[1:] if b_zero.rank else [])
        require(a.shape[-1] == b.shape[0], f"{a} has {a.shape[-1]} values in a row, but {b} takes {b.shape[0]}")
        require(0 < b.shape[0] <= DEEPEST, f"{b} must have from 1 to {DEEPEST:,} rows")
        return Spec([*a.shape[:-1], b.shape[1]], INT32)

    def flops(self, a: Spec, b: Spec, *zeros: Spec) -> int:
        return 2 * a.size * b.shape[1]

    def cpu(self, a: Spec, b: Spec, a_zero: Spec, b_zero: Spec) -> Kernel:
        depth, columns = map(int, b.shape)
        if not columns:
            return Kernel()
        zeros = b_zero.value
        layer = IntegerConvolution(
            batch=1,
            y=Axis.plain(1),
            x=Axis.plain(a.size_to(a.rank - 1)),
            inputs=depth,
            outputs=columns,
            source=b,
            key=zeros.tobytes(),
            weights=lambda: (b.value.astype(INT16) - zeros).T,
            scales=np.ones(columns),
            input=Coding(a.dtype),
            output=Coding(INT32),
        )
        return native.DynamicChain(*_dense(layer), zero_at=2)


@register()
class ConvInteger(Convolving):
    """Conv of X - x_zero_point with `filter` - w_zero_point in int32, exactly, for uint8 or int8, in 1-D or 2-D.

    `w_zero_point` is a scalar or has an item for each filter. A filter has at most 33,025 items.
    """

    inputs = "X filter x_zero_point w_zero_point"

    def infer(self, x: Spec, w: Spec, x_zero: Spec, w_zero: Spec) -> Spec:
        x.expect(*BYTE_TYPES)
        w.expect(*BYTE_TYPES)
        y = self.result_of(Spec(x.shape, name=x.name), Spec(w.shape, name=w.name))
        x_zero.expect(x.dtype, shape=[])
        w_zero.expect(w.dtype, shape=w.shape[:1] if w_zero.rank else [])
        require(x.rank <= 4, f"{x} must have one or two spatial dimensions")
        require(w.size_from(1) <= DEEPEST, f"a filter of {w} has more than {DEEPEST:,} items")
        return Spec(y.shape, INT32)

    def flops(self, x: Spec, w: Spec, *zeros: Spec) -> int:
        return self.product_flops(Spec(x.shape), Spec(w.shape))

    def cpu(self, *inputs: Spec) -> Kernel:
        (x, w, x_zero, w_zero), y = inputs, self.infer(*inputs)
        if y.size == 0:
            return Kernel()
        (batch, channels, _), zeros = self.split_shape(x), w_zero.value.reshape(-1, *[1] * (w.rank - 1))
        axes = self.window(Spec(x.shape), Spec(w.shape))
        plain = convolution(batch, int(channels), int(w.shape[0]), axes, self.group, self.filters(w))
        filters = plain.filters
        assert isinstance(filters, Filters)
        layer = IntegerConvolution(
            **sizes_of(plain),
            source=w,
            key=(filters.key, zeros.tobytes()),
            weights=lambda: filters.arrange(w.value.astype(INT16) - zeros),
            groups=self.group,
            scales=np.ones(plain.outputs),
            input=Coding(x.dtype),
            output=Coding(INT32),
        )
        pipeline = Pipeline(inputs, [y])
        source = read_channels_last(pipeline, x, self.channels_last)
        with channels_last_result(pipeline, y, self.channels_last) as result:
            pipeline.add(native.DynamicChain(*_dense(layer), zero_at=1), [source, x_zero], [result])
        return pipeline.kernel()
