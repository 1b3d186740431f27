"""One operator and one small net through each of Caffe2's interfaces."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from caffe2.python import core, workspace

from suites import OURS, Cases, Work, training_nets

rng = np.random.default_rng(0)


def floats(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def created(net: Any) -> Callable[[], object]:
    workspace.CreateNet(net, overwrite=True)
    return partial(workspace.RunNet, net.Name())


def planned(net: Any) -> Callable[[], object]:
    return partial(workspace.RunPlan, core.execution_step("step", net, num_iter=10))


def predicted(init: Any, net: Any, inputs: dict[str, np.ndarray], output: str) -> Callable[[], object]:
    proto = net.Clone("predicted").Proto()
    weights = [name for operator in init.Proto().op for name in operator.output]
    proto.external_input[:], proto.external_output[:] = [*inputs, *weights], [output]
    predictor = workspace.Predictor(init.Proto().SerializeToString(), proto.SerializeToString())
    return partial(predictor.run, list(inputs.values()))


def operator_call(engine: str, interface: str, kind: str, arrays: list[np.ndarray], arguments: dict[str, Any]) -> Work:
    workspace.ResetWorkspace()
    inputs = {f"in{index}": array for index, array in enumerate(arrays)}
    for name, array in inputs.items():
        workspace.FeedBlob(name, array)
    net = core.Net("timed")
    getattr(net, kind)(list(inputs), "out", **arguments)
    if interface == "functional":
        functions = importlib.import_module("caffe_lite.functional" if engine == OURS else "caffe2.python.functional")
        return Work(partial(getattr(getattr(functions, "Functional", functions), kind), *arrays, **arguments))
    if interface == "Predictor":
        return Work(predicted(core.Net("init"), net, inputs, "out"))
    if interface == "RunOperatorOnce":
        return Work(partial(workspace.RunOperatorOnce, net.Proto().op[0]))
    return Work(created(net))


def lenet_call(interface: str, batch: int) -> Work:
    workspace.ResetWorkspace()
    model = training_nets.forward("lenet")
    inputs = {"data": floats(batch, 1, 28, 28), "label": np.zeros(batch, np.int32)}
    if interface == "Predictor":
        return Work(predicted(model.param_init_net, model.net, inputs, "softmax"))
    workspace.RunNetOnce(model.param_init_net)
    for name, array in inputs.items():
        workspace.FeedBlob(name, array)
    if interface == "RunNetOnce":
        return Work(partial(workspace.RunNetOnce, model.net))
    return Work({"RunNet": created, "RunPlan": planned}[interface](model.net))


def transfer(interface: str, array: np.ndarray) -> Work:
    workspace.FeedBlob("x", array)
    arguments = ("x", array) if interface == "FeedBlob" else ("x",)
    return Work(partial(getattr(workspace, interface), *arguments))


def ever_new_operators() -> Work:
    """No two are alike, so nothing of the last one helps."""
    workspace.FeedBlob("x", floats(4, 16))
    scales = iter(range(10**9))
    return Work(lambda: workspace.RunOperatorOnce(core.CreateOperator("Scale", "x", "y", scale=float(next(scales)))))


def cases(engine: str, threads: int) -> Cases:
    for size, rows in (("small", 2), ("large", 2000)):
        x = floats(rows, 100)
        calls = {
            "Relu": ([x], {}),
            "Add": ([x, floats(100)], {"broadcast": 1}),
            "FC": ([x, floats(60, 100), floats(60)], {}),
            "Transpose": ([x], {"axes": [1, 0]}),
        }
        for interface in ("RunNet", "RunOperatorOnce", "Predictor", "functional"):
            for kind, call in calls.items():
                yield f"{interface} of {kind}, {size}", partial(operator_call, engine, interface, kind, *call)
        strings = np.array([b"word %d" % at for at in range(rows)], object)
        for interface in ("FeedBlob", "FetchBlob"):
            yield f"{interface}, {size}", partial(transfer, interface, x)
            yield f"{interface} of strings, {size}", partial(transfer, interface, strings)
    yield "CreateOperator and RunOperatorOnce, each time another", ever_new_operators
    for batch in (1, 32):
        for interface in ("RunNet", "RunNetOnce", "RunPlan", "Predictor"):
            yield f"{interface} of LeNet, batch {batch}", partial(lenet_call, interface, batch)
