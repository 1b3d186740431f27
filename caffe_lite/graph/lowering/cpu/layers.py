"""The layers that do an operator on images, and its epilogue."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from caffe_lite.graph.ir import Epilogue
from caffe_lite.ops import Spec
from caffe_lite.ops.engines.layers.base import Axis, Layer
from caffe_lite.ops.engines.layers.convolution import Convolution
from caffe_lite.ops.nn.conv_transpose import ConvTranspose
from caffe_lite.ops.nn.convolution import Conv, with_unfolding
from caffe_lite.ops.nn.lrn import LRN
from caffe_lite.ops.nn.pooling import Pool
from caffe_lite.ops.schema.sizes import same_shape


def _along_rows(layer: Layer) -> Layer:
    """An image of one column, as TensorFlow's exports of a 1-D convolution have, is also one of one row."""
    x = layer.x
    is_column = same_shape((x.size, x.steps, x.kernel, x.before), (1, 1, 1, 0)) and layer.y.kernel > 1
    return replace(layer, y=Axis.plain(1), x=layer.y) if is_column else layer


def layers_of(operator: Conv | ConvTranspose | Pool | LRN, specs: list[Spec]) -> Sequence[Layer]:
    if isinstance(operator, Pool):
        return operator.passes(*specs)
    if isinstance(operator, LRN):
        return [operator.layer(*specs)]
    layer, channels = replace(operator.layer(*specs), steady=True), operator.split_shape(specs[0])[1]
    if isinstance(operator, ConvTranspose):
        return with_unfolding(layer, operator.phase_axes(*specs[:2]), channels)
    layers = with_unfolding(layer, operator.window(*specs[:2]), channels)
    return layers if len(layers) > 1 else [_along_rows(layer)]


def with_epilogue(layer: Layer, epilogue: Epilogue) -> tuple[Layer, Epilogue]:
    """The layer with as much of the epilogue as its kernel can do, and the rest."""
    if isinstance(layer, Convolution) and epilogue.scale is not None and epilogue.shift is not None:
        bias = epilogue.shift if layer.bias is None else layer.bias * epilogue.scale + epilogue.shift
        layer, epilogue = replace(layer, scales=epilogue.scale, bias=bias), replace(epilogue, scale=None, shift=None)
    if epilogue.residual and isinstance(layer, Convolution) and layer.is_lanewise:
        return layer, epilogue
    if epilogue.activation and epilogue.activation.is_curve and not isinstance(layer, Convolution):
        return layer, Epilogue(activation=epilogue.activation)
    return replace(layer, activation=epilogue.activation or layer.activation), Epilogue()
