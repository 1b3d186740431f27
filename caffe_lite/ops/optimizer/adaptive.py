"""Optimizers that scale each step by the history of the gradients. They add the step, so `lr` is usually negative."""

from __future__ import annotations

from typing import ClassVar

from caffe_lite._ext.ops import optimizer
from caffe_lite.ops import Kernel, Spec, arg, register, require
from caffe_lite.ops.optimizer.base import NONE, Layout, Optimizer


class _Adaptive(Optimizer):
    epsilon: float = arg(1e-5, "Keeps the divisor away from zero.")


class _WeightDecay(_Adaptive):
    weight_decay: float = arg(0.0, "This much of the parameter is added to its gradient first.")


@register()
class Adagrad(_WeightDecay):
    """One Adagrad step, on tensors of one size and a one-item `lr`.

    new_moment = decay * moment + grad^2
    effective_lr = lr / (sqrt(new_moment) + epsilon)
    update = effective_lr * grad
    new_param = param + update
    """

    inputs = "param moment grad lr"
    outputs = "new_param new_moment effective_lr? update?"
    rule = "adagrad"
    flops_per_item = 6
    decay: float = arg(1.0, "The share of the moment that is kept.")


@register()
class SparseAdagrad(Adagrad):
    """Adagrad on the rows that `indices` names, in order; `grad` holds a row for each index.

    A `moment` of integers or float64 becomes float32.
    """

    inputs = "param moment indices grad lr"
    outputs = "new_param new_moment"
    rule = "sparse_adagrad"


@register()
class RowWiseSparseAdagrad(_WeightDecay):
    """SparseAdagrad with one moment for each row, which gathers the mean square of the row's gradient.

    Where the float64 `counter` [rows] is positive, the weight decay is multiplied by `counter_halflife / counter`.
    """

    inputs = "param row_moment indices grad lr counter?"
    outputs = "new_param new_row_moment"
    rule = "row_adagrad"
    flops_per_item = 4
    counter_halflife: int = arg(-1, "If it is not positive, `counter` is ignored.")

    def check_arguments(self) -> None:
        super().check_arguments()
        if self.counter_halflife > 0:
            require("counter" in self.places, "counter_halflife needs the counter as a sixth input")
        else:
            self.places.pop("counter", None)

    def settings(self) -> dict[str, float]:
        return {"epsilon": self.epsilon, "weight_decay": self.weight_decay, "decay": self.counter_halflife}


@register()
class Adadelta(_Adaptive):
    """One Adadelta step, on tensors of one size and a one-item `lr`.

    new_moment = decay * moment + (1 - decay) * grad^2
    step = grad * sqrt(moment_delta + epsilon) / sqrt(new_moment + epsilon)
    new_moment_delta = decay * moment_delta + (1 - decay) * step^2
    new_param = param + lr * step
    """

    inputs = "param moment moment_delta grad lr"
    outputs = "new_param new_moment new_moment_delta"
    rule = "adadelta"
    flops_per_item = 16
    decay: float = arg(0.95, "The share of both moments that is kept.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.epsilon >= 0, "epsilon must not be negative")
        require(0 < self.decay < 1, "decay must be between 0 and 1")


@register()
class SparseAdadelta(Adadelta):
    """Adadelta on the rows that `indices` names, in order; `grad` holds a row for each index."""

    inputs = "param moment moment_delta indices grad lr"


class _TwoMoments(_Adaptive):
    engine: ClassVar[type[optimizer.Update]] = optimizer.CorrectedUpdate
    beta1: float = arg(0.9, "The share of the first moment that is kept.")


@register()
class Adam(_TwoMoments):
    """One Adam step, on tensors of one size, a one-item `lr`, and `iter`, the number of steps taken before.

    new_moment1 = beta1 * moment1 + (1 - beta1) * grad
    new_moment2 = beta2 * moment2 + (1 - beta2) * grad^2
    step = sqrt(1 - beta2^(iter + 1)) / (1 - beta1^(iter + 1)) * new_moment1 / (sqrt(new_moment2) + epsilon)
    new_param = param + lr * step
    """

    inputs = "param moment1 moment2 grad lr iter"
    outputs = "new_param new_moment1 new_moment2 step?"
    rule = "adam"
    flops_per_item = 13
    beta2: float = arg(0.999, "The share of the second moment that is kept.")
    rectified: bool = arg(False, "Use RAdam, whose first steps ignore the second moment; not row-wise.", "enableRAdam")

    def settings(self) -> dict[str, float]:
        return {"epsilon": self.epsilon, "momentum": self.beta1, "decay": self.beta2}

    def cpu(self, *inputs: Spec) -> Kernel:
        engine = optimizer.RectifiedUpdate if self.rectified else self.engine
        return engine(self.rule, self.settings(), self.layout())


@register()
class SparseAdam(Adam):
    """Adam on the rows that `indices` names, in order; `grad` and `step` hold a row for each index."""

    inputs = "param moment1 moment2 indices grad lr iter"


@register()
class RowWiseSparseAdam(Adam):
    """SparseAdam with one second moment for each row, which averages the mean square of the row's gradient."""

    inputs = "param moment1 row_moment indices grad lr iter"
    outputs = "new_param new_moment1 new_row_moment step?"
    rule = "row_adam"
    flops_per_item = 8

    def check_arguments(self) -> None:
        super().check_arguments()
        require(not self.rectified, "enableRAdam needs a second moment for each item; use SparseAdam")


@register()
class SmartDecaySparseAdam(_TwoMoments):
    """SparseAdam that first makes up for the steps that a row missed, and has no correction for bias.

    The int64 `last_seen` [rows] holds each row's last `iter` + 1. For a row whose last update was k steps ago:

    new_moment1 = beta1^k * moment1 + (1 - beta1) * grad
    new_moment2 = beta2^k * moment2 + (1 - beta2) * grad^2
    missed = (beta1 + ... + beta1^(k - 1)) * moment1
    new_param = param + lr * (missed + new_moment1) / (sqrt(new_moment2) + epsilon)

    A repeated index has k = 0, and has missed nothing.
    """

    inputs = "param moment1 moment2 last_seen indices grad lr iter"
    outputs = "new_param new_moment1 new_moment2 new_last_seen"
    rule = "smart_decay_adam"
    engine = optimizer.SmartDecay
    flops_per_item = 15
    beta2: float = arg(0.999, "The share of the second moment that is kept.")

    def settings(self) -> dict[str, float]:
        return {"epsilon": self.epsilon, "momentum": self.beta1, "decay": self.beta2}

    def layout(self) -> Layout:
        return super().layout()._replace(inputs=[0, 1, 2, 5], outputs=[0, 1, 2])


@register()
class DecayAdagrad(_TwoMoments):
    """Adagrad with Adam's first moment and decoupled weight decay; the inputs are as for Adam.

    new_moment1 = beta1 * moment1 + (1 - beta1) * grad
    new_moment2 = moment2 + grad^2
    new_param = param + lr * (new_moment1 / bias / (sqrt(new_moment2) + epsilon) + weight_decay * param)
    """

    inputs = "param moment1 moment2 grad lr iter"
    outputs = "new_param new_moment1 new_moment2"
    rule = "decay_adagrad"
    flops_per_item = 13
    weight_decay: float = arg(0.0, "This much of the parameter is added to the step.")
    bias_correction_first: bool = arg(True, "Whether the bias is 1 - beta1^(iter + 1), or 1.")

    def settings(self) -> dict[str, float]:
        return {"epsilon": self.epsilon, "momentum": self.beta1, "weight_decay": self.weight_decay, "correction": 1}

    def cpu(self, *inputs: Spec) -> Kernel:
        engine = self.engine if self.bias_correction_first else optimizer.Update
        return engine(self.rule, self.settings(), self.layout())


@register()
class Wngrad(_Adaptive):
    """One WNGrad step (Wu, Ward and Bottou, 2018), whose whole state is the one item of `seq_b`.

    effective_lr = lr / (seq_b + epsilon)
    update = effective_lr * grad
    new_param = param + update
    new_seq_b = seq_b + sum(grad^2) / (seq_b + epsilon)
    """

    inputs = "param seq_b grad lr"
    outputs = "new_param new_seq_b effective_lr? update?"
    rule = "descend"
    engine = optimizer.Wngrad
    scalars = ("lr", "seq_b")
    flops_per_item = 4

    def infer(self, *inputs: Spec) -> list[Spec]:
        return [inputs[1] if at == 2 else spec for at, spec in enumerate(super().infer(*inputs))]

    def layout(self) -> Layout:
        return super().layout()._replace(outputs=[0, 3 if self.output_count > 3 else NONE])


@register()
class SparseWngrad(Wngrad):
    """Wngrad on the rows that `indices` names; `grad` holds a row for each index.

    Here new_seq_b = seq_b + sum(grad^2) / seq_b, without epsilon.
    """

    inputs = "param seq_b indices grad lr"
    outputs = "new_param new_seq_b"


@register()
class Storm(Optimizer):
    """One step of STORM (Cutkosky and Orabona, 2019), with the present gradient in place of the last weights' one.

    new_grad_sq_sum = grad_sq_sum + sum(grad^2)
    rate = lr / cbrt(beta + new_grad_sq_sum)
    new_moment = grad + (1 - momentum * rate^2) * (moment - grad)
    new_param = param + rate * new_moment
    """

    inputs = "param moment grad_sq_sum grad lr"
    outputs = "new_param new_moment new_grad_sq_sum"
    rule = "averaged_descent"
    engine = optimizer.Storm
    scalars = ("lr", "grad_sq_sum")
    flops_per_item = 7
    momentum: float = arg(10.0, "The larger it is, the sooner the moment forgets.")
    beta: float = arg(0.1, "Damps the first steps.")

    def settings(self) -> dict[str, float]:
        return {**super().settings(), "correction": 1}

    def layout(self) -> Layout:
        return super().layout()._replace(outputs=[0, 1])


@register()
class SparseStorm(Storm):
    """Storm on the rows that `indices` names, in order; `grad` holds a row for each index."""

    inputs = "param moment grad_sq_sum grad indices lr"


@register()
class Ftrl(Optimizer):
    """One step of FTRL-Proximal. `n_z` holds a pair (n, z) for each item of `param`; the input `lr` is alpha.

    new_n = n + grad^2
    new_z = z + grad - (sqrt(new_n) - sqrt(n)) / alpha * param
    new_param = -sign(new_z) * max(abs(new_z) - lambda1, 0) / ((beta + sqrt(new_n)) / alpha + lambda2)
    """

    inputs = "param n_z grad lr?"
    outputs = "new_param new_n_z"
    rule = "ftrl"
    flops_per_item = 14
    alpha: float | None = arg(None, "The learning rate, 0.005 if neither this nor the input is given.")
    beta: float = arg(1.0, "Damps the first steps.")
    lambda1: float = arg(0.001, "The L1 penalty.")
    lambda2: float = arg(0.001, "The L2 penalty.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.alpha is None or "lr" not in self.places, "alpha is given both as an argument and as an input")

    def settings(self) -> dict[str, float]:
        rate = 0.005 if self.alpha is None else self.alpha
        return {"rate": rate, "beta": self.beta, "lambda1": self.lambda1, "lambda2": self.lambda2}


@register()
class SparseFtrl(Ftrl):
    """Ftrl on the rows that `indices` names, in order; `grad` holds a row for each index."""

    inputs = "param n_z indices grad lr?"


@register()
class GFtrl(Ftrl):
    """Ftrl with a group lasso. The items that differ only in their first index are a group, of `rows` items.

    shrink = max(1 - lambda1 * sqrt(rows) / (the norm of the group's new_z), 0)
    new_param = -shrink * new_z / ((beta + sqrt(new_n)) / alpha + lambda2)
    """

    def infer(self, *inputs: Spec) -> list[Spec]:
        inputs[0].expect(min_rank=1)
        return super().infer(*inputs)

    def cpu(self, *inputs: Spec) -> Kernel:
        return optimizer.GroupFtrl(self.settings()["rate"], self.beta, self.lambda1, self.lambda2)
