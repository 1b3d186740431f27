"""Padding and cropping images, and trading their space for batch size."""

from __future__ import annotations

from caffe_lite._ext.ops import nn
from caffe_lite.ops import Kernel, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.copies import transpose
from caffe_lite.ops.nn.window import SIZE_LIMIT, ImageOperator
from caffe_lite.ops.schema.dtypes import FLOAT32


class Padding(ImageOperator):
    pad: int = arg(0, "The padding on each side that has no argument of its own.")
    pad_t: int | None = arg(None, "The padding at the top.")
    pad_l: int | None = arg(None, "The padding at the left.")
    pad_b: int | None = arg(None, "The padding at the bottom.")
    pad_r: int | None = arg(None, "The padding at the right.")

    def sides(self) -> tuple[int, ...]:
        return tuple(self.pad if side is None else side for side in (self.pad_t, self.pad_l, self.pad_b, self.pad_r))

    def padded(self, x: Spec, sides: tuple[int, ...]) -> Spec:
        """A negative padding crops."""
        x.expect(FLOAT32, rank=4)
        batch, channels, (height, width) = self.split_shape(x)
        top, left, bottom, right = sides
        sizes = top + height + bottom, left + width + right
        require(max(map(abs, sides)) < SIZE_LIMIT, f"the padding {list(sides)} is too large")
        require(min(sizes) >= 0, f"it crops more than there is of a {height} by {width} image")
        return Spec(self.join_shape(batch, channels, sizes))

    def padder(self, x: Spec, sides: tuple[int, ...], mode: str = "constant", value: float = 0) -> Kernel:
        if self.padded(x, sides).size == 0:
            return Kernel()
        return nn.Regrid(*self.grid(x, sides, mode), value)

    def grid(self, x: Spec, sides: tuple[int, ...], mode: str) -> tuple[nn.Positions, nn.Positions, int]:
        """The arguments of a GridKernel."""
        _, channels, (height, width) = self.split_shape(x)
        top, left, bottom, right = sides
        depth = channels if self.channels_last else 1
        return nn.Padded(height, top, bottom, mode), nn.Padded(width, left, right, mode), depth


@register()
class PadImage(Padding):
    """Adds a border to a batch of 2-D images. A negative padding crops."""

    pads: tuple[int, ...] = arg((), "The padding at the top, left, bottom and right, in place of the other arguments.")
    mode: str = arg("constant", "`constant` writes `value`, `edge` repeats the edge, and `reflect` mirrors about it.")
    value: float = arg(0.0, "The constant.")

    def check_arguments(self) -> None:
        super().check_arguments()
        modes = ("constant", "edge", "reflect")
        require(self.mode in modes, f"mode must be constant, edge or reflect, not {self.mode!r}")
        require(len(self.pads) in (0, 4), f"pads must have 4 values, not {len(self.pads)}")

    def sides(self) -> tuple[int, ...]:
        return self.pads or super().sides()

    def infer(self, x: Spec) -> Spec:
        y = self.padded(x, self.sides())
        require(self.mode == "constant" or x.size or not y.size, f"{x} has no pixels to make a border from")
        return y

    def cpu(self, x: Spec) -> Kernel:
        return self.padder(x, self.sides(), self.mode, self.value)


class BlockOperator(Padding):
    block_size: int = arg(2, "The height and width of a block.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(not self.channels_last, "order must be NCHW")
        require(0 < self.block_size < SIZE_LIMIT, f"block_size {self.block_size} is not positive or is too large")


@register()
class SpaceToBatch(BlockOperator):
    """Pads with zeros, then makes an image of the pixels at each place within a block.

    With blocks of b by b, and H and W after padding, [N, C, H, W] becomes [b * b * N, C, H / b, W / b].
    """

    def infer(self, x: Spec) -> Spec:
        batch, channels, height, width = self.padded(x, self.sides()).shape
        block = self.block_size
        whole = height % block == 0 and width % block == 0
        require(whole, f"the padded size, {height} by {width}, is not a multiple of block_size {block}")
        return Spec([block * block * batch, channels, height // block, width // block])

    def cpu(self, x: Spec) -> Kernel:
        y, block = self.infer(x), self.block_size
        pipeline = Pipeline([x], [y])
        padded = x
        if any(self.sides()):
            padded = self.padded(x, self.sides())
            pipeline.add(self.padder(x, self.sides()), [x], [padded])
        blocks = Spec([x.size_to(2), y.shape[2], block, y.shape[3], block])
        pipeline.add(transpose(blocks, (2, 4, 0, 1, 3)), [padded], [y])
        return pipeline.kernel()


@register()
class BatchToSpace(BlockOperator):
    """Undoes SpaceToBatch: [b * b * N, C, H, W] becomes [N, C, H * b, W * b], from which the padding is cropped."""

    def joined(self, x: Spec) -> Spec:
        x.expect(FLOAT32, rank=4)
        (batch, channels, height, width), block = x.shape, self.block_size
        require(batch % block**2 == 0, f"the batch size, {batch}, is not a multiple of {block} by {block}")
        return Spec([batch // block**2, channels, height * block, width * block])

    def crops(self) -> tuple[int, ...]:
        return tuple(-side for side in self.sides())

    def infer(self, x: Spec) -> Spec:
        return self.padded(self.joined(x), self.crops())

    def cpu(self, x: Spec) -> Kernel:
        joined, y, block = self.joined(x), self.infer(x), self.block_size
        interleave = transpose(Spec([block, block, joined.size_to(2), *x.shape[2:]]), (2, 3, 0, 4, 1))
        if not any(self.crops()):
            return interleave
        pipeline = Pipeline([x], [y])
        pipeline.add(interleave, [x], [joined])
        pipeline.add(self.padder(joined, self.crops()), [joined], [y])
        return pipeline.kernel()
