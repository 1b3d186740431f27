"""Gradient descent, plain and with momentum."""

from __future__ import annotations

from caffe_lite._ext.ops import optimizer
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.optimizer.base import Layout, Optimizer, expect_scalar, expect_size, expect_slices
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32, INDICES, REALS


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
class FP32MomentumSGDUpdate(MomentumSGDUpdate):
    """MomentumSGDUpdate with weight decay."""

    rule = "decayed_momentum"
    flops_per_item = 6
    weight_decay: float = arg(0.0, "This much of the parameter is added to its gradient first.")

    def settings(self) -> dict[str, float]:
        return {**super().settings(), "weight_decay": self.weight_decay}


@register()
class FP16MomentumSGDUpdate(FP32MomentumSGDUpdate):
    """FP32MomentumSGDUpdate on float16 tensors and a float32 `lr`. It computes in float32, and rounds once."""

    rule = "decayed_momentum_half"
    dtype = FLOAT16


@register()
class YellowFin(Operator):
    """A step of gradient descent with the momentum `mu`, which then tunes `lr` and `mu` (Zhang and Mitliagkas, 2017).

    It subtracts the step, and `iter` counts from 1. `curv_win` holds the logarithms of the last squared norms of the
    gradient, and `g_avg` and `g2_avg` average the gradient and its square. The five `averages` are of its norm, its
    squared norm, the window's least and greatest, and the estimated distance to the optimum.
    """

    inputs = "param moment lr mu curv_win g_avg g2_avg averages grad iter"
    outputs = "new_param new_moment new_lr new_mu new_curv_win new_g_avg new_g2_avg new_averages"
    updates = {at: at for at in range(8)}
    parameters = (0,)
    beta: float = arg(0.999, "The share of each average that is kept.")
    curv_win_width: int = arg(20, "The size of `curv_win`.")
    epsilon: float = arg(1e-6, "The least squared norm, curvature and variance.")
    nesterov: bool = arg(False, "Whether to use Nesterov's look-ahead.")
    zero_debias: bool = arg(True, "Whether to correct the averages for having started at zero.")

    def check_arguments(self) -> None:
        require(self.curv_win_width > 0, "curv_win_width must be positive")
        require(0 <= self.beta < 1, "beta must be at least 0, and less than 1")

    def infer(self, *inputs: Spec) -> list[Spec]:
        param, moment, lr, mu, window, mean, mean_square, averages, grad, iteration = inputs
        for spec in (param, moment, mean, mean_square, grad):
            expect_size(spec, param.size, f", like {param}")
        expect_scalar(lr)
        expect_scalar(mu)
        expect_size(window, self.curv_win_width, ", which is curv_win_width")
        expect_size(averages, 5, "")
        expect_scalar(iteration, INDICES)
        return list(inputs[:8])

    def cpu(self, *inputs: Spec) -> Kernel:
        return optimizer.YellowFin(self.beta, self.epsilon, self.nesterov, self.zero_debias)

    def flops(self, param: Spec, *others: Spec) -> int:
        return 18 * param.size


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
