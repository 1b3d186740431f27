"""Deformable convolution."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite._ext.ops import arrays
from caffe_lite._ext.ops.engines import Repeat
from caffe_lite.ops import Kernel, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.broadcast import broadcast
from caffe_lite.ops.nn.convolution import Convolving
from caffe_lite.ops.nn.linear import stacked_product
from caffe_lite.ops.schema.dtypes import FLOAT32


def one_image(batch: Spec) -> Spec:
    return Spec([1, *batch.shape[1:]])


def for_each_image(kernel: Kernel, operands: Sequence[Spec], shared: Sequence[Spec]) -> Kernel:
    """Repeats a Pipeline's kernel along the first dimension of all its operands but the `shared` ones."""
    strides = [0 if spec in shared else spec.size_from(1) * spec.dtype.itemsize for spec in operands]
    return Repeat(kernel, (0, operands[0].shape[0]), strides)


class Deforming(Convolving):
    """What DeformConv shares with its gradient. Both hold the patches of one image at a time."""

    deformable_group: int = arg(1, "The number of equal parts of the channels that have offsets of their own.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(not self.channels_last, "the order must be NCHW")
        require(self.deformable_group > 0, f"deformable_group must be positive, not {self.deformable_group}")

    def deformed(self, x: Spec, offsets: Spec, w: Spec) -> Spec:
        """The forward operator's output."""
        x.expect(rank=4)
        y, groups = self.result_of(x, w), self.deformable_group
        require(x.shape[1] % groups == 0, f"the channels of {x} don't divide into {groups} deformable groups")
        offsets.expect(FLOAT32, shape=[x.shape[0], 2 * groups * w.size_from(2), *y.shape[2:]])
        return y

    def sampler(self, engine: type[arrays.Deform], x: Spec, w: Spec) -> Kernel:
        return engine(self.window(x, w), self.deformable_group, hard_edges=True)

    def patches_of(self, x: Spec, offsets: Spec, w: Spec) -> Spec:
        return Spec([1, x.shape[1] * w.size_from(2), *offsets.shape[2:]])

    def matrices(self, offsets: Spec, w: Spec) -> tuple[tuple[int, ...], ...]:
        """The shapes of the filters, of an image's patches and of its output, as a matrix for each group."""
        outputs, depth, steps = w.shape[0] // self.group, w.size_from(1), offsets.size_from(2)
        return (self.group, outputs, depth), (self.group, depth, steps), (self.group, outputs, steps)


@register()
class DeformConv(Deforming):
    """A 2-D Conv in NCHW order, each of whose taps is moved by `offsets` and samples X bilinearly.

    `offsets` is [N, deformable_group * kH * kW * 2, steps down, steps across], with the move down before the move
    across. A sample is zero before the first pixel, and has the last one's value up to the image's size.
    """

    inputs = "X offsets filter bias?"
    parameters = (2, 3)
    no_gradient_to_input: bool = arg(False, "Leaves X without a gradient, which saves time in a first layer.")

    def infer(self, x: Spec, offsets: Spec, w: Spec, bias: Spec | None = None) -> Spec:
        y = self.deformed(x, offsets, w)
        if bias is not None:
            bias.expect(FLOAT32, shape=w.shape[:1])
        return y

    def cpu(self, x: Spec, offsets: Spec, w: Spec, *bias: Spec) -> Kernel:
        y = self.deformed(x, offsets, w)
        if y.size == 0:
            return Kernel()
        image, moves, result = map(one_image, (x, offsets, y))
        patches, (filters, columns, _) = self.patches_of(x, offsets, w), self.matrices(offsets, w)
        each = Pipeline([image, moves, w, *bias], [result])
        each.add(self.sampler(arrays.Deform, x, w), [image, moves], [patches])
        each.add(stacked_product((self.group,), filters, columns, False, False), [w, patches], [result])
        if bias:
            each.add(broadcast("add", result.shape, [w.shape[0], 1, 1]), [result, *bias], [result])
        inputs = [x, offsets, w, *bias]
        pipeline = Pipeline(inputs, [y])
        pipeline.add(for_each_image(each.kernel(), [*inputs, y], [w, *bias]), inputs, [y])
        return pipeline.kernel()

    def flops(self, x: Spec, offsets: Spec, w: Spec, *bias: Spec) -> int:
        return self.product_flops(x, w)
