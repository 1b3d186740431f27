"""The gradients of deformable and locally connected layers."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops import arrays
from caffe_lite._ext.ops.engines import Constant
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.arrays.deformable import Deforming, for_each_image, one_image
from caffe_lite.ops.arrays.local import LocalWindow, Products, strided_read
from caffe_lite.ops.engines.broadcast import broadcast
from caffe_lite.ops.engines.layers.base import Axis
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.nn.convolution import pad
from caffe_lite.ops.nn.linear import stacked_product
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import Backward, gradient_rule

LOCAL_LAYERS = ("LC", "LC1D", "LC2D", "LC3D")


class LayerGradient(Operator):
    """Its outputs are the gradients of the inputs between X and dY, then of any bias, and last perhaps of X."""

    no_bias: bool = arg(False, "Whether there is no `dbias`.")

    @property
    def gives_dx(self) -> bool:
        return self.output_count == self.input_count - self.no_bias

    def gradients(self, x: Spec, others: list[Spec], bias: Spec) -> list[Spec]:
        most = self.input_count - self.no_bias
        require(self.output_count >= most - 1, f"it has {most - 1} or {most} outputs here, not {self.output_count}")
        return [*others, *([] if self.no_bias else [bias]), x]


def clear(pipeline: Pipeline, outputs: list[Spec]) -> None:
    for output in outputs:
        pipeline.add(Constant(np.float32(0)), [], [output])


@register("DeformConvGradient")
class DeformConvGradient(LayerGradient, Deforming):
    """The gradients of DeformConv."""

    inputs = "X offsets filter dY"
    outputs = "doffsets dfilter dbias? dX?"
    parameters = (2,)

    def infer(self, x: Spec, offsets: Spec, w: Spec, dy: Spec) -> list[Spec]:
        dy.expect(FLOAT32, shape=self.deformed(x, offsets, w).shape)
        return self.gradients(x, [offsets, w], Spec(w.shape[:1]))

    def cpu(self, x: Spec, offsets: Spec, w: Spec, dy: Spec) -> Kernel:
        inputs = [x, offsets, w, dy]
        outputs = self.infer_all(inputs)
        pipeline, dw = Pipeline(inputs, outputs), outputs[1]
        if dy.size == 0:
            clear(pipeline, outputs)
            return pipeline.kernel()
        clear(pipeline, [dw])
        if not self.no_bias:
            pipeline.add(reduce("sum", dy, self.all_but_channels(dy)), [dy], [outputs[2]])
        written = [*outputs[:2], *outputs[-1:] * self.gives_dx]
        pipeline.add(for_each_image(self._one_image(*inputs), [*inputs, *written], [w, dw]), inputs, written)
        return pipeline.kernel()

    def _one_image(self, x: Spec, offsets: Spec, w: Spec, dy: Spec) -> Kernel:
        """Writes an image's doffsets and perhaps its dX, and adds to dfilter."""
        image, moves, errors, dmoves, dimage = map(one_image, (x, offsets, dy, offsets, x))
        patches, dw, share = self.patches_of(x, offsets, w), Spec(w.shape), Spec(w.shape)
        stack, (filters, columns, results) = (self.group,), self.matrices(offsets, w)
        each = Pipeline([image, moves, w, errors], [dmoves, dw, *[dimage] * self.gives_dx])
        each.add(self.sampler(arrays.Deform, x, w), [image, moves], [patches])
        each.add(stacked_product(stack, results, columns, False, True), [errors, patches], [share])
        each.add(broadcast("add", w.shape, w.shape), [dw, share], [dw])
        dpatches = patches.viewed(*patches.shape)
        each.add(stacked_product(stack, filters, results, True, False), [w, errors], [dpatches])
        each.add(self.sampler(arrays.DeformOffsetsGradient, x, w), [image, moves, dpatches], [dmoves])
        if self.gives_dx:
            each.add(self.sampler(arrays.DeformImageGradient, x, w), [image, moves, dpatches], [dimage])
        return each.kernel()

    def flops(self, x: Spec, offsets: Spec, w: Spec, dy: Spec) -> int:
        return 2 * self.product_flops(x, w)


@register(*(f"{name}Gradient" for name in LOCAL_LAYERS))
class LCGradient(LayerGradient, LocalWindow):
    """The gradients of LC."""

    inputs = "X filter dY"
    outputs = "dfilter dbias? dX?"
    parameters = (1,)

    def infer(self, x: Spec, w: Spec, dy: Spec) -> list[Spec]:
        dy.expect(FLOAT32, shape=self.result_of(x, w).shape)
        return self.gradients(x, [w], Spec(w.shape[: x.rank - 1]))

    def cpu(self, x: Spec, w: Spec, dy: Spec) -> Kernel:
        outputs = self.infer_all([x, w, dy])
        pipeline = Pipeline([x, w, dy], outputs)
        if dy.size == 0:
            clear(pipeline, outputs)
            return pipeline.kernel()
        plan = self.plan(x, w)
        patches, errors, stack = plan.read_patches(pipeline, x), plan.products(), (plan.count,)
        pipeline.add(strided_read(plan.results), [dy], [errors])
        pipeline.add(stacked_product(stack, errors.shape, patches.shape, True, False), [errors, patches], outputs[:1])
        if not self.no_bias:
            pipeline.add(reduce("sum", errors, [1]), [errors], [outputs[1]])
        if self.gives_dx:
            dpatches = patches.viewed(plan.count * plan.batch, patches.shape[2])
            pipeline.add(stacked_product(stack, errors.shape, plan.filters(), False, False), [errors, w], [dpatches])
            _fold(pipeline, plan, dpatches, outputs[-1])
        return pipeline.kernel()

    def flops(self, x: Spec, w: Spec, dy: Spec) -> int:
        return (1 + self.gives_dx) * self.product_flops(x, w)


def _fold(pipeline: Pipeline, plan: Products, dpatches: Spec, dx: Spec) -> None:
    pipeline.add(arrays.AddPatches(plan.rows, plan.depth), [dpatches], [plan.image if plan.is_padded else dx])
    if plan.is_padded:
        unpadding = [Axis(axis.reach, axis.size, before=-axis.before) for axis in plan.axes]
        pad(pipeline, plan.image, range(dx.rank), unpadding, dx)


@gradient_rule("DeformConv", *LOCAL_LAYERS)
def _layer(g: Backward) -> None:
    read = 3 if g.definition.type == "DeformConv" else 2
    wanted = [*range(1, len(g.x)), *([] if g.forward.no_gradient_to_input else [0])]
    arguments = {"no_bias": 1} if len(g.x) == read else {}
    gradients = [g.dx(index) for index in wanted]
    g.add(f"{g.definition.type}Gradient", [*g.x[:read], g.dy()], gradients, inherit=True, **arguments)
