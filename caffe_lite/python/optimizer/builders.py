"""Applies an optimizer to a whole model.

Each `build_*` updates the parameters that have gradients and returns its optimizer, whose class takes the other
keywords. `max_gradient_norm` scales the learning rate down wherever the norm of all the gradients is above it.
`allow_lr_injection` multiplies the rate by a value that `set_lr_injection` may change between runs.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core, workspace
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.modeling.parameter_info import ParameterInfo
from caffe_lite.python.modeling.settings import computed
from caffe_lite.python.optimizer import adaptive, descent
from caffe_lite.python.optimizer.base import Optimizer, on_cpu
from caffe_lite.python.optimizer.iteration import claim
from caffe_lite.python.parallel.norms import counted, of_all_stages
from caffe_lite.python.references import BlobName, BlobReference

Kind = TypeVar("Kind", bound=Optimizer, covariant=True)

_INJECTION = BlobReference("lr_injection")


def parameter_devices(model: ModelHelper) -> dict[str, caffe2_pb2.DeviceOption]:
    """Each parameter's device: that of the first operator to use it, in the net or else in the init net."""
    names, devices = set(map(str, model.GetAllParams(""))), {}
    for net in (model.InitProto(), model.Proto()):
        for operator in reversed(net.op):
            for name in names.intersection([*operator.input, *operator.output]):
                device = devices[name] = caffe2_pb2.DeviceOption()
                device.CopyFrom(net.device_option)
                device.MergeFrom(operator.device_option)
                device.ClearField("random_seed")
    return {name: devices.get(name, caffe2_pb2.DeviceOption()) for name in names}


def get_param_device(
    param_name: BlobName,
    grad: Any,
    param_to_device: Mapping[str, caffe2_pb2.DeviceOption] | None = None,
    default_device: caffe2_pb2.DeviceOption | None = None,
) -> caffe2_pb2.DeviceOption:
    """The device that `param_to_device` has for the parameter, or else for its gradient, or else the default."""
    names = [param_name, *(grad[::-1] if isinstance(grad, GradientSlice) else [grad])]
    known = param_to_device or {}
    device = next((known[name] for name in map(str, names) if name in known), default_device)
    if device is None:
        raise AssertionError(f"no device is known for parameter {str(param_name)!r}")
    return device


def _norm_ratio(
    model: ModelHelper, infos: Sequence[ParameterInfo], devices: Mapping[str, Any], limit: float
) -> BlobReference:
    """min(1, limit / the norm of all the gradients), on the CPU. ReduceL2 holds where the squares would overflow."""
    net, norms = model.net, []
    with core.NameScope("norm_clipped_grad_update"):
        for index, info in enumerate(counted(net, infos)):
            with core.DeviceScope(devices[info.name]):
                values = info.grad.values if isinstance(info.grad, GradientSlice) else info.grad
                norms.append(net.EnsureCPUOutput(net.ReduceL2(values, f"grad_{index}_norm", keepdims=0)))
        with on_cpu():
            norms = norms or [net.ConstantFill([], "no_grad_norm", shape=[], value=0.0)]
            stacked, _ = net.Concat(norms, ["grad_norms", "grad_norms_split"], axis=0, add_axis=1)
            norm = net.ReduceL2(of_all_stages(net, stacked), "global_norm", keepdims=0)
            clip = net.ConstantFill([], "clip_norm", shape=[], value=float(limit))
            ratio: BlobReference = net.Div([clip, net.Max([norm, clip], "max_norm")], "norm_ratio")
    return ratio


def _clipped(net: core.Net, info: ParameterInfo, ratio: BlobReference) -> Any:
    """The gradient times the ratio, for an optimizer that has no rate to scale."""
    factor = net.CopyFromCPUInput(ratio, info.blob + "_norm_ratio")
    if isinstance(info.grad, GradientSlice):
        values = net.Mul([BlobReference(info.grad.values), factor], info.blob + "_clipped_grad")
        return GradientSlice(info.grad.indices, values)
    return net.Mul([BlobReference(info.grad), factor], info.blob + "_clipped_grad")


def _times(net: core.Net, multiplier: BlobReference, factor: BlobName) -> BlobReference:
    with on_cpu():
        return computed(net, BlobReference(factor) + "_scaled", "Mul", [factor, multiplier])


def _chosen(model: ModelHelper, parameters: Iterable[BlobName] | None) -> list[ParameterInfo]:
    """Copies of the records of these parameters, or of all, which say whether they decay."""
    infos = list(map(copy.copy, model.GetOptimizationParamInfo()))
    if parameters is not None:
        if isinstance(parameters, str | bytes) or not isinstance(parameters, Iterable):
            raise TypeError(f"parameters must be a list of the model's parameters, not {parameters!r}")
        wanted = set(map(BlobReference, parameters))
        if foreign := wanted.difference(model.GetAllParams(""), model.param_to_grad):
            raise ValueError(f"model {model.name!r} has no parameter {min(map(str, foreign))!r}")
        infos = [info for info in infos if info.blob in wanted]
    decays = dict.fromkeys(model.biases, False) | dict.fromkeys(model.weights, True)
    for info in infos:
        info.decays = decays.get(info.blob)
    return infos


def _build(
    model: ModelHelper,
    optimizer: Kind,  # type: ignore[misc]
    weights_only: bool = False,
    use_param_info_optim: bool = True,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    parameters: Iterable[BlobName] | None = None,
) -> Kind:
    """A parameter's own optimizer, from `UseOptimizer`, goes before this one."""
    model.Validate()
    infos = [info for info in _chosen(model, parameters) if info.decays or not weights_only]
    if optimizer.counts_updates:
        claim(model.net, (info.blob for info in infos))
    optimizers = [(use_param_info_optim and info.optimizer) or optimizer for info in infos]
    devices = parameter_devices(model)
    for at, chosen in enumerate(optimizers):  # first, so that the norm is as after add_weight_decay
        with core.DeviceScope(devices[infos[at].name]):
            infos[at] = chosen._decayed(model.net, model.param_init_net, infos[at])
    multiplier = ratio = None
    if max_gradient_norm is not None:
        if not max_gradient_norm > 0:
            raise ValueError(f"max_gradient_norm must be positive, not {max_gradient_norm}")
        multiplier = ratio = _norm_ratio(model, infos, devices, max_gradient_norm)
    if allow_lr_injection:
        with on_cpu():
            if not model.param_init_net.BlobIsDefined(_INJECTION):
                model.param_init_net.ConstantFill([], _INJECTION, shape=[1], value=1.0)
            multiplier = model.net.Mul([multiplier, _INJECTION], "lr_multiplier") if multiplier else _INJECTION
    for info, chosen in zip(infos, optimizers):
        own = None if chosen is optimizer else chosen._lr_multiplier
        with core.DeviceScope(devices[info.name]):
            if ratio is not None and not (chosen.has_rate or allow_lr_injection):
                info.grad = _clipped(model.net, info, ratio)
            elif multiplier is not None:
                chosen.add_lr_multiplier(multiplier if own is None else _times(model.net, multiplier, own))
            chosen(model.net, model.param_init_net, info)
        if chosen is not optimizer:  # it may serve other models
            chosen._lr_multiplier = own
    return optimizer


def get_lr_injection() -> Any:
    return workspace.FetchBlob(_INJECTION)


def set_lr_injection(lr_injection_value: float) -> None:
    workspace.FeedBlob(_INJECTION, np.array([lr_injection_value], np.float32), core.DeviceOption(caffe2_pb2.CPU))


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Adds this multiple of each weight, but of no bias, to its gradient. Call it before `build_*`."""
    _build(model, descent.WeightDecayBuilder(weight_decay), weights_only=True, use_param_info_optim=False)


class _Builder(Protocol[Kind]):
    def __call__(self, model: ModelHelper, base_learning_rate: float, *args: Any, **kwargs: Any) -> Kind: ...


def _builder(name: str, kind: type[Kind], *, takes_parameters: bool = False) -> _Builder[Kind]:
    """Some of Caffe2's builders take `parameters`, those to update, after the rate."""

    def build_with_parameters(
        model: ModelHelper,
        base_learning_rate: float,
        parameters: Iterable[BlobName] | None = None,
        max_gradient_norm: float | None = None,
        allow_lr_injection: bool = False,
        **kwargs: Any,
    ) -> Kind:
        optimizer = kind(**{kind.rate_attribute: base_learning_rate}, **kwargs)
        return _build(model, optimizer, False, True, max_gradient_norm, allow_lr_injection, parameters)

    def build(
        model: ModelHelper,
        base_learning_rate: float,
        max_gradient_norm: float | None = None,
        allow_lr_injection: bool = False,
        *,
        parameters: Iterable[BlobName] | None = None,
        **kwargs: Any,
    ) -> Kind:
        return build_with_parameters(
            model, base_learning_rate, parameters, max_gradient_norm, allow_lr_injection, **kwargs
        )

    chosen: _Builder[Kind] = build_with_parameters if takes_parameters else build
    build.__name__ = build.__qualname__ = build_with_parameters.__name__ = build_with_parameters.__qualname__ = name
    chosen.__doc__ = f"Updates the model's parameters by a {kind.__name__}, which takes the other keywords."
    return chosen


build_sgd = _builder("build_sgd", descent.SgdOptimizer)
build_multi_precision_sgd = _builder("build_multi_precision_sgd", descent.MultiPrecisionSgdOptimizer)
build_fp16_sgd = _builder("build_fp16_sgd", descent.FP16SgdOptimizer)
build_storm = _builder("build_storm", adaptive.StormOptimizer, takes_parameters=True)
build_adagrad = _builder("build_adagrad", adaptive.AdagradOptimizer, takes_parameters=True)
build_wngrad = _builder("build_wngrad", adaptive.WngradOptimizer, takes_parameters=True)
build_adadelta = _builder("build_adadelta", adaptive.AdadeltaOptimizer, takes_parameters=True)
build_adam = _builder("build_adam", adaptive.AdamOptimizer)
build_decay_adagrad = _builder("build_decay_adagrad", adaptive.DecayAdagradOptimizer)
build_rms_prop = _builder("build_rms_prop", adaptive.RmsPropOptimizer)


def build_ftrl(model: ModelHelper, engine: str = "SIMD", **kwargs: Any) -> adaptive.FtrlOptimizer:
    return _build(model, adaptive.FtrlOptimizer(engine=engine, **kwargs))


def build_gftrl(model: ModelHelper, engine: str = "", **kwargs: Any) -> adaptive.GFtrlOptimizer:
    return _build(model, adaptive.GFtrlOptimizer(engine=engine, **kwargs))


def build_yellowfin(model: ModelHelper, base_learning_rate: float = 0.1, **kwargs: Any) -> descent.YellowFinOptimizer:
    return _build(model, descent.YellowFinOptimizer(base_learning_rate, **kwargs))
