"""What all layers have, and the layers without weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from caffe_lite._ext.ops import layers as native
from caffe_lite.ops.engines.layers.live import LiveFilters
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.schema.sizes import is_fixed, maximum, minimum, typical
from caffe_lite.ops.schema.spec import Spec


@dataclass(frozen=True)
class Axis:
    """A window's path along one spatial dimension: step i starts at `i * stride - before`.

    SAME padding with a stride beyond the kernel makes `before` negative.
    """

    size: int
    steps: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    @classmethod
    def plain(cls, size: int) -> Axis:
        return cls(size, size)

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def reach(self) -> int:
        """From the first window's start to the last one's end."""
        return (self.steps - 1) * self.stride + self.span

    @property
    def padded(self) -> bool:
        return self.before != 0 or self.reach > self.size

    @property
    def always_meets_image(self) -> bool:
        """Whether no window lies wholly in the padding."""
        return self.before < self.span and self.reach - self.span - self.before < self.size


# What a kernel can apply to its results, and the operators that they are named after.
CURVES = {"swish": "Swish", "gelu": "Gelu", "fast_gelu": "Gelu"}
ACTIVATION_NAMES = {"relu": "Relu", "clamp": "Clip", "slopes": "PRelu", "hard_swish": "HardSwish", **CURVES}


@dataclass(frozen=True, eq=False)
class Activation:
    kind: str  # one of ACTIVATION_NAMES
    low: float = -math.inf
    high: float = math.inf
    slopes: Array | None = None  # below zero, for each channel
    # Of a HardSwish's result, as in PaddleOCR's models. Adding -0 keeps the sign of a zero.
    scale: float = 1
    shift: float = -0.0

    @property
    def is_curve(self) -> bool:
        """Only a ChannelMap and a convolution can apply one."""
        return self.kind in CURVES


RELU = Activation("relu")


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer:
    """Takes [batch, y.size, x.size, inputs] to [batch, y.steps, x.steps, outputs]."""

    batch: int
    y: Axis
    x: Axis
    inputs: int
    outputs: int
    activation: Activation | None = None

    @property
    def output_shape(self) -> tuple[int, int, int, int]:
        return self.batch, self.y.steps, self.x.steps, self.outputs

    @property
    def flops(self) -> int:
        return math.prod(self.output_shape) * self.y.kernel * self.x.kernel

    @property
    def is_pointwise(self) -> bool:
        return self.y.kernel == self.x.kernel == 1 and not (self.y.padded or self.x.padded)

    @property
    def window_name(self) -> str:
        """Nothing for a global pool of images whose size changes."""
        return f"{self.y.kernel}x{self.x.kernel}" if is_fixed(self.y.kernel, self.x.kernel) else ""

    @property
    def live(self) -> LiveFilters | None:
        """The weights that the last of the C layers packs as it runs."""
        return None

    @property
    def operands(self) -> list[Spec]:
        """What its kernel takes after the image."""
        return self.live.operands if self.live else []

    def lower(self) -> list[native.Layer]:
        """The C layers that do this one's work, in order."""
        raise NotImplementedError

    def _native(self, kind: str, **fields: Any) -> native.Layer:
        return native.Layer(
            kind, self.batch, self.y, self.x, self.inputs, self.outputs, activation=self.activation, **fields
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class ChannelMap(Layer):
    """activation(input * scale + shift + residual); with none of them, a copy."""

    scale: Array | None = None
    shift: Array | None = None

    @classmethod
    def copy_of(cls, batch: int, *shape: int) -> ChannelMap:
        """Of images with any number of spatial dimensions."""
        height, width, channels = (1, *shape)[-3:]
        batch *= math.prod(shape[:-3])
        return cls(batch=batch, y=Axis.plain(height), x=Axis.plain(width), inputs=channels, outputs=channels)

    def lower(self) -> list[native.Layer]:
        return [self._native("channel_map", scale=self.scale, shift=self.shift)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Pooling(Layer):
    average: bool
    count_padding: bool = False

    def lower(self) -> list[native.Layer]:
        return [self._native("average_pool" if self.average else "max_pool", count_padding=self.count_padding)]


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalNorm(Layer):
    """Takes no activation."""

    neighbours: int
    alpha: float
    beta: float
    bias: float
    gives_scale: bool = False  # the output is the base of the power

    def lower(self) -> list[native.Layer]:
        reached = minimum(self.neighbours, 2 * self.inputs - 1)
        alpha = self.alpha / self.neighbours
        return [
            self._native(
                "local_norm",
                neighbours=reached,
                alpha=alpha,
                beta=self.beta,
                norm_bias=self.bias,
                gives_scale=self.gives_scale,
            )
        ]


@dataclass(frozen=True, eq=False, kw_only=True)
class Unfolding(Layer):
    """Makes images of the steps along `depths`, the dimensions before y, and channels or rows of their taps.

    It is always chained to the convolution that reads them, so they never leave the cache.
    """

    depths: tuple[Axis, ...]
    groups: int

    def lower(self) -> list[native.Layer]:
        return [self._native("unfold", depths=self.depths, groups=self.groups)]


# The pixels that a chained layer does at a time: enough to pay for a pass over its weights and to share input rows.
BAND_PIXELS = 224
UNFOLDED_PIXELS = 1024
NARROW_PIXEL = 64  # floats that a layer reads and writes for one; twice as many of those fit in cache


def _band_pixels(layer: Layer) -> int:
    floats = typical(layer.inputs * layer.y.stride * layer.x.stride + layer.outputs)
    return BAND_PIXELS * (2 if floats <= NARROW_PIXEL else 1)


def _band(part: native.Layer, layer: Layer, unfolded: bool) -> int:
    """In slabs. A convolution after an Unfolding may have any number of weights, so it takes whole blocks."""
    pixels = max(_band_pixels(layer), UNFOLDED_PIXELS * unfolded)
    return maximum(1, pixels // maximum(1, layer.x.steps * part.tile))


def chain(layers: Sequence[Layer], places: Sequence[tuple[int, int]] | None = None) -> native.Chain:
    """One kernel for layers that feed each other. `places` is as for native.Chain; by default the images are dense."""
    lowered = [(part, layer) for layer in layers for part in layer.lower()]
    bands = [_band(part, layer, isinstance(layers[0], Unfolding) and layer is layers[1]) for part, layer in lowered]
    dense = [(0, layers[0].inputs), (0, layers[-1].outputs)]
    parts, live = [part for part, _ in lowered], layers[-1].live
    if live:
        return native.LiveChain(parts, bands, places or dense, live.outputs, live.inputs, live.home)
    return native.Chain(parts, bands, places or dense)
