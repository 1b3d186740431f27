"""Cases for the operators on Int8 blobs, which are checked against the float operator, rounded once."""

import numpy as np
from harness import Case, names, run
from identical import assert_identical

from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.int8_tensor import Int8Tensor
from caffe_lite.ops.stored.fills import add_int8_fill
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.predictor import Predictor
from caffe_lite.runtime.workspace import Workspace

Y = {"Y_scale": 2**-4, "Y_zero_point": 90}


def coded(*shape, scale=2**-5, zero=120, seed=0):
    return Int8Tensor(np.random.default_rng([seed, *shape]).integers(0, 256, shape).astype(np.uint8), scale, zero)


def bias(size, scale):
    return Int8Tensor(np.random.default_rng(size).integers(-3000, 3000, size).astype(np.int32), scale, 0)


def real(x):
    return ((x.data.astype(np.int64) - x.zero_point) * x.scale).astype(np.float32) if isinstance(x, Int8Tensor) else x


def assert_rounded(got, want, scale, zero):
    """Each item is the nearest step, or either one at a tie."""
    assert (got.data.dtype, got.data.shape, got.scale, got.zero_point) == (np.uint8, want.shape, scale, zero)
    assert np.abs(got.data - np.clip(want / scale + zero, 0, 255)).max() <= 0.501


def net_of(*operators, inputs=(), outputs=()):
    return caffe2_pb2.NetDef(name="test", op=operators, external_input=inputs, external_output=outputs)


def after(operators, **fed):
    workspace = Workspace()
    for name, value in fed.items():
        workspace.feed(name, value)
    workspace.run_net_once(net_of(*operators))
    return workspace


class OnInt8(Case):
    """`expected` is a function of the real values; by default the float operator of the same name and arguments."""

    def __init__(self, kind, values, expected=None, /, **arguments):
        super().__init__(kind, [], np.empty(0), **arguments)
        self.values, self.reference = values, expected or self._float_result

    def _float_result(self, *arrays):
        kind = self.kind.removeprefix("Int8")
        (y,) = run(kind.removesuffix("Relu") or kind, arrays, **self.arguments)
        return np.maximum(y, 0) if kind.endswith("Relu") else y

    def setting(self):
        fed, before = {}, caffe2_pb2.NetDef()
        for name, value in zip(names("in", len(self.values)), self.values):
            if isinstance(value, Int8Tensor):
                add_int8_fill(before, name, value)
            else:
                fed[name] = value
        return fed, list(before.op), make_operator(self.kind, names("in", len(self.values)), ["out0"], self.arguments)

    def check(self):
        fed, before, definition = self.setting()
        want, workspace = self.reference(*map(real, self.values)), after([*before, definition], **fed)
        got = workspace.fetch("out0")
        if "Y_scale" in self.arguments:
            assert_rounded(got, want, self.arguments["Y_scale"], self.arguments["Y_zero_point"])
        elif isinstance(got, Int8Tensor):
            assert_rounded(got, want, *self.values[0][1:])
        else:
            assert_identical(got, want)
        specs = workspace.specs()
        (spec,) = registry.create(definition).infer_all([specs[name] for name in definition.input])
        assert (spec.shape, spec.dtype) == (specs["out0"].shape, specs["out0"].dtype)

        last = make_operator("Int8Dequantize" if isinstance(got, Int8Tensor) else "Copy", ["out0"], ["y"])
        predictor = Predictor(net_of(*before), net_of(definition, last, inputs=list(fed), outputs=["y"]))
        np.testing.assert_allclose(predictor.run(fed)[0], real(got), atol=0)
        if self.values:
            definition.output[0] = "in0"
            np.testing.assert_array_equal(real(after([*before, definition], **fed).fetch("in0")), real(got))
