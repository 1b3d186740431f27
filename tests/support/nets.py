"""Builds small nets for the Predictor's tests, and compares their optimized and unoptimized runs."""

import numpy as np
from harness import assert_alike

from caffe_lite.graph.compiler import CompiledNet
from caffe_lite.graph.describing import kind_of
from caffe_lite.graph.lowering.cpu.nodes import LayerNode, TransposeNode
from caffe_lite.graph.memory import plan_memory
from caffe_lite.ops.execution.binding import OperatorBinder
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime import stage
from caffe_lite.runtime.predictor import Predictor


def label(node):
    if isinstance(node, LayerNode):
        return "+".join(type(layer).__name__ for layer in node.layers)
    return "Transpose" if isinstance(node, TransposeNode) else kind_of(node).partition("+")[0]


def buffer_of(compiled, value):
    return plan_memory(compiled.graph).buffers[value]


class Python:
    """From now on, lists the graphs that are compiled and the steps that are bound."""

    def __init__(self, monkeypatch):
        self.calls = []
        for owner, name in [(CompiledNet, "compile"), (OperatorBinder, "bind"), (stage._KernelBinder, "bind")]:
            monkeypatch.setattr(owner, name, self._noting(getattr(owner, name)))

    def _noting(self, method):
        def noted(owner, *arguments):
            self.calls.append(str(getattr(owner, "place", "compile")))
            return method(owner, *arguments)

        return noted


class Model:
    """`model.Relu(x)` adds an operator and gives its first output's name; `to` names the outputs."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.init, self.net = caffe2_pb2.NetDef(), caffe2_pb2.NetDef(name="model")
        self.feeds = {}

    def __getattr__(self, kind):
        def add(*inputs, to=None, **arguments):
            outputs = [to] if isinstance(to, str) else to or [f"t{len(self.net.op)}"]
            self.net.op.append(make_operator(kind, inputs, outputs, arguments))
            return outputs[0]

        return add

    def input(self, *shape, name="data"):
        self.feeds[name] = self.rng.uniform(-1, 1, shape).astype(np.float32)
        self.net.external_input.append(name)
        return name

    def weight(self, *shape, low=-1.0, high=1.0):
        return self.given(self.rng.uniform(low, high, shape))

    def given(self, values):
        name, values, shape = f"w{len(self.init.op)}", values.astype(np.float32), values.shape
        self.init.op.append(make_operator("GivenTensorFill", [], [name], {"shape": shape, "values": values}))
        self.net.external_input.append(name)
        return name

    def conv(self, x, inputs, outputs, kernel=1, group=1, bias=True, order="NCHW", **arguments):
        limit = np.sqrt(3 * group / inputs) / kernel
        shape = (inputs // group, kernel, kernel) if order == "NCHW" else (kernel, kernel, inputs // group)
        weights = [self.weight(outputs, *shape, low=-limit, high=limit), *[self.weight(outputs)] * bias]
        arguments.setdefault("pad", kernel // 2)
        return self.Conv(x, *weights, kernel=kernel, group=group, order=order, **arguments)

    def norm(self, x, channels, **arguments):
        statistics = [self.weight(channels) for _ in range(3)] + [self.weight(channels, low=0.5, high=2)]
        return self.SpatialBN(x, *statistics, is_test=1, **arguments)

    def predictor(self, *outputs, **options):
        self.net.external_output[:] = outputs
        return Predictor(self.init, self.net, **options)

    def check(self, *outputs, tolerance=2e-5):
        """Holds the optimized results against the unoptimized ones, and gives the last stage that ran."""
        predictor, expected = self.predictor(*outputs), self.predictor(*outputs, optimize=False).run(self.feeds)
        before = {name: array.copy() for name, array in self.feeds.items()}
        for _ in range(2):
            for got, want in zip(predictor.run(self.feeds), expected, strict=True):
                assert_alike(got, want, tolerance)
        for name, array in before.items():
            np.testing.assert_array_equal(self.feeds[name], array)
        return predictor.stages()[-1]

    def steps(self, *outputs):
        """As `check`, but gives the kinds of step."""
        return [label(node) for node in self.check(*outputs).graph.nodes]
