"""Gradient descent, and weight decay."""

from __future__ import annotations

from typing import Any

from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.modeling.parameter_info import ParameterInfo
from caffe_lite.python.net import Net
from caffe_lite.python.optimizer.base import Optimizer, one
from caffe_lite.python.references import BlobReference
from caffe_lite.python.settings import on_device, setting


class SgdOptimizer(Optimizer):
    """With `momentum` it is Nesterov's by default. `lars` is the offset of layer-wise adaptive rate scaling."""

    rate_attribute = "base_learning_rate"

    def __init__(
        self,
        base_learning_rate: float = 0.01,
        policy: str = "fixed",
        momentum: float = 0.0,
        nesterov: bool = True,
        sparse_dedup_aggregator: str | None = None,
        lars: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self._take_others(kwargs)
        if momentum < 0:
            raise ValueError(f"momentum must not be negative, but it is {momentum}")
        self.base_learning_rate, self.policy = base_learning_rate, policy
        self.momentum, self.nesterov = momentum, nesterov
        self.sparse_dedup_aggregator, self.lars = sparse_dedup_aggregator, lars

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        if self.base_learning_rate < 0:
            raise AssertionError(f"the learning rate must not be negative, but it is {self.base_learning_rate}")
        if self.base_learning_rate == 0:
            return
        param = param_info.blob
        rate, _ = self._rate(net, param_init_net, param_info, -1 if self.momentum > 0 else 1)
        kept = self._share(one(param_init_net))
        *indices, grad = self._gradient(net, param_info)
        if self.momentum > 0:
            moment = self._state(param_init_net, param, "_momentum")
            update = net.SparseMomentumSGDUpdate if indices else net.MomentumSGDUpdate
            settings = {"momentum": self.momentum, "nesterov": self.nesterov}
            update([grad, moment, rate, param, *indices], [grad, moment, param], **settings)
        else:
            (net.ScatterWeightedSum if indices else net.WeightedSum)([param, kept, *indices, grad, rate], param)


class MultiPrecisionSgdOptimizer(SgdOptimizer):
    """Updates the float32 copy of a parameter from `PseudoFP16Initializer`, and rounds that to the parameter."""

    def __init__(
        self,
        base_learning_rate: float = 0.1,
        momentum: float = 0.0,
        policy: str = "fixed",
        nesterov: bool = True,
        sparse_dedup_aggregator: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(base_learning_rate, policy, momentum, nesterov, sparse_dedup_aggregator, **kwargs)

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        copy = _float_copy(param_info)
        if copy is None:
            return super()._run(net, param_init_net, param_info)
        if isinstance(param_info.grad, GradientSlice):
            raise AssertionError(f"the float16 parameter {param_info.name!r} needs a dense gradient")
        grad = net.HalfToFloat(param_info.grad, param_info.grad + "_fp32")
        precise = ParameterInfo(None, copy, shape=param_info.shape, grad=grad)
        precise.decays = param_info.decays
        super()._run(net, param_init_net, self._decayed(net, param_init_net, precise))
        net.FloatToHalf(copy, param_info.blob)

    def _decayed(self, net: Net, init_net: Net, info: ParameterInfo) -> ParameterInfo:
        """A float16 parameter decays later, in its copy."""
        return super()._decayed(net, init_net, info) if _float_copy(info) is None else info


def _float_copy(info: ParameterInfo) -> BlobReference | None:
    return (info.blob_copy or {}).get(caffe2_pb2.TensorProto.FLOAT)


class WeightDecayBuilder(Optimizer):
    """Adds a multiple of a parameter to its dense gradient."""

    counts_updates = False

    def __init__(self, weight_decay: float) -> None:
        super().__init__()
        self.weight_decay = weight_decay

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        param, grad = param_info.blob, param_info.grad
        if isinstance(grad, GradientSlice):
            raise ValueError(f"{param_info.name!r} has a sparse gradient; an optimizer's weight_decay takes those")
        net.WeightedSum([grad, one(param_init_net), param, setting(net, on_device("wd"), self.weight_decay)], grad)
