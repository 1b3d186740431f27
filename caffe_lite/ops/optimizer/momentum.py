"""Gradient descent, plain and with momentum."""

from __future__ import annotations

from caffe_lite._ext.ops import optimizer
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.optimizer.base import Layout, Optimizer, expect_scalar, expect_slices
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, REALS


@register()
class MomentumSGD(Optimizer):
    """The step of gradient descent with momentum, for tensors of one size and a one-item `lr`.

    new_moment = momentum * moment + lr * grad
    new_grad = new_moment, or with `nesterov`, new_moment + momentum * (new_moment - moment)
    """

    inputs = "grad moment lr"
    outputs = "new_grad new_moment"
    rule = "momentum"
    flops_per_item = 3
    momentum: float = arg(0.0, "The share of the moment that is kept.")
    nesterov: bool = arg(False, "Whether to use Nesterov's look-ahead.")

    def settings(self) -> dict[str, float]:
        return {"momentum": self.momentum, "correction": self.momentum if self.nesterov else 0}


@register()
class MomentumSGDUpdate(MomentumSGD):
    """MomentumSGD, which also takes the step: new_param = param - new_grad."""

    inputs = "grad moment lr param"
    outputs = "new_grad new_moment new_param"
    rule = "momentum_update"
    flops_per_item = 4


@register()
class SparseMomentumSGDUpdate(MomentumSGDUpdate):
    """MomentumSGDUpdate on the rows that `indices` names, in order; `grad` holds a row for each index."""

    inputs = "grad moment lr param indices"


@register()
class RmsProp(Optimizer):
    """The step of RMSProp, for tensors of one size and a one-item `lr`.

    new_mean_squares = decay * mean_squares + (1 - decay) * grad^2
    new_grad = new_moment = momentum * moment + lr * grad / sqrt(new_mean_squares + epsilon)
    """

    inputs = "grad mean_squares moment lr"
    outputs = "new_grad new_mean_squares new_moment"
    rule = "rms_prop"
    flops_per_item = 10
    decay: float = arg(0.9, "The share of the mean squares that is kept.")
    momentum: float = arg(0.0, "The share of the moment that is kept.")
    epsilon: float = arg(1e-5, "Keeps the divisor away from zero.")


@register()
class ScatterWeightedSum(Operator):
    """WeightedSum on the rows of `table` that `indices` names.

    The rows are multiplied by `weight`, once for each time that they are named. Then come pairs of inputs: slices,
    with a row for each index, and the one-item weight with which they are added to those rows.
    """

    inputs = "table weight indices slices slices_weight more*"
    outputs = "new_table"
    updates = {0: 0}
    parameters = (0,)

    def check_arguments(self) -> None:
        require(self.input_count % 2, "every tensor of slices needs a weight after it")

    def infer(self, table: Spec, weight: Spec, indices: Spec, *pairs: Spec) -> Spec:
        table.expect(*REALS, min_rank=1)
        indices.expect(*INDICES)
        for slices in pairs[::2]:
            expect_slices(slices, table, indices)
        for factor in (weight, *pairs[1::2]):
            expect_scalar(factor)
        return table

    def cpu(self, table: Spec, *others: Spec) -> Kernel:
        rule = "descend" if table.dtype == FLOAT32 else "descend_double"
        return optimizer.ScatterWeightedSum(rule, {}, Layout([0, 3], [0], indices=2, grad=3, tables=self.updates))

    def flops(self, *inputs: Spec) -> int:
        return inputs[3].size * (self.input_count - 2)
