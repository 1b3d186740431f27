"""Checks gradients against central differences."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from caffe_lite.graph.inference import infer_specs
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_operators
from caffe_lite.python import core
from caffe_lite.python.device_checker import fed_workspace, placed
from caffe_lite.python.references import text_of
from caffe_lite.python.workspaces import handles
from caffe_lite.runtime.workspace import Workspace

Devices = Mapping[str, caffe2_pb2.DeviceOption]


def getGradientForOp(op: caffe2_pb2.OperatorDef) -> tuple[list[caffe2_pb2.OperatorDef], list[Any]]:
    """The gradient operators and the inputs' gradients, where each output's is its name with `_grad`."""
    return core.GradientRegistry.GetGradientForOp(op, [f"{name}_grad" for name in op.output])


def check_inferred(operators: Sequence[caffe2_pb2.OperatorDef], workspace: Workspace) -> None:
    """Runs the operators, and asserts that their outputs' shapes and dtypes are those that were inferred before."""
    inferred = infer_specs([caffe2_pb2.NetDef(op=operators)], workspace.specs())
    promised = {name: (spec.shape, spec.dtype) for name, spec in inferred.items()}
    for operator in operators:
        workspace.run_operator(operator)
    found = workspace.specs()
    for name in (name for operator in operators for name in operator.output if name in found):
        if promised.get(name) != (found[name].shape, found[name].dtype):
            raise AssertionError(f"the output {found[name]} was inferred as {promised.get(name, 'unknown')}")


def fetch_dense(workspace: Workspace, gradient: Any, like: Array) -> Array:
    """A dense or a sparse gradient, as an array of the shape of `like`."""
    if not isinstance(gradient, core.GradientSlice):
        return np.asarray(workspace.fetch(text_of(gradient)))
    indices, values = (workspace.fetch(text_of(name)) for name in gradient)
    total = np.zeros(like.shape, values.dtype)
    if total.size:
        np.add.at(total, indices.ravel(), values.reshape(indices.size, *like.shape[1:]))
    return total


def _differences(loss: Callable[[Array], float], x: Array, step: float) -> Array:
    slopes = np.zeros_like(x)
    for item in range(x.size):
        above, below = x.copy(), x.copy()
        above.flat[item] += step
        below.flat[item] -= step
        slopes.flat[item] = (loss(above) - loss(below)) / (2 * step)
    return slopes


class GradientChecker:
    """Checks one operator, in a workspace of its own. The loss is half the sum of the chosen outputs' squares."""

    def __init__(
        self,
        stepsize: float,
        threshold: float,
        device_option: caffe2_pb2.DeviceOption | None = None,
        workspace_name: str = "gradient_check",
        input_device_options: Devices | None = None,
    ) -> None:
        self._stepsize, self._threshold = stepsize, threshold
        self._device_option = device_option or caffe2_pb2.DeviceOption()
        self._input_device_options = input_device_options

    def _forward(
        self,
        op: caffe2_pb2.OperatorDef,
        feeds: Mapping[str, Any],
        outputs_with_grads: Sequence[int],
        devices: Devices | None,
    ) -> tuple[float, Workspace]:
        workspace = fed_workspace(feeds, self._device_option, devices or self._input_device_options)
        workspace.run_operator(placed(op, self._device_option))
        outputs = [workspace.fetch(op.output[index]) for index in outputs_with_grads]
        return sum(float(np.square(output, dtype=float).sum()) for output in outputs) / 2, workspace

    def _backward(
        self,
        workspace: Workspace,
        op: caffe2_pb2.OperatorDef,
        grad_ops: Sequence[caffe2_pb2.OperatorDef],
        outputs_with_grads: Sequence[int],
        checks_shapes: bool = False,
    ) -> None:
        read = {name for operator in grad_ops for name in operator.input}
        for index, name in enumerate(op.output):
            if index in outputs_with_grads or f"{name}_grad" in read:
                output = workspace.fetch(name)
                seed = output if index in outputs_with_grads else np.zeros_like(output)
                workspace.feed(f"{name}_grad", seed, self._device_option)
        operators = [placed(operator, self._device_option) for operator in grad_ops]
        if checks_shapes:
            check_inferred(operators, workspace)
            return
        for operator in operators:
            workspace.run_operator(operator)

    def GetLossAndGrad(
        self,
        op: caffe2_pb2.OperatorDef,
        grad_ops: Sequence[caffe2_pb2.OperatorDef],
        inputs: Sequence[Array],
        input_names: Sequence[str],
        input_to_check: int,
        grad_name: Any,
        outputs_with_grads: Sequence[int],
    ) -> tuple[float, Array]:
        loss, workspace = self._forward(op, dict(zip(input_names, inputs)), outputs_with_grads, None)
        self._backward(workspace, op, grad_ops, outputs_with_grads)
        return loss, fetch_dense(workspace, grad_name, inputs[input_to_check])

    def CheckSimple(
        self,
        op: caffe2_pb2.OperatorDef,
        inputs: Sequence[Array],
        input_to_check: int,
        outputs_with_grads: Sequence[int],
        grad_ops: Sequence[caffe2_pb2.OperatorDef] | None = None,
        input_device_options: Devices | None = None,
        ensure_outputs_are_inferred: bool = False,
    ) -> tuple[bool, Array, Array]:
        """Whether one input's gradient matches its estimate, and both. `grad_ops` must write `<input>_grad`."""
        name, x = op.input[input_to_check], np.asarray(inputs[input_to_check])
        feeds = dict(zip(op.input, inputs))
        gradient: Any = f"{name}_grad"
        if grad_ops is None:
            op = deepcopy(op)
            op.output[:] = [f"{output}_written" if output in op.input else output for output in op.output]
            ys = {op.output[at]: f"{op.output[at]}_grad" for at in outputs_with_grads}
            grad_ops, gradients = core.GradientRegistry.GetBackwardPass([op], ys)
            if (gradient := gradients.get(core.BlobReference(name))) is None:
                raise ValueError(f"{op.type} gives its input {name!r} no gradient")
        workspace = self._forward(op, feeds, outputs_with_grads, input_device_options)[1]
        self._backward(workspace, op, grad_ops, outputs_with_grads, ensure_outputs_are_inferred)
        found = fetch_dense(workspace, gradient, x)
        if found.shape != x.shape:
            raise ValueError(f"{name!r} has shape {list(x.shape)}, but its gradient has {list(found.shape)}")

        def loss(moved: Array) -> float:
            return self._forward(op, {**feeds, name: moved}, outputs_with_grads, input_device_options)[0]

        estimate = _differences(loss, x, self._stepsize)
        return bool(np.allclose(found, estimate, self._threshold, self._threshold)), found, estimate


def _run_apart(net: core.Net, feeds: Mapping[str, Any]) -> Workspace:
    """Runs the net on these values, and on the current workspace's other blobs, whose tensors it leaves unchanged."""
    workspace, current = fed_workspace(feeds), handles.Workspace.current.runtime
    operators = list(nested_operators(net.Proto().op))
    written = {name for op in operators for name in op.output}
    for name in {*net.Proto().external_input, *(name for op in operators for name in op.input)} - feeds.keys():
        if (blob := current.find_blob(name)) is None or blob.empty:
            continue
        if name in written and blob.is_tensor():
            workspace.create_blob(name).reset(blob.get().clone())
        else:
            workspace.share_blob(name, blob)
    workspace.run_net_once(net.Proto())
    return workspace


def _run_net(
    net: core.Net, outputs_with_grad: Sequence[Any], feeds: Mapping[str, Any]
) -> tuple[Workspace, Callable[[Any], Array]]:
    """Runs a copy of the net with its backward pass. Gives the workspace, and what fetches a blob's gradient."""
    copy = net.Clone(f"{net.Name()}_checked")
    gradients = copy.AddGradientOperators(list(outputs_with_grad))
    workspace = _run_apart(copy, feeds)

    def gradient_of(blob: Any) -> Array:
        if blob not in gradients:
            raise AssertionError(f"{text_of(blob)!r} has no gradient in net {net.Name()!r}")
        return fetch_dense(workspace, gradients[blob], workspace.fetch(text_of(blob)))

    return workspace, gradient_of


class NetGradientChecker:
    """Checks whole nets, and raises AssertionError. The loss is the sum of the chosen outputs.

    Blobs that are not given come from the current workspace.
    """

    @staticmethod
    def Check(
        net: core.Net,
        outputs_with_grad: Sequence[Any],
        input_values: Mapping[Any, Array],
        input_to_check: Any,
        step_size: float = 0.0001,
        threshold: float = 0.05,
        print_net: bool = True,
    ) -> None:
        feeds, name = {text_of(blob): value for blob, value in input_values.items()}, text_of(input_to_check)
        found = _run_net(net, outputs_with_grad, feeds)[1](name)

        def loss(moved: Array) -> float:
            workspace = _run_apart(net, {**feeds, name: moved})
            return sum(float(workspace.fetch(text_of(output)).sum(dtype=float)) for output in outputs_with_grad)

        message = f"the gradient of {name!r} differs from its estimate"
        if print_net:
            message += f" in\n{net.Proto()}"
        x = feeds[name] if name in feeds else handles.Workspace.current.fetch_blob(name)
        estimate = _differences(loss, np.asarray(x), step_size)
        np.testing.assert_allclose(found, estimate, threshold, threshold, err_msg=message)

    @staticmethod
    def CompareNets(
        nets: Sequence[core.Net],
        outputs: Sequence[Sequence[Any]],
        outputs_with_grad_ids: Sequence[int],
        inputs_with_grads: Sequence[Any],
        input_values: Mapping[Any, Array] | None = None,
        threshold: float = 1e-7,
        print_net_images: bool = False,
    ) -> None:
        """Holds each net's `outputs`, and the gradients of `inputs_with_grads`, to the first net's."""
        feeds = {text_of(blob): value for blob, value in (input_values or {}).items()}
        labels = [*(f"output {at}" for at in range(len(outputs[0]))), *(f"d{blob}" for blob in inputs_with_grads)]
        results = []
        for net, blobs in zip(nets, outputs, strict=True):
            workspace, gradient_of = _run_net(net, [blobs[at] for at in outputs_with_grad_ids], feeds)
            results.append([*(workspace.fetch(text_of(blob)) for blob in blobs), *map(gradient_of, inputs_with_grads)])
            for label, got, want in zip(labels, results[-1], results[0], strict=True):
                np.testing.assert_allclose(got, want, threshold, threshold, err_msg=f"{label} of net {net.Name()!r}")
