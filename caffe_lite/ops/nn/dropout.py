"""Dropout."""

from __future__ import annotations

from caffe_lite._ext.ops import nn
from caffe_lite._ext.ops.engines import Constant
from caffe_lite.ops import REQUIRED, Kernel, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.copies import plain_copy
from caffe_lite.ops.engines.seeding import RandomOperator
from caffe_lite.ops.schema.dtypes import BOOL, FLOAT32


def check_ratio(ratio: float) -> None:
    require(0 <= ratio < 1, f"ratio must be at least 0 and below 1, not {ratio:g}")


@register()
class Dropout(RandomOperator):
    """Zeroes each item of X with probability `ratio`, and divides the others by 1 - `ratio`.

    `mask` is true where an item was kept. The device option's `random_seed` makes the draws repeatable.
    """

    outputs = "Y mask?"
    in_place = {0: 0}
    is_test: bool = arg(REQUIRED, "If set, Y is X and `mask` is all true.")
    ratio: float = arg(0.5, "The probability of dropping an item, from 0 up to but not including 1.")

    def check_arguments(self) -> None:
        check_ratio(self.ratio)

    def infer(self, x: Spec) -> list[Spec]:
        x.expect(FLOAT32)
        return [x, Spec(x.shape, BOOL)]

    def cpu(self, x: Spec) -> Kernel:
        if not self.is_test:
            return nn.Drop(self.ratio, self.stream)
        if self.output_count == 1:
            return plain_copy(x.size)
        y, mask = self.infer_all([x])
        pipeline = Pipeline([x], [y, mask])
        pipeline.add(plain_copy(x.size), [x], [y])
        pipeline.add(Constant(True), [], [mask])
        return pipeline.kernel()

    def flops(self, x: Spec) -> int:
        return 0 if self.is_test else x.size

    @property
    def is_pure(self) -> bool:
        return self.is_test

    @property
    def is_view(self) -> bool:
        return self.is_test
