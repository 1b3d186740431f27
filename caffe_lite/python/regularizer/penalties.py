"""Terms of the loss. `reg_lambda`, `l1` and `l2` multiply them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobReference
from caffe_lite.python.regularizer.base import Regularizer, positive


class _Penalty(Regularizer):
    suffix: ClassVar[str]  # of the result's name

    def __init__(self, reg_lambda: float) -> None:
        super().__init__()
        self.reg_lambda = positive("reg_lambda", reg_lambda, or_zero=True)

    def _measure(self, net: Net, param: BlobReference) -> Any:
        raise NotImplementedError

    def _run_on_loss(self, net: Net, param_init_net: Net, param: BlobReference, grad: Any = None) -> Any:
        name = net.NextScopedBlob(f"{param}_{self.suffix}_regularization")
        return net.Scale(self._measure(net, param), name, scale=float(self.reg_lambda))


class L1Norm(_Penalty):
    """The sum of the magnitudes."""

    suffix = "l1"

    def _measure(self, net: Net, param: BlobReference) -> Any:
        return net.LpNorm(param, p=1)


class L2Norm(_Penalty):
    """The sum of the squares."""

    suffix = "l2"

    def _measure(self, net: Net, param: BlobReference) -> Any:
        return net.LpNorm(param, p=2)


class L1NormTrimmed(_Penalty):
    """L1Norm without the `k` largest magnitudes of each row."""

    suffix = "l1_trimmed"

    def __init__(self, reg_lambda: float, k: int) -> None:
        super().__init__(reg_lambda)
        if not isinstance(k, int | np.integer) or k < 1:
            raise AssertionError(f"k must be a positive integer, not {k!r}")
        self.k = k

    def _measure(self, net: Net, param: BlobReference) -> Any:
        magnitudes = net.Abs(param)
        return net.Sub([net.SumElements(magnitudes), net.SumElements(net.TopK(magnitudes, 2, k=self.k)[0])])


class ElasticNet(Regularizer):
    """L1Norm plus L2Norm."""

    suffix = "elastic_net"

    def __init__(self, l1: float, l2: float) -> None:
        super().__init__()
        self.l1, self.l2 = l1, l2

    def _lasso(self) -> _Penalty:
        return L1Norm(self.l1)

    def _run_on_loss(self, net: Net, param_init_net: Net, param: BlobReference, grad: Any = None) -> Any:
        terms = [part._run_on_loss(net, param_init_net, param) for part in (self._lasso(), L2Norm(self.l2))]
        return net.Add(terms, net.NextScopedBlob(f"{param}_{self.suffix}_regularization"))


class ElasticNetL1NormTrimmed(ElasticNet):
    """L1NormTrimmed plus L2Norm."""

    suffix = "elastic_net_l1_trimmed"

    def __init__(self, l1: float, l2: float, k: int) -> None:
        super().__init__(l1, l2)
        self.k = k

    def _lasso(self) -> _Penalty:
        return L1NormTrimmed(self.l1, self.k)


def _feature_norms(net: Net, weights: BlobReference) -> Any:
    """The L2 norm of each column, which is one input of an FC."""
    return net.ReduceL2(weights, axes=[0], keepdims=0)


class LpNorm(_Penalty):
    """The p-norm of the columns' L2 norms. A `p_value` below 1 switches whole inputs off."""

    suffix = "dense_feature"

    def __init__(self, reg_lambda: float, p_value: float = 0.5) -> None:
        super().__init__(reg_lambda)
        self.p_value = positive("p_value", p_value)

    def _measure(self, net: Net, param: BlobReference) -> Any:
        norms = net.Clip(_feature_norms(net, param), min=1e-30)  # the power's slope is infinite at zero
        return net.Pow(net.ReduceFrontSum(net.Pow(norms, exponent=float(self.p_value))), exponent=1 / self.p_value)


class L0ApproxNorm(_Penalty):
    """The number of columns in use, beyond `budget`. One whose L2 norm is below `alpha` counts in proportion."""

    suffix = "dense_feature"

    def __init__(self, reg_lambda: float, alpha: float = 0.01, budget: float = 0) -> None:
        super().__init__(reg_lambda)
        self.alpha, self.budget = positive("alpha", alpha), positive("budget", budget, or_zero=True)

    def _measure(self, net: Net, param: BlobReference) -> Any:
        capped = net.Clip(_feature_norms(net, param), max=float(self.alpha))
        count = net.Scale(net.ReduceFrontSum(capped), scale=1 / self.alpha)
        return net.Relu(net.Sub([count, net.Const([self.budget], dtype=np.float32)])) if self.budget else count


class GroupL1Norm(_Penalty):
    """The group lasso on runs of `groups` columns: the sum of their L2 norms, each times the root of its run's length.

    `stabilizing_val` is added to each group's sum of squares.
    """

    suffix = "group_l1"

    def __init__(self, reg_lambda: float, groups: Sequence[int], stabilizing_val: float = 0) -> None:
        super().__init__(reg_lambda)
        self.groups, self.stabilizing_val = list(groups), stabilizing_val

    def _measure(self, net: Net, param: BlobReference) -> Any:
        columns = net.ReduceSum(net.Sqr(param), axes=[0], keepdims=0)
        squares = net.LengthsSum([columns, net.Const(self.groups, dtype=np.int32)])
        floor = net.Const(max(self.stabilizing_val, 1e-30), dtype=np.float32)  # the root's slope is infinite at zero
        return net.LpNorm(net.Mul([net.Sqrt(net.Add([squares, floor])), net.Const(np.sqrt(self.groups))]), p=1)
