"""Gradient descent, and weight decay."""

from __future__ import annotations

from functools import partial
from typing import Any

from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.modeling.parameter_info import ParameterInfo
from caffe_lite.python.modeling.settings import on_device, setting
from caffe_lite.python.net import Net
from caffe_lite.python.nets.claims import owned_blob
from caffe_lite.python.optimizer.base import Optimizer, one, require_dense
from caffe_lite.python.references import BlobReference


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
        if self.base_learning_rate > 0:
            self._descend(net, param_init_net, param_info)

    def _descend(self, net: Net, init_net: Net, info: ParameterInfo) -> None:
        param = info.blob
        rate, _ = self._rate(net, init_net, info, -1 if self.momentum > 0 else 1)
        kept = self._share(one(init_net))
        *indices, grad = self._gradient(net, info)
        if self.momentum > 0:
            moment = self._state(init_net, param, "_momentum")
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


class FP16SgdOptimizer(SgdOptimizer):
    """Descent with momentum and `weight_decay` on every parameter.

    One from `PseudoFP16Initializer` is updated as float16, with a float16 momentum. Its float32 copy stays as it is.
    """

    def __init__(
        self,
        base_learning_rate: float = 0.1,
        momentum: float = 0.0,
        policy: str = "fixed",
        nesterov: bool = True,
        weight_decay: float = 0.0001,
        sparse_dedup_aggregator: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(base_learning_rate, policy, momentum, nesterov, sparse_dedup_aggregator, **kwargs)
        self.weight_decay = weight_decay

    def _descend(self, net: Net, init_net: Net, info: ParameterInfo) -> None:
        require_dense(self, info)
        param, copy, (rate, _) = info.blob, _float_copy(info), self._rate(net, init_net, info, -1)
        if copy is None:
            update, moment = net.FP32MomentumSGDUpdate, self._state(init_net, param, "_momentum_fp32")
        else:
            update, moment = net.FP16MomentumSGDUpdate, owned_blob(param + "_momentum", self._owner)
            init_net.FloatToHalf(init_net.ConstantFill(copy, param + "_momentum_fp32"), moment)
            self._aux_params.local.append(moment)
        settings = {"momentum": float(self.momentum), "nesterov": self.nesterov}
        settings["weight_decay"] = float(self.weight_decay)
        update([info.grad, moment, rate, param], [info.grad, moment, param], **settings)


class YellowFinOptimizer(Optimizer):
    """Tunes each parameter's rate and momentum, which start as `alpha` and `mu`. It is for dense gradients."""

    has_rate = False

    def __init__(
        self,
        alpha: float = 0.1,
        mu: float = 0.0,
        beta: float = 0.999,
        curv_win_width: int = 20,
        zero_debias: bool = True,
        epsilon: float = 1e-6,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self._take_others(kwargs)
        if policy != "fixed" or self.init_kwargs:
            raise ValueError("YellowFin tunes its own rate, and follows no policy")
        self.alpha, self.mu, self.beta, self.epsilon = alpha, mu, beta, epsilon
        self.curv_win_width, self.zero_debias = curv_win_width, zero_debias

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        require_dense(self, param_info)
        if not self.alpha > 0:
            raise AssertionError(f"the learning rate must be positive, but it is {self.alpha}")
        like_param = partial(self._state, param_init_net, param_info.blob)

        def numbers(suffix: str, count: int, value: float = 0) -> BlobReference:
            return like_param(suffix, [], shape=[count], value=float(value))

        updated = [param_info.blob, like_param("_moment"), numbers("_lr_avg", 1, self.alpha)]
        updated += [numbers("_mu_avg", 1, self.mu), numbers("_curv_win", self.curv_win_width)]
        updated += [like_param("_g_avg"), like_param("_g2_avg"), numbers("_scalars_memory", 5)]
        settings = {name: getattr(self, name) for name in ("beta", "epsilon", "curv_win_width", "zero_debias")}
        net.YellowFin([*updated, param_info.grad, self._shared_iteration(net, param_init_net)], updated, **settings)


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
