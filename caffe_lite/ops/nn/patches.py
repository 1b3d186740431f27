"""The patches under a sliding window: copied out, or added back."""

from __future__ import annotations

from caffe_lite._ext.ops import nn
from caffe_lite.ops import Kernel, Spec, register, require
from caffe_lite.ops.nn.window import SIZE_LIMIT, WindowOperator
from caffe_lite.ops.schema.dtypes import FLOAT32


class PatchOperator(WindowOperator):
    """Unlike in a convolution, an argument for one side counts on its own, and overrides the general one."""

    def setting(self, name: str, count: int, default: int, sides: str = "hw") -> tuple[int, ...]:
        general = super().setting(name, count, default, sides)
        by_side = [getattr(self, f"{name}_{side}") for side in sides]
        values = tuple(other if own is None else own for own, other in zip(by_side, general))
        require(min(values) >= 0 and max(values) < SIZE_LIMIT, f"{name} {list(values)} is negative or too large")
        return values

    def patches_of(self, image: Spec) -> Spec:
        image.expect(rank=4)
        batch, channels, sizes = self.split_shape(image)
        down, across = self.axes(sizes)
        return Spec(self.join_shape(batch, channels * down.kernel * across.kernel, (down.steps, across.steps)))

    def kernel_for(self, image: Spec, *, fold: bool) -> Kernel:
        batch, channels, sizes = self.split_shape(image)
        if (image if fold else self.patches_of(image)).size == 0:
            return Kernel()
        planes, depth = (batch, channels) if self.channels_last else (batch * channels, 1)
        return nn.Patches(planes, depth, self.channels_last, self.axes(sizes), fold)


@register()
class Im2Col(PatchOperator):
    """Copies the window's patch at each step, with zeros for the padding.

    [N, C, H, W] becomes [N, C * kH * kW, steps down, steps across], and [N, H, W, C] becomes
    [N, steps down, steps across, kH * kW * C].
    """

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32)
        return self.patches_of(x)

    def cpu(self, x: Spec) -> Kernel:
        return self.kernel_for(x, fold=False)


@register()
class Col2Im(PatchOperator):
    """Adds patches, laid out as Im2Col gives them, back into an image of zeros. Only the shape of `like` is used."""

    inputs = "X like"

    def infer(self, x: Spec, like: Spec) -> Spec:
        x.expect(FLOAT32)
        wanted = self.patches_of(like)
        require(x.size == wanted.size, f"{x} must hold the {list(wanted.shape)} patches of {like}")
        return Spec(like.shape)

    def cpu(self, x: Spec, like: Spec) -> Kernel:
        return self.kernel_for(like, fold=True)

    def flops(self, x: Spec, like: Spec) -> int:
        return x.size
