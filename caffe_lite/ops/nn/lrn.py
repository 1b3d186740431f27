"""Local response normalisation."""

from __future__ import annotations

import math
from dataclasses import replace

from caffe_lite.ops import Kernel, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.layers.base import Axis, LocalNorm
from caffe_lite.ops.engines.layers.pipeline import read_channels_last, write_layers
from caffe_lite.ops.nn.window import ImageOperator
from caffe_lite.ops.schema.dtypes import FLOAT32


class NeighbourOperator(ImageOperator):
    size: int = arg(0, "The number of channels in a sum; odd.")
    alpha: float = arg(0.0, "The weight of the sum.")
    beta: float = arg(0.0, "The exponent.")
    bias: float = arg(1.0, "What is added to the sum.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.size > 0 and self.size % 2, f"size must be positive and odd, not {self.size}")


@register()
class LRN(NeighbourOperator):
    """Y = X * scale ^ -beta, where scale = bias + alpha / size * the sum of X² over `size` neighbouring channels."""

    outputs = "Y scale?"

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        x.expect(FLOAT32, min_rank=2)
        return x, x

    def layer(self, x: Spec) -> LocalNorm:
        batch, channels, sizes = self.split_shape(x)
        return LocalNorm(
            batch=batch,
            y=Axis.plain(math.prod(sizes[:-1])),
            x=Axis.plain(math.prod(sizes[-1:])),
            inputs=channels,
            outputs=channels,
            neighbours=self.size,
            alpha=self.alpha,
            beta=self.beta,
            bias=self.bias,
        )

    def cpu(self, x: Spec) -> Kernel:
        if x.size == 0:
            return Kernel()
        outputs, layer = [Spec(x.shape) for _ in range(self.output_count)], self.layer(x)
        pipeline = Pipeline([x], outputs)
        source = read_channels_last(pipeline, x, self.channels_last)
        for y, form in zip(outputs, [layer, replace(layer, gives_scale=True)]):
            write_layers(pipeline, [form], source, y, self.channels_last)
        return pipeline.kernel()

    def flops(self, x: Spec) -> int:
        return x.size * (2 * self.size + 1)
