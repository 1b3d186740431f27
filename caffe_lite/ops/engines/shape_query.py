"""ShapeQuery: an operator whose output follows from its inputs' shapes, so that the compiler can work it out."""

from __future__ import annotations

from caffe_lite._ext.ops.engines import Sizes
from caffe_lite.ops import Kernel, Operator, Spec
from caffe_lite.ops.schema.dtypes import BOOL


class ShapeQuery(Operator):
    def answer(self, x: Spec, *others: Spec) -> list[int]:
        """The output's items, from the shapes alone."""
        raise NotImplementedError

    def infer(self, *inputs: Spec) -> Spec:
        return Spec([], BOOL)

    def cpu(self, *inputs: Spec) -> Kernel:
        return Sizes(self.answer(*inputs))
