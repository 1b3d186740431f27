"""Regularizer: a term of the loss, a change to a parameter after its update, or both."""

from __future__ import annotations

from typing import Any

from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobReference


class RegularizationBy:
    ON_LOSS = "on_loss"
    AFTER_OPTIMIZER = "after_optimizer"


class Regularizer:
    """A subclass defines `_run_on_loss`, `_run_after_optimizer` or both."""

    def __init__(self) -> None:
        self.kEpsilon = 1e-9  # how far a parameter stays from an open bound

    def __call__(
        self, net: Net, param_init_net: Net, param: BlobReference, grad: Any = None, by: str | None = None
    ) -> Any:
        """Adds its operators for one of the two stages. Gives the loss's term, or None if it has none there."""
        if not isinstance(param, BlobReference):
            raise AssertionError(f"a parameter must be a BlobReference, not {param!r}")
        if by == RegularizationBy.ON_LOSS:
            return self._run_on_loss(net, param_init_net, param, grad)
        if by == RegularizationBy.AFTER_OPTIMIZER:
            return self._run_after_optimizer(net, param_init_net, param, grad)
        raise AssertionError(f"`by` must be RegularizationBy.ON_LOSS or AFTER_OPTIMIZER, not {by!r}")

    def _run_on_loss(self, net: Net, param_init_net: Net, param: BlobReference, grad: Any = None) -> Any:
        return None

    def _run_after_optimizer(self, net: Net, param_init_net: Net, param: BlobReference, grad: Any) -> Any:
        return None


def positive(name: str, value: float, *, or_zero: bool = False) -> float:
    if not (value > 0 or (or_zero and value == 0)):
        raise AssertionError(f"{name} must be {'zero or ' * or_zero}positive, not {value}")
    return value
