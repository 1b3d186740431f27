"""The gradient of the one operator on a feature pyramid that moves features, and not RoIs."""

from __future__ import annotations

from caffe_lite._ext.ops import ragged
from caffe_lite.ops import Kernel, Operator, Spec
from caffe_lite.ops.schema.dtypes import INDICES, NUMBERS
from caffe_lite.ops.schema.gradients import gradient_of


@gradient_of("BatchPermutation")
class BatchPermutationGradient(Operator):
    """The gradient of BatchPermutation. A row that was taken twice gets the sum."""

    inputs = "indices dY"
    outputs = "dX"

    def infer(self, indices: Spec, dy: Spec) -> Spec:
        dy.expect(*NUMBERS, min_rank=1)
        indices.expect(*INDICES, shape=dy.shape[:1])
        return dy

    def cpu(self, indices: Spec, dy: Spec) -> Kernel:
        return ragged.ScatterSum(indices.size)
