"""Optimizers that scale each step by the history of the gradients.

`alpha` is the base learning rate, and keywords other than `weight_decay` go to the LearningRate operator with `policy`.
Nothing is updated at a rate of zero or less.
"""

from __future__ import annotations

from typing import Any

from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.modeling.parameter_info import ParameterInfo
from caffe_lite.python.net import Net
from caffe_lite.python.optimizer.base import Optimizer, known_shape, one, require_dense
from caffe_lite.python.references import BlobReference

_INT64_ZEROS = {"value": 0, "dtype": caffe2_pb2.TensorProto.INT64}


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
        *results: BlobReference,
        **arguments: Any,
    ) -> BlobReference:
        """Adds `rule`, or `Sparse<rule>`, which updates the parameter and its state in place. Gives the gradient."""
        gradient, outputs = self._gradient(net, info), [info.blob, *state]
        inputs = [*outputs, *gradient, *scalars]
        if isinstance(info.grad, GradientSlice):
            rule = rule if "Sparse" in rule else f"Sparse{rule}"
        elif self.output_effective_lr_and_update:
            outputs += [info.blob + "_effective_lr", info.blob + "_update"]
        elif self.output_effective_lr:
            outputs.append(info.blob + "_effective_lr")
        getattr(net, rule)(inputs, [*outputs, *results], engine=self.engine or None, **arguments)
        return gradient[-1]


class AdagradOptimizer(_Adaptive):
    """`rowWise` keeps one sum for each row of a table. `weight_decay` spares dense parameters of one dimension.

    With `counter_halflife` a row-wise table's rows decay less the more often they are used; see RowWiseCounter.
    `weight_scale` is an object with WeightScale's three arguments, and `to_aux`, which scales the sums too.
    """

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
        weight_scale: Any = None,
        counter_halflife: int = -1,
        **kwargs: Any,
    ) -> None:
        _refuse(pruning_options=pruning_options, swa_options=swa_options, ema_options=ema_options)
        super().__init__(alpha, epsilon, policy, sparse_dedup_aggregator, engine, kwargs)
        self.decay, self.weight_decay, self.rowWise, self.lars = decay, weight_decay, rowWise, lars
        self.weight_scale, self.counter_halflife = weight_scale, counter_halflife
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
            self._update_rows(net, init_net, info, sums, rate, arguments)
        else:
            sums = self._state(init_net, info.blob, "_squared_sum")
            decay = None if sparse and self.decay == 1 else float(self.decay)
            self._apply(net, "Adagrad", info, [sums], [rate], decay=decay, **arguments)
        if scaling := self.weight_scale:
            period = {"stepsize": scaling.stepsize, "upper_bound_iter": scaling.upper_bound_iter}
            for blob in (info.blob, sums) if scaling.to_aux else (info.blob,):
                net.WeightScale(
                    [blob, self._shared_iteration(net, init_net)], blob, scale=float(scaling.scale), **period
                )

    def _update_rows(
        self, net: Net, init_net: Net, info: ParameterInfo, sums: BlobReference, rate: BlobReference, arguments: Any
    ) -> None:
        if self.counter_halflife <= 0:
            self._apply(net, "RowWiseSparseAdagrad", info, [sums], [rate], **arguments)
            return
        counts = self._row_state(init_net, info, "_update_counter", dtype=caffe2_pb2.TensorProto.DOUBLE)
        counted = [self._row_state(init_net, info, "_prev_update_iter", **_INT64_ZEROS), counts]
        (indices, values), halflife = self._gradient(net, info), {"counter_halflife": self.counter_halflife}
        updated = [info.blob, sums]
        net.RowWiseSparseAdagrad([*updated, indices, values, rate, counts], updated, **arguments, **halflife)
        net.RowWiseCounter([*counted, indices, self._shared_iteration(net, init_net)], counted, **halflife)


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


class StormOptimizer(Optimizer):
    """STORM, whose rate and momentum follow the sum of the squared gradients. That starts as `grad_sq_init`."""

    rate_attribute = "lr"

    def __init__(
        self,
        lr: float = 0.1,
        momentum: float = 10.0,
        beta: float = 0.1,
        grad_sq_init: float = 0.01,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        lars: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self._take_others(kwargs)
        self.lr, self.momentum, self.beta, self.grad_sq_init = lr, momentum, beta, grad_sq_init
        self.policy, self.sparse_dedup_aggregator, self.lars = policy, sparse_dedup_aggregator, lars

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        if self.lr <= 0:
            return
        param, (rate, _) = param_info.blob, self._rate(net, param_init_net, param_info)
        squares = self._state(param_init_net, param, "_grad_sq_sum", [], shape=[1], value=float(self.grad_sq_init))
        updated = [param, self._state(param_init_net, param, "_moment"), squares]
        *indices, grad = self._gradient(net, param_info)
        update = net.SparseStorm if indices else net.Storm
        update([*updated, grad, *indices, rate], updated, momentum=float(self.momentum), beta=float(self.beta))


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

    rule = "Ftrl"
    has_rate = False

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
        n_z = self._state(init_net, info.blob, f"_{self.rule.lower()}_nz", extra_shape=[2])
        arguments = {name: float(getattr(self, name)) for name in ("alpha", "beta", "lambda1", "lambda2")}
        self._apply(net, self.rule, info, [n_z], [], **arguments)


class GFtrlOptimizer(FtrlOptimizer):
    """FTRL whose L1 penalty is on whole columns, for dense gradients."""

    rule = "GFtrl"

    def _update(self, net: Net, init_net: Net, info: ParameterInfo) -> None:
        require_dense(self, info)
        super()._update(net, init_net, info)


class AdamOptimizer(_Adaptive):
    """`rowWise` keeps one second moment for each row of a table; `enableRAdam` rectifies the first steps.

    `use_smart_decay` makes up for the steps that a table's rows miss. With `use_lr_adaption`, each parameter's update
    adjusts the rate for the next parameter of the same run, by LearningRateAdaption.
    """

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
        if use_smart_decay and (rowWise or enableRAdam or use_lr_adaption):
            raise NotImplementedError("use_smart_decay goes with none of rowWise, enableRAdam and use_lr_adaption")
        super().__init__(alpha, epsilon, policy, sparse_dedup_aggregator, engine, kwargs)
        self.beta1, self.beta2, self.rowWise, self.enableRAdam = beta1, beta2, rowWise, enableRAdam
        self.use_smart_decay, self.use_lr_adaption = use_smart_decay, use_lr_adaption
        self.lr_alpha, self.normalized_lr_adaption = lr_alpha, normalized_lr_adaption

    def _update(self, net: Net, init_net: Net, info: ParameterInfo) -> None:
        rate, _ = self._rate(net, init_net, info)
        scalars, sparse = [rate, self._shared_iteration(net, init_net)], isinstance(info.grad, GradientSlice)
        state = [self._state(init_net, info.blob, "_first_moment")]
        arguments = {"beta1": self.beta1, "beta2": self.beta2, "epsilon": self.epsilon}
        if self.rowWise and sparse:
            _refuse(**{"enableRAdam with rowWise": self.enableRAdam})
            rule = "RowWiseSparseAdam"
            state.append(self._row_state(init_net, info, "_avg_second_moment"))
        else:
            rule = "Adam"
            state.append(self._state(init_net, info.blob, "_second_moment"))
        if self.use_smart_decay and sparse:
            rule = "SmartDecaySparseAdam"
            state.append(self._row_state(init_net, info, "_last_seen", **_INT64_ZEROS))
        step = [info.blob + "_effective_grad"] if self.use_lr_adaption else []
        grad = self._apply(net, rule, info, state, scalars, *step, enableRAdam=self.enableRAdam or None, **arguments)
        if step:
            adaption = {"lr_alpha": float(self.lr_alpha), "normalized_lr_adaption": self.normalized_lr_adaption}
            net.LearningRateAdaption([rate, grad, *step], rate, **adaption)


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
            self._apply(net, "Adagrad", info, [sums], [rate], epsilon=self.epsilon)
            return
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
        require_dense(self, info)
        param, (rate, _) = info.blob, self._rate(net, init_net, info, -1)
        squares, moment = (self._state(init_net, param, name) for name in ("_mean_squares", "_momentum"))
        inputs, step = [info.grad, squares, moment, rate], param + "_grad_o"
        arguments = {"decay": self.decay, "momentum": self.momentum, "epsilon": self.epsilon}
        net.RmsProp(inputs, [step, squares, moment], engine=self.engine or None, **arguments)
        net.Sub([param, step], param)
