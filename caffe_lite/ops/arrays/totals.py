"""Running sums, running products and products along axes."""

from __future__ import annotations

from caffe_lite._ext.ops import arrays
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register
from caffe_lite.ops.schema.dtypes import NUMBERS
from caffe_lite.ops.schema.reading import distinct_axes


@register("CumSum", "CumProd")
class Cumulate(Operator):
    """The running sums or products along an axis."""

    axis: int = arg(0, "The axis.")
    exclusive: bool = arg(False, "Whether each total leaves out the item in its own place.")
    reverse: bool = arg(False, "Whether to run from the axis's end.")

    def infer(self, x: Spec) -> Spec:
        x.expect(*NUMBERS)
        x.axis(self.axis)
        return x

    def cpu(self, x: Spec) -> Kernel:
        return arrays.Cumulate(x.axis(self.axis), self.type == "CumProd", self.exclusive, self.reverse)

    def flops(self, x: Spec) -> int:
        return x.size


@register()
class ReduceProd(Operator):
    """The product over some axes; 1 where they hold no items."""

    axes: tuple[int, ...] = arg((), "The axes; by default all.")
    keepdims: bool = arg(True, "Whether they stay, with size 1.")

    def reduced(self, x: Spec) -> list[int]:
        return distinct_axes(x, self.axes or range(x.rank))

    def infer(self, x: Spec) -> Spec:
        x.expect(*NUMBERS)
        axes = self.reduced(x)
        if self.keepdims:
            return Spec([1 if axis in axes else size for axis, size in enumerate(x.shape)], x.dtype)
        return Spec([size for axis, size in enumerate(x.shape) if axis not in axes], x.dtype)

    def cpu(self, x: Spec) -> Kernel:
        y = self.infer(x)
        if not self.axes:
            return arrays.Product(0, x.rank)
        pipeline, (*earlier, last) = Pipeline([x], [y]), self.reduced(x)
        for axis in earlier:
            partial = Spec([*x.shape[:axis], 1, *x.shape[axis + 1 :]], x.dtype)
            pipeline.add(arrays.Product(axis, axis + 1), [x], [partial])
            x = partial
        pipeline.add(arrays.Product(last, last + 1), [x], [y])
        return pipeline.kernel()

    def flops(self, x: Spec) -> int:
        return x.size
