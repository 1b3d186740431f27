"""Optimizer: what the optimizers share, above all the learning rate."""

from __future__ import annotations

import copy
import inspect
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core, scope
from caffe_lite.python.modeling.keywords import operator_keywords, refuse_unread
from caffe_lite.python.modeling.parameter_info import ParameterInfo
from caffe_lite.python.modeling.settings import computed, is_computed, on_device, setting
from caffe_lite.python.net import Net
from caffe_lite.python.nets.claims import owned_blob
from caffe_lite.python.optimizer.iteration import claim, iteration_state
from caffe_lite.python.references import BlobName, BlobNames, BlobReference, scoped_names

_instances: Counter[str] = Counter()  # by class; an optimizer's number is in the names of its blobs


def reset_optimizer_instance_count() -> None:
    _instances.clear()


class AuxOptimizerParams(NamedTuple):
    """An optimizer's state: the blobs that belong to one parameter, and those that all of them share."""

    local: list[BlobReference]
    shared: list[BlobReference]


def on_cpu() -> AbstractContextManager[None]:
    return scope.DeviceScope(core.DeviceOption(caffe2_pb2.CPU))


def one(init_net: Net) -> BlobReference:
    return setting(init_net, on_device("ONE"), 1)


def known_shape(init_net: Net, info: ParameterInfo) -> list[int] | None:
    """As it was declared, or as the operator that first fills the parameter gives it."""
    if info.shape is not None:
        return [int(size) for size in np.ravel(info.shape)]
    return init_net.filled_shape(info.blob)


def require_dense(optimizer: Optimizer, info: ParameterInfo) -> None:
    if isinstance(info.grad, GradientSlice):
        raise AssertionError(f"{type(optimizer).__name__} needs a dense gradient, but that of {info.name!r} is sparse")


class Optimizer:
    """Calling it adds one parameter's update to a net. A subclass gives `_run`."""

    rate_attribute = "alpha"  # the one that holds the base learning rate
    counts_updates = True  # false for one that only changes gradients
    has_rate = True  # false for one whose steps are no multiple of a rate that it is given
    # Not set by `__init__`, since a subclass may set its own before calling that.
    policy = "fixed"
    init_kwargs: Mapping[str, Any] = {}  # the policy's arguments
    lars: float | None = None
    sparse_dedup_aggregator: str | None = None
    _weight_decay = 0.0  # what is added to the gradient, for rules that have no decay of their own
    _owner = ""  # of the state of the net that it is adding to

    def __init__(self) -> None:
        self._aux_params = AuxOptimizerParams([], [])
        self._instance_num = _instances[type(self).__name__]
        _instances[type(self).__name__] += 1
        self._lr_multiplier: BlobName | None = None
        self._local_lr_multiplier: BlobName | None = None

    def __call__(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> None:
        """`param` is a ParameterInfo with its gradient, or else a blob, and `grad` its gradient."""
        if not isinstance(param, ParameterInfo):
            param = ParameterInfo(None, BlobReference(param, net), grad=grad)
        if param.grad is None:
            raise AssertionError(f"parameter {param.name!r} has no gradient")
        if self.counts_updates:
            self._owner = claim(net, [param.blob])
        self._run(net, param_init_net, self._decayed(net, param_init_net, param))

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        raise NotImplementedError

    def _take_others(self, keywords: Mapping[str, Any]) -> None:
        """Takes the keywords that a constructor doesn't name: `weight_decay`, and those for the learning rate."""
        self.init_kwargs = {name: value for name, value in keywords.items() if name != "weight_decay"}
        self._weight_decay = keywords.get("weight_decay") or 0.0
        known = {"weight_decay", "iter_val", "learning_rate_blob", *operator_keywords("LearningRate")} - {"base_lr"}
        unknown = [name for name in keywords if re.sub(r"^sub_policy_\d+_", "", name) not in known]
        if unknown:
            named = inspect.signature(type(self)).parameters.keys() - {"kwargs"}
            refuse_unread(type(self).__name__, unknown, {*named, *known}.difference(unknown))

    @property
    def attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_instance_num", "_owner")}

    def get_auxiliary_parameters(self) -> AuxOptimizerParams:
        return self._aux_params

    # Names

    def get_cpu_blob_name(self, base_str: str, node_name: str = "") -> str:
        return f"{type(self).__name__}_{self._instance_num}_{base_str}{node_name}_cpu"

    def get_gpu_blob_name(self, base_str: str, gpu_id: int, node_name: str = "") -> str:
        return f"{type(self).__name__}_{self._instance_num}_{base_str}{node_name}_gpu{gpu_id}"

    def make_unique_blob_name(self, base_str: str) -> str:
        """A name for this optimizer on the current device."""
        device = scope.CurrentDeviceScope() or caffe2_pb2.DeviceOption()
        if core.IsGPUDeviceType(device.device_type):
            return self.get_gpu_blob_name(base_str, device.device_id, device.node_name)
        return self.get_cpu_blob_name(base_str, device.node_name)

    # The learning rate

    def scale_learning_rate(self, scale: float) -> None:
        """Affects the updates that are added afterwards."""
        setattr(self, self.rate_attribute, getattr(self, self.rate_attribute) * scale)

    def add_lr_multiplier(self, lr_multiplier: BlobName | None) -> None:
        """Names a one-item blob on the CPU by which every parameter's rate is multiplied."""
        if lr_multiplier is not None and not self.has_rate:
            raise ValueError(f"{type(self).__name__} has no rate that could be multiplied or injected")
        self._lr_multiplier = lr_multiplier

    def build_lr(
        self,
        net: Net,
        param_init_net: Net,
        base_learning_rate: float,
        learning_rate_blob: BlobName | None = None,
        policy: str = "fixed",
        iter_val: int = 0,
        **kwargs: Any,
    ) -> tuple[BlobReference, BlobReference]:
        """The blobs of the rate, which is negated, and of the iteration. A net computes them once."""
        named = self.make_unique_blob_name
        iteration = iteration_state(net, param_init_net, iter_val)[0]
        (rate,) = scoped_names(learning_rate_blob or named("lr"), net)
        if is_computed(net, rate) or not net.BlobIsDefined(rate):
            arguments = {"base_lr": -float(base_learning_rate), "policy": policy, **kwargs}
            computed(net, rate, "LearningRate", [iteration], **arguments)
        if self._lr_multiplier is not None:
            multiplier = computed(net, named("lr_multiplier"), "CopyFromCPUInput", [self._lr_multiplier])
            rate = computed(net, named("scaled_lr"), "Mul", [rate, multiplier], broadcast=1)
        if self._local_lr_multiplier is not None:
            rate = net.Mul([rate, self._local_lr_multiplier], named("local_scaled_lr"), broadcast=1)
        return rate, iteration

    def _rate(self, net: Net, init_net: Net, info: ParameterInfo, sign: int = 1) -> tuple[BlobReference, BlobReference]:
        """`build_lr` with this optimizer's settings. With `lars`, a dense gradient's rate follows the layer's norms."""
        self._local_lr_multiplier = None
        if self.lars is not None and not isinstance(info.grad, GradientSlice):
            if self.lars < 0:
                raise AssertionError(f"the offset of LARS must not be negative, but it is {self.lars}")
            limits = self.create_lars_inputs(init_net, 0, 1, float(np.finfo(np.float32).max))
            name = self.make_unique_blob_name(f"{info.name}_lars")
            self._local_lr_multiplier = net.Lars([info.blob, info.grad, *limits], name, offset=self.lars, lr_min=0.0)
        base = sign * getattr(self, self.rate_attribute)
        return self.build_lr(net, init_net, base, policy=self.policy, **self.init_kwargs)

    def create_lars_inputs(
        self, param_init_net: Net, weight_decay: float, trust: float, lr_max: float
    ) -> list[BlobReference]:
        values = {"weight_decay": weight_decay, "trust": trust, "lr_max": lr_max}
        return [setting(param_init_net, name, value) for name, value in values.items()]

    # Gradients and state

    @staticmethod
    def dedup(net: Net, sparse_dedup_aggregator: str | None, grad: GradientSlice) -> GradientSlice:
        """With "sum" or "mean", a gradient that names each row once."""
        return net.DeduplicateGradientSlices(grad, sparse_dedup_aggregator) if sparse_dedup_aggregator else grad

    def _decayed(self, net: Net, init_net: Net, info: ParameterInfo) -> ParameterInfo:
        """The parameter, with the weight decay in its gradient. A table decays in the rows that its gradient names."""
        if not self._weight_decay or info.decays is False:
            return info
        if info.decays is None and len(known_shape(init_net, info) or ()) == 1:
            return info
        info = copy.copy(info)
        info.decays, decay = False, setting(net, self.make_unique_blob_name("wd"), self._weight_decay)
        if isinstance(info.grad, GradientSlice):
            indices, values = map(BlobReference, info.grad)
            rows = net.Gather([info.blob, indices], info.blob + "_rows")
            values = net.WeightedSum([values, one(init_net), rows, decay], info.blob + "_decayed_grad")
            info.grad = GradientSlice(indices, values)
        else:
            net.WeightedSum([BlobReference(info.grad), one(init_net), info.blob, decay], BlobReference(info.grad))
        return info

    def _gradient(self, net: Net, info: ParameterInfo) -> list[BlobReference]:
        """A dense gradient, or a sparse one's indices and values."""
        if isinstance(info.grad, GradientSlice):
            return [BlobReference(blob) for blob in self.dedup(net, self.sparse_dedup_aggregator, info.grad)]
        return [BlobReference(info.grad)]

    def _state(
        self, init_net: Net, param: BlobReference, suffix: str, like: BlobNames | None = None, **fill: Any
    ) -> BlobReference:
        """Zeros like the parameter. `like` and `fill` are other inputs and arguments for their ConstantFill."""
        state: BlobReference = init_net.ConstantFill(
            [param] if like is None else like, owned_blob(param + suffix, self._owner), **{"value": 0.0, **fill}
        )
        self._aux_params.local.append(state)
        return state

    def _row_state(self, init_net: Net, info: ParameterInfo, suffix: str, **fill: Any) -> BlobReference:
        """A zero for each of the parameter's rows."""
        if shape := known_shape(init_net, info):
            return self._state(init_net, info.blob, suffix, [], shape=shape[:1], **fill)
        rows = init_net.Shape(info.blob, info.blob + "_numrows", axes=[0])
        return self._state(init_net, info.blob, suffix, rows, input_as_shape=1, **fill)

    def _shared_iteration(self, net: Net, init_net: Net) -> BlobReference:
        """For a rule that reads the count."""
        plain, *_ = map(self._share, iteration_state(net, init_net))
        return plain

    def _share(self, blob: BlobReference) -> BlobReference:
        if blob not in self._aux_params.shared:
            self._aux_params.shared.append(blob)
        return blob
