"""Gradient descent, and weight decay."""

from __future__ import annotations

from typing import Any

from caffe_lite.ops.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.modeling.parameter_info import ParameterInfo
from caffe_lite.python.net import Net
from caffe_lite.python.optimizer.base import Optimizer, device_constant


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
        self.base_learning_rate, self.policy, self.init_kwargs = base_learning_rate, policy, kwargs
        self.momentum, self.nesterov = momentum, nesterov
        self.sparse_dedup_aggregator, self.lars = sparse_dedup_aggregator, lars

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        if self.base_learning_rate < 0:
            raise AssertionError(f"the learning rate must not be negative, but it is {self.base_learning_rate}")
        if self.base_learning_rate == 0:
            return
        param = param_info.blob
        rate, _ = self._rate(net, param_init_net, param_info, -1 if self.momentum > 0 else 1)
        one = self._share(device_constant(param_init_net, "ONE", 1))
        *indices, grad = self._gradient(net, param_info)
        if self.momentum > 0:
            moment = self._state(param_init_net, param, "_momentum")
            update = net.SparseMomentumSGDUpdate if indices else net.MomentumSGDUpdate
            settings = {"momentum": self.momentum, "nesterov": self.nesterov}
            update([grad, moment, rate, param, *indices], [grad, moment, param], **settings)
        else:
            (net.ScatterWeightedSum if indices else net.WeightedSum)([param, one, *indices, grad, rate], param)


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
        copy = (param_info.blob_copy or {}).get(caffe2_pb2.TensorProto.FLOAT)
        if copy is None:
            return super()._run(net, param_init_net, param_info)
        if isinstance(param_info.grad, GradientSlice):
            raise AssertionError(f"the float16 parameter {param_info.name!r} needs a dense gradient")
        grad = net.HalfToFloat(param_info.grad, param_info.grad + "_fp32")
        super()._run(net, param_init_net, ParameterInfo(None, copy, grad=grad))
        net.FloatToHalf(copy, param_info.blob)


class WeightDecayBuilder(Optimizer):
    """Adds a multiple of a parameter to its dense gradient."""

    def __init__(self, weight_decay: float) -> None:
        super().__init__()
        self.weight_decay = weight_decay

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        one, decay = device_constant(param_init_net, "ONE", 1), device_constant(param_init_net, "wd", self.weight_decay)
        param, grad = param_info.blob, param_info.grad
        if isinstance(grad, GradientSlice):
            raise ValueError(f"{param_info.name!r} has a sparse gradient; build_adagrad's weight_decay takes those")
        net.WeightedSum([grad, one, param, decay], grad)
