"""What spans several runs of a net, with any optimizer: gradient accumulation, Lookahead and model averaging.

Their state is made by the model's init net, so that a checkpoint holds it; their settings are made by its net.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from caffe_lite.ops.engines.owned_state import suffix_for
from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_argument
from caffe_lite.python import core, workspace
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.modeling.settings import forget, on_device, setting
from caffe_lite.python.nets import dataflow
from caffe_lite.python.optimizer.base import on_cpu
from caffe_lite.python.optimizer.builders import parameter_devices
from caffe_lite.python.references import BlobReference

_INT64 = caffe2_pb2.TensorProto.INT64


def _require_count(name: str, value: int, least: int) -> None:
    if not (isinstance(value, Integral) and value >= least):
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def _fill_count(net: core.Net, blob: BlobReference, value: int) -> Any:
    with on_cpu():
        return net.ConstantFill([], blob, shape=[1], value=int(value), dtype=_INT64)


class _Counter:
    """An int64 blob that starts at zero. Its name is new to the model, and stands before those of related blobs.

    `owner` ends it, and sets it apart from those of other models.
    """

    def __init__(self, model: ModelHelper, name: str, owner: str) -> None:
        self.model, self.blob = model, model.param_init_net.NextScopedBlob(name) + owner
        _fill_count(model.param_init_net, self.blob, 0)

    def advance(self) -> None:
        with on_cpu():
            self.model.net.Iter(self.blob, self.blob)

    def restart(self) -> None:
        """So that a program which resumes with another period gets a whole one."""
        _fill_count(self.model.net, self.blob, 0)

    @contextmanager
    def every(self, period: int, name: str) -> Iterator[None]:
        """What the block adds to the net runs only while the count is a multiple of `period`."""
        net, name = self.model.net, f"{self.blob}_{name}"
        with on_cpu():
            phase = net.Mod(self.blob, BlobReference(f"{name}_phase"), divisor=int(period))
            due = net.EQ([phase, _fill_count(net, BlobReference(f"{name}_zero"), 0)], BlobReference(f"{name}_due"))
            net.If(due, [])
        yield
        forget(net)
        operators = net.Proto().op
        at = next(index for index, operator in enumerate(operators) if operator.type == "If" and due in operator.input)
        branch, body = operators[at], caffe2_pb2.NetDef(name=name, op=operators[at + 1 :])
        del operators[at + 1 :]
        branch.input.extend(dataflow.free_ends(body)[0])
        branch.output.extend(dict.fromkeys(blob for operator in body.op for blob in operator.output))
        branch.arg.append(make_argument("then_net", body))


@contextmanager
def accumulate_gradients(model: ModelHelper, batches: int) -> Iterator[None]:
    """The updates that the block adds run once in `batches` runs of the net, on the mean of those runs' gradients."""
    _require_count("batches", batches, 1)
    infos, devices = model.GetOptimizationParamInfo(), parameter_devices(model)
    owner = suffix_for([model.name, *infos])
    net, init_net, counter = model.net, model.param_init_net, _Counter(model, "accumulation", owner)
    sums: dict[BlobReference, Any] = {}
    for info in infos:
        stem = init_net.NextBlob(f"{info.name}_grad_sum")
        total = stem + owner
        with core.DeviceScope(devices[info.name]):
            if isinstance(info.grad, GradientSlice):  # the batches' rows, flat and one after another
                sums[info.blob] = rows = GradientSlice(stem + "_indices" + owner, total)
                _empty(init_net, rows)
                indices = net.Cast(info.grad.indices, total + "_new_indices", to=_INT64)
                net.Append([rows.indices, net.FlattenToVec(indices, indices)], rows.indices)
                net.Append([total, net.FlattenToVec(info.grad.values, total + "_new")], total)
            else:
                sums[info.blob] = init_net.ConstantFill(info.blob, total, value=0.0)
                net.Sum([total, info.grad], total)
    counter.advance()

    means, own = dict(sums), model.param_to_grad
    with counter.every(batches, "update"):
        counter.restart()
        for param, total in sums.items():
            with core.DeviceScope(devices[str(param)]):
                values = total
                if isinstance(total, GradientSlice):
                    shaped = net.Gather([param, total.indices], total.values + "_rows")
                    values = net.ResizeLike([total.values, shaped], shaped)
                    means[param] = GradientSlice(total.indices, values)
                net.Scale(values, values, scale=1 / batches)
        model.param_to_grad = means
        try:
            yield
        finally:
            model.param_to_grad = own
        for param, total in sums.items():
            with core.DeviceScope(devices[str(param)]):
                if isinstance(total, GradientSlice):
                    _empty(net, total)
                else:
                    net.ConstantFill(total, total, value=0.0)


def _empty(net: core.Net, rows: GradientSlice) -> None:
    net.ConstantFill([], rows.indices, shape=[0], dtype=_INT64)
    net.ConstantFill([], rows.values, shape=[0])


@contextmanager
def lookahead(model: ModelHelper, steps: int = 5, alpha: float = 0.5) -> Iterator[None]:
    """Lookahead (Zhang, Lucas, Hinton and Ba, 2019) around the updates that the block adds.

    After each `steps` of them, the parameters keep the share `alpha` of the way that they went.
    """
    _require_count("steps", steps, 1)
    if not 0 < alpha <= 1:
        raise ValueError(f"alpha must be above 0 and at most 1, not {alpha}")
    params, devices = [info.blob for info in model.GetOptimizationParamInfo()], parameter_devices(model)
    owner = suffix_for([model.name, *params])
    net, init_net, counter = model.net, model.param_init_net, _Counter(model, "lookahead", owner)
    slow = {param: init_net.NextBlob(f"{param}_slow") + owner for param in params}
    with counter.every(steps, "start"):  # copied here, so that weights fed after the init net count too
        for param in params:
            with core.DeviceScope(devices[str(param)]):
                init_net.Copy(param, slow[param])
                net.Copy(param, slow[param])
    yield
    counter.advance()
    with counter.every(steps, "end"), core.NameScope(str(counter.blob), reset=True):
        counter.restart()
        for param in params:
            with core.DeviceScope(devices[str(param)]):
                gone, left = setting(net, on_device("gone"), alpha), setting(net, on_device("left"), 1 - alpha)
                net.WeightedSum([param, gone, slow[param], left], param)


class Averages:
    """`blobs` maps each parameter to the blob of its average."""

    def __init__(self, blobs: dict[BlobReference, BlobReference], devices: dict[str, caffe2_pb2.DeviceOption]) -> None:
        self.blobs, self._devices = blobs, devices

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Within it, the current workspace's parameters hold their averages, to evaluate or export."""
        own = {param: workspace.FetchBlob(param) for param in self.blobs}
        try:
            for param, average in self.blobs.items():
                workspace.FeedBlob(param, workspace.FetchBlob(average), self._devices[str(param)])
            yield
        finally:
            for param, value in own.items():
                workspace.FeedBlob(param, value, self._devices[str(param)])


def add_model_averaging(model: ModelHelper, decay: float = 0.999, start: int = 0) -> Averages:
    """Averages the parameters, computed ones too, over the updates after the first `start`. Call it after `build_*`.

    The nth such update has the weight max(1 / n, 1 - decay), so a decay of 1 gives their plain mean.
    """
    _require_count("start", start, 0)
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must be from 0 to 1, not {decay}")
    params = [info.blob for info in model.GetOptimizationParamInfo()] + model.GetComputedParams("")
    net, init_net, counter = model.net, model.param_init_net, _Counter(model, "averaging", suffix_for(params))
    devices, blobs = parameter_devices(model), {param: init_net.NextBlob(f"{param}_average") for param in params}
    counter.advance()
    with core.NameScope(str(counter.blob), reset=True):
        with on_cpu():
            count = net.Sub([counter.blob, _fill_count(net, counter.blob + "_start", start)], "count")
            count = net.Clip(net.Cast(count, "n", to=caffe2_pb2.TensorProto.FLOAT), "n", min=1.0)
            new = net.Clip(net.Reciprocal(count, "new"), "new", min=1.0 - decay)
            shares = [net.Sub([setting(net, "one", 1), new], "old"), new]
        for param, average in blobs.items():
            device = devices[str(param)]
            with core.DeviceScope(device):
                old, new = (share + f"_{device.device_type}_{device.device_id}" for share in shares)
                if not net.BlobIsDefined(old):
                    net.CopyFromCPUInput(shares[0], old)
                    net.CopyFromCPUInput(shares[1], new)
                net.WeightedSum([init_net.Copy(param, average), old, param, new], average)
    return Averages(blobs, devices)
