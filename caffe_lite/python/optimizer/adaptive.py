"""Optimizers that scale each step by the history of the gradients.

`alpha` is the base learning rate, and keywords other than `weight_decay` go to the LearningRate operator with `policy`.
Nothing is updated at a rate of zero or less.
"""

from __future__ import annotations

from typing import Any

from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.python.modeling.parameter_info import ParameterInfo
from caffe_lite.python.net import Net
from caffe_lite.python.optimizer.base import Optimizer, known_shape, one
from caffe_lite.python.references import BlobReference


def _refuse(**options: object) -> None:
    """For Caffe2's options that are not covered."""
    for name, value in options.items():
        if value:
            raise NotImplementedError(f"{name} is not supported; see docs/compatibility.md")


class _Adaptive(Optimizer):
    output_effective_lr = output_effective_lr_and_update = False

    def __init__(
        self, alpha: float, epsilon: float, policy: str, aggregator: str | None, engine: str, others: dict[str, Any]
    ) -> None:
        super().__init__()
        self._take_others(others)
        self.alpha, self.epsilon, self.policy = alpha, epsilon, policy
        self.sparse_dedup_aggregator, self.engine = aggregator, engine

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        if self.alpha > 0:
            self._update(net, param_init_net, param_info)

    def _update(self, net: Net, init_net: Net, info: ParameterInfo) -> None:
        raise NotImplementedError

    def _apply(
        self,
        net: Net,
        rule: str,
        info: ParameterInfo,
        state: list[BlobReference],
        scalars: list[BlobReference],
        **arguments: Any,
    ) -> None:
        """Adds the operator `rule`, or `Sparse<rule>`, which updates the parameter and its state in place."""
        gradient, outputs = self._gradient(net, info), [info.blob, *state]
        inputs = [*outputs, *gradient, *scalars]
        if isinstance(info.grad, GradientSlice):
            rule = rule if "Sparse" in rule else f"Sparse{rule}"
        elif self.output_effective_lr_and_update:
            outputs += [info.blob + "_effective_lr", info.blob + "_update"]
        elif self.output_effective_lr:
            outputs.append(info.blob + "_effective_lr")
        getattr(net, rule)(inputs, outputs, engine=self.engine or None, **arguments)


class AdagradOptimizer(_Adaptive):
    """`rowWise` keeps one sum for each row of a table. `weight_decay` spares dense parameters of one dimension."""

    def __init__(
        self,
        alpha: float = 0.01,
        epsilon: float = 1e-4,
        decay: float = 1,
        weight_decay: float = 0.0,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        rowWise: bool = False,
        engine: str = "",
        lars: float | None = None,
        output_effective_lr: bool = False,
        output_effective_lr_and_update: bool = False,
        pruning_options: object = None,
        swa_options: object = None,
        ema_options: object = None,
        weight_scale: float | None = None,
        counter_halflife: int = -1,
        **kwargs: Any,
    ) -> None:
        _refuse(pruning_options=pruning_options, swa_options=swa_options, ema_options=ema_options)
        _refuse(weight_scale=weight_scale, counter_halflife=counter_halflife > 0)
        super().__init__(alpha, epsilon, policy, sparse_dedup_aggregator, engine, kwargs)
        self.decay, self.weight_decay, self.rowWise, self.lars = decay, weight_decay, rowWise, lars
        self.output_effective_lr = output_effective_lr
        self.output_effective_lr_and_update = output_effective_lr_and_update

    def _update(self, net: Net, init_net: Net, info: ParameterInfo) -> None:
        rate, _ = self._rate(net, init_net, info)
        sparse = isinstance(info.grad, GradientSlice)
        spared = not self.weight_decay or (not sparse and len(known_shape(init_net, info) or ()) == 1)
        arguments = {"epsilon": self.epsilon, "weight_decay": None if spared else self.weight_decay}
        if self.rowWise and sparse:
            if self.decay != 1:
                raise AssertionError("row-wise Adagrad has no decay")
            sums = self._row_state(init_net, info, "_avg_squared_sum")
            self._apply(net, "RowWiseSparseAdagrad", info, [sums], [rate], **arguments)
        else:
            sums = self._state(init_net, info.blob, "_squared_sum")
            decay = None if sparse and self.decay == 1 else float(self.decay)
            self._apply(net, "Adagrad", info, [sums], [rate], decay=decay, **arguments)


class WngradOptimizer(_Adaptive):
    def __init__(
        self,
        alpha: float = 1.0,
        epsilon: float = 1e-9,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        engine: str = "",
        moment_init: float = 100.0,
        lars: float | None = None,
        output_effective_lr: bool = False,
        output_effective_lr_and_update: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, epsilon, policy, sparse_dedup_aggregator, engine, kwargs)
        self.moment_init, self.lars = moment_init, lars
        self.output_effective_lr = output_effective_lr
        self.output_effective_lr_and_update = output_effective_lr_and_update

    def _update(self, net: Net, init_net: Net, info: ParameterInfo) -> None:
        rate, _ = self._rate(net, init_net, info)
        moment = self._state(init_net, info.blob, "_moment", [], shape=[1], value=float(self.moment_init))
        self._apply(net, "Wngrad", info, [moment], [rate], epsilon=self.epsilon)


class AdadeltaOptimizer(_Adaptive):
    def __init__(
        self,
        alpha: float = 0.01,
        epsilon: float = 1e-4,
        decay: float = 0.95,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, epsilon, policy, sparse_dedup_aggregator, engine, kwargs)
        self.decay = decay

    def _update(self, net: Net, init_net: Net, info: ParameterInfo) -> None:
        rate, _ = self._rate(net, init_net, info)
        moments = [self._state(init_net, info.blob, name) for name in ("_squared_moment", "_squared_moment_update")]
        self._apply(net, "Adadelta", info, moments, [rate], epsilon=self.epsilon, decay=self.decay)


class FtrlOptimizer(_Adaptive):
    """FTRL-Proximal, with the L1 and L2 penalties `lambda1` and `lambda2`. Its rate follows no policy."""

    def __init__(
        self,
        alpha: float = 0.01,
        beta: float = 1e-4,
        lambda1: float = 0,
        lambda2: float = 0,
        sparse_dedup_aggregator: str | None = None,
        engine: str = "",
    ) -> None:
        super().__init__(alpha, 0, "fixed", sparse_dedup_aggregator, engine, {})
        self.beta, self.lambda1, self.lambda2 = beta, lambda1, lambda2

    def _update(self, net: Net, init_net: Net, info: ParameterInfo) -> None:
        n_z = self._state(init_net, info.blob, "_ftrl_nz", extra_shape=[2])
        arguments = {name: float(getattr(self, name)) for name in ("alpha", "beta", "lambda1", "lambda2")}
        self._apply(net, "Ftrl", info, [n_z], [], **arguments)


class AdamOptimizer(_Adaptive):
    """`rowWise` keeps one second moment for each row of a table; `enableRAdam` rectifies the first steps."""

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        policy: str = "fixed",
        use_lr_adaption: bool = False,
        lr_alpha: float = 0.01,
        normalized_lr_adaption: bool = True,
        sparse_dedup_aggregator: str | None = None,
        rowWise: bool = False,
        engine: str = "",
        enableRAdam: bool = False,
        use_smart_decay: bool = False,
        **kwargs: Any,
    ) -> None:
        _refuse(use_lr_adaption=use_lr_adaption, use_smart_decay=use_smart_decay)
        super().__init__(alpha, epsilon, policy, sparse_dedup_aggregator, engine, kwargs)
        self.beta1, self.beta2, self.rowWise, self.enableRAdam = beta1, beta2, rowWise, enableRAdam

    def _update(self, net: Net, init_net: Net, info: ParameterInfo) -> None:
        rate, _ = self._rate(net, init_net, info)
        scalars, sparse = [rate, self._shared_iteration(net, init_net)], isinstance(info.grad, GradientSlice)
        first = self._state(init_net, info.blob, "_first_moment")
        arguments = {"beta1": self.beta1, "beta2": self.beta2, "epsilon": self.epsilon}
        if self.rowWise and sparse:
            _refuse(**{"enableRAdam with rowWise": self.enableRAdam})
            second = self._row_state(init_net, info, "_avg_second_moment")
            self._apply(net, "RowWiseSparseAdam", info, [first, second], scalars, **arguments)
        else:
            second = self._state(init_net, info.blob, "_second_moment")
            self._apply(net, "Adam", info, [first, second], scalars, enableRAdam=self.enableRAdam or None, **arguments)


class DecayAdagradOptimizer(_Adaptive):
    """Adagrad with a first moment and decoupled weight decay; a sparse gradient gets no first moment."""

    def __init__(
        self,
        alpha: float = 0.01,
        beta1: float = 0.0,
        beta2: float = 0.999,
        epsilon: float = 0.1,
        weight_decay: float = 0.0,
        ema_options: object = None,
        bias_correction_first: bool = True,
        policy: str = "fixed",
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        _refuse(ema_options=ema_options)
        super().__init__(alpha, epsilon, policy, None, engine, kwargs)
        self.beta1, self.beta2, self.weight_decay = beta1, beta2, weight_decay
        self.bias_correction_first = bias_correction_first

    def _update(self, net: Net, init_net: Net, info: ParameterInfo) -> None:
        rate, _ = self._rate(net, init_net, info)
        if isinstance(info.grad, GradientSlice):
            sums = self._state(init_net, info.blob, "_squared_sum")
            if self.weight_decay:
                indices = BlobReference(info.grad.indices)
                rows = net.Gather([info.blob, indices], info.blob + "_rows")
                net.Scale(rows, rows, scale=float(self.weight_decay))
                net.ScatterWeightedSum([info.blob, one(init_net), indices, rows, rate], info.blob)
            return self._apply(net, "Adagrad", info, [sums], [rate], epsilon=self.epsilon)
        # The first name is spelt so in Caffe2's checkpoints.
        moments = [self._state(init_net, info.blob, name) for name in ("_first_mo1ment", "_second_moment")]
        names = ("beta1", "beta2", "epsilon", "weight_decay", "bias_correction_first")
        arguments = {name: getattr(self, name) for name in names}
        self._apply(net, "DecayAdagrad", info, moments, [rate, self._shared_iteration(net, init_net)], **arguments)


class RmsPropOptimizer(_Adaptive):
    """For dense gradients."""

    def __init__(
        self,
        alpha: float = 0.01,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-5,
        policy: str = "fixed",
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, epsilon, policy, None, engine, kwargs)
        self.decay, self.momentum = decay, momentum

    def _update(self, net: Net, init_net: Net, info: ParameterInfo) -> None:
        if isinstance(info.grad, GradientSlice):
            raise AssertionError(f"RMSProp needs a dense gradient, but that of {info.name!r} is sparse")
        param, (rate, _) = info.blob, self._rate(net, init_net, info, -1)
        squares, moment = (self._state(init_net, param, name) for name in ("_mean_squares", "_momentum"))
        inputs, step = [info.grad, squares, moment, rate], param + "_grad_o"
        arguments = {"decay": self.decay, "momentum": self.momentum, "epsilon": self.epsilon}
        net.RmsProp(inputs, [step, squares, moment], engine=self.engine or None, **arguments)
        net.Sub([param, step], param)
