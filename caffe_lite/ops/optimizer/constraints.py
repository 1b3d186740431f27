"""Operators that keep parameters or gradients within bounds. The input `ignored` is a gradient, and is never read."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops import optimizer
from caffe_lite.ops import Kernel, Spec, arg, register, require
from caffe_lite.ops.optimizer.base import Optimizer
from caffe_lite.ops.schema.dtypes import FLOAT16

_LARGEST = float(np.finfo(np.float32).max)
_NEVER = 2**63 - 1


@register()
class EnsureClipped(Optimizer):
    """Clips `param` to [min, max]; given `indices`, only the rows that they name."""

    inputs = "param indices? ignored?"
    outputs = "new_param"
    rule = "clip"
    flops_per_item = 1
    low: float = arg(-_LARGEST, "The least value.", "min")
    high: float = arg(_LARGEST, "The greatest value.", "max")


@register()
class ClipTensorByScaling(Optimizer):
    """Multiplies `X` by `limit / value` where the one-item `value`, usually a norm, is above the limit.

    The limit is `threshold`, times the one-item `factor` if that is given.
    """

    inputs = "X value factor?"
    outputs = "new_X"
    rule = "scale"
    engine = optimizer.ClipByScaling
    scalars = ("value", "factor")
    flops_per_item = 1
    high: float = arg(0.0, "The limit; it must be positive.", "threshold")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.high > 0, "threshold must be given, and positive")


@register()
class WeightScale(Optimizer):
    """Multiplies `param` by `scale` when `iter` + 1 is a multiple of `stepsize`, and is below `upper_bound_iter`."""

    inputs = "param iter"
    outputs = "new_param"
    rule = "scale"
    flops_per_item = 1
    stepsize: int = arg(_NEVER, "The iterations from one scaling to the next.")
    upper_bound_iter: int = arg(_NEVER, "Where scaling stops.")
    scale: float = arg(1.0, "The factor.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.stepsize > 0, "stepsize must be positive")

    def cpu(self, *inputs: Spec) -> Kernel:
        end = max(0, self.upper_bound_iter)
        return optimizer.PeriodicScale(self.rule, {"correction": self.scale}, self.layout(), self.stepsize, end)


@register()
class SparseNormalize(Optimizer):
    """Scales each row of `param` that `indices` names to the L2 norm `norm`."""

    inputs = "param indices ignored?"
    outputs = "new_param"
    rule = "normalize"
    flops_per_item = 3
    norm: float = arg(1.0, "The norm.")
    use_max_norm: bool = arg(True, "Whether rows with a smaller norm stay as they are.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.norm >= 0, "norm must not be negative")

    def settings(self) -> dict[str, float]:
        return {"low": self.norm if self.use_max_norm else 0, "high": self.norm}


@register()
class Float16SparseNormalize(SparseNormalize):
    """SparseNormalize for a float16 `param`."""

    rule = "normalize_half"
    dtype = FLOAT16


@register()
class SparseLpRegularizer(Optimizer):
    """Shrinks the rows of `param` that `indices` names, once for each time that they are named.

    With p = 2 they are multiplied by `1 - reg_lambda`; with p = 1 each item moves `reg_lambda` towards zero, not past.
    """

    inputs = "param indices ignored?"
    outputs = "new_param"
    flops_per_item = 1
    p: float = arg(2.0, "1 or 2.")
    reg_lambda: float = arg(1e-5, "The strength, between 0 and 1.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.p in (1, 2), "p must be 1 or 2")
        require(0 < self.reg_lambda < 1, "reg_lambda must be between 0 and 1")

    def cpu(self, *inputs: Spec) -> Kernel:
        settings = {"lambda1": self.reg_lambda, "correction": 1 - self.reg_lambda}
        return optimizer.Update("shrink" if self.p == 1 else "scale", settings, self.layout())
