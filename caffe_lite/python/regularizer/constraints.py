"""Regularizers that change a parameter after its update. With a sparse gradient only the rows in use change."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.python import utils
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobReference
from caffe_lite.python.regularizer.base import Regularizer, positive


class _OnRows(Regularizer):
    def _change_rows(self, net: Net, op_type: str, param: BlobReference, grad: Any, **arguments: Any) -> None:
        if not isinstance(grad, GradientSlice):
            raise NotImplementedError(f"{type(self).__name__} needs a sparse gradient, unlike that of {str(param)!r}")
        getattr(net, op_type)([param, grad.indices], param, **arguments)


class MaxNorm(_OnRows):
    """Shortens the rows whose L2 norm is above `norm`. A `dtype` of "fp16" is for a float16 table."""

    def __init__(self, norm: float = 1.0, dtype: str | None = None) -> None:
        super().__init__()
        self.norm, self.dtype = positive("norm", norm), dtype

    def _run_after_optimizer(self, net: Net, param_init_net: Net, param: BlobReference, grad: Any) -> None:
        op_type = "Float16SparseNormalize" if self.dtype == "fp16" else "SparseNormalize"
        self._change_rows(net, op_type, param, grad, norm=float(self.norm), use_max_norm=True)


class ConstantNorm(_OnRows):
    """Gives the rows the L2 norm `norm`."""

    def __init__(self, norm: float = 1.0) -> None:
        super().__init__()
        self.norm = positive("norm", norm)

    def _run_after_optimizer(self, net: Net, param_init_net: Net, param: BlobReference, grad: Any) -> None:
        self._change_rows(net, "SparseNormalize", param, grad, norm=float(self.norm), use_max_norm=False)


class SparseLpNorm(_OnRows):
    """Shrinks the rows by SparseLpRegularizer."""

    def __init__(self, p: float, reg_lambda: float) -> None:
        super().__init__()
        if p not in (1, 2):
            raise AssertionError(f"p must be 1 or 2, not {p}")
        self.p, self.reg_lambda = p, positive("reg_lambda", reg_lambda)

    def _run_after_optimizer(self, net: Net, param_init_net: Net, param: BlobReference, grad: Any) -> None:
        self._change_rows(net, "SparseLpRegularizer", param, grad, p=float(self.p), reg_lambda=float(self.reg_lambda))


class SparseL1Norm(SparseLpNorm):
    def __init__(self, reg_lambda: float) -> None:
        super().__init__(1.0, reg_lambda)


class SparseL2Norm(SparseLpNorm):
    def __init__(self, reg_lambda: float) -> None:
        super().__init__(2.0, reg_lambda)


def _inside(bound: float | None, margin: float) -> float | None:
    """The bound, moved by a margin that float32 does not round away."""
    if bound is None or not margin or np.float32(bound + margin) != np.float32(bound):
        return None if bound is None else float(bound + margin)
    return float(np.nextafter(np.float32(bound), np.float32(margin * np.inf)))


class BoundedGradientProjection(Regularizer):
    """Clips the parameter to the range from `lb` to `ub`. An open end stays `epsilon` away."""

    def __init__(
        self,
        lb: float | None = None,
        ub: float | None = None,
        left_open: bool = False,
        right_open: bool = False,
        epsilon: float | None = None,
    ) -> None:
        super().__init__()
        self.kEpsilon = self.kEpsilon if epsilon is None else positive("epsilon", epsilon)
        self.lb, self.ub, self.left_open, self.right_open = lb, ub, left_open, right_open
        low, high = self._bounds()
        if low is not None and high is not None and low > high:
            raise AssertionError(f"the range from {low} to {high} is empty")

    def _bounds(self) -> tuple[float | None, float | None]:
        return _inside(self.lb, self.kEpsilon * self.left_open), _inside(self.ub, -self.kEpsilon * self.right_open)

    def _run_after_optimizer(self, net: Net, param_init_net: Net, param: BlobReference, grad: Any) -> None:
        low, high = self._bounds()
        net.EnsureClipped([param, *grad] if isinstance(grad, GradientSlice) else param, param, min=low, max=high)


class LogBarrier(BoundedGradientProjection):
    """Keeps a parameter positive, by clipping it and by the term -reg_lambda * discount * sum(log(param)).

    The discount follows a policy of LearningRate, by default 1 / (1 + iteration).
    """

    def __init__(
        self, reg_lambda: float, discount_policy: str = "inv", discount_options: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(lb=0, left_open=True)
        self.reg_lambda, self.discount_policy = positive("reg_lambda", reg_lambda), discount_policy
        self.discount_options = discount_options or {"gamma": 1.0, "power": 1.0}

    def _run_on_loss(self, net: Net, param_init_net: Net, param: BlobReference, grad: Any = None) -> Any:
        schedule = {"base_lr": -float(self.reg_lambda), "policy": self.discount_policy, **self.discount_options}
        weight = net.LearningRate(utils.BuildUniqueMutexIter(param_init_net, net), **schedule)
        logarithms = net.SumElements(net.Log(net.Clip(param, min=self.kEpsilon)))
        return net.Mul([logarithms, net.StopGradient(weight, weight)], net.NextScopedBlob(f"{param}_log_barrier"))
