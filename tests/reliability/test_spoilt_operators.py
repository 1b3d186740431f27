"""A slice of tests/support/mutations.py, that it finds what it looks for, and the faults that it has found."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import Refusal, assert_same, floats, i32, prepared, run, run_all

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.python import core, workspace

SUPPORT = Path(__file__).parents[1] / "support"
X = floats(2, 3)


def test_spoilt_cases_give_a_result_or_a_clear_error():
    done = subprocess.run([sys.executable, SUPPORT / "mutations.py"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


# Operators that copy a tensor of three floats, and each have a fault for any other.
PLANTED = f"""
import os, sys
sys.path.insert(0, {str(SUPPORT)!r})
import harness, mutations
from caffe_lite._ext.kernel import Kernel
from caffe_lite.ops import Operator, Spec, in_python, register

def hang(*_):
    while True: pass

FAULTS = dict(
    Crashing=lambda *_: os._exit(3),
    Hanging=hang,
    Lazy=Kernel(),
    Stray=lambda *_: [][0],
    Spoiling=lambda inputs, outputs: inputs[0].get().copy_from([77.0]),
)

@register(*FAULTS)
class Planted(Operator):
    def infer(self, x):
        return Spec([3])

    def cpu(self, x):
        return in_python(lambda x: x) if (x.shape, x.dtype) == ((3,), "float32") else FAULTS[self.type]

x = harness.floats(3)
mutations.all_cases = lambda: [harness.Case(kind, [x], x) for kind in FAULTS]
mutations.CPU_SECONDS = 4 if "ASAN_OPTIONS" in os.environ else 0.5  # enough for a child's first case
sys.argv[1:] = ["--each", "6"]
assert mutations.main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the planted operators reach the child by fork")
def test_each_kind_of_fault_is_found_and_costs_one_case(python):
    printed = python(PLANTED)
    assert re.search(r"CRASH Crashing \d: exit code 3", printed)
    assert re.search(r"CRASH Hanging \d", printed)
    assert re.search(r"FAULT Lazy \d.*\n +a second run gave", printed)
    assert re.search(r"FAULT Stray \d.*\n +a stray exception", printed)
    assert re.search(r"FAULT Spoiling \d.*\n +it changed its input", printed)
    assert re.search(r"5 operators in \d+ s: 30 cases", printed)


test_refusal = run_all(
    [
        Refusal("MaxPool", [X], "argument 'order' is not text in UTF-8", kernel=1, order=b"\xff"),
        Refusal("Load", [], "x{300}", db="x" * 300, db_type="minidb"),
    ]
)


@pytest.mark.parametrize(
    ("operator", "pattern"),
    [
        (make_operator("Expand", [], ["y"]), r"Expand \(operator 0.*it takes 2 inputs"),
        (make_operator("SpatialSoftmaxWithLoss", ["x", "label"], ["y"]), "SpatialSoftmaxWithLoss .* 2 outputs"),
        (make_operator("Do", ["x"], ["y"], {"net": caffe2_pb2.NetDef()}), r"Do \(operator 0.* the same scope"),
    ],
)
def test_differentiating_an_invalid_operator_says_what_is_wrong_with_it(operator, pattern):
    with pytest.raises(RuntimeError, match=pattern):
        core.Net(caffe2_pb2.NetDef(op=[operator])).AddGradientOperators({"y": "dy"})


@pytest.mark.parametrize(("batch", "cause"), [(1, "no tensor is as large as 'x'"), (-1, "'x' .* has a negative size")])
def test_inference_refuses_a_shape_that_no_tensor_can_have(batch, cause):
    net = caffe2_pb2.NetDef(op=[make_operator("Size", ["x"], ["y"])])
    with pytest.raises(RuntimeError, match=f"Size .* {cause}"):
        workspace.InferShapesAndTypes([net], {"x": [batch, 2**62, 2**62]})


def test_a_slope_in_float64_pairs_items_as_it_does_in_float32():
    inputs = [floats(3, 1), floats(3), floats(3, seed=1)]
    (wide,) = run("MishGradient", [array.astype(float) for array in inputs])
    assert_same(run("MishGradient", inputs)[0], wide)


def test_the_norm_of_an_empty_window_is_zero_however_long_that_is():
    (y,) = run("LpPool", [np.empty((2, 5, 2**40, 0), np.float32)], global_pooling=1)
    assert_same(y, np.zeros((2, 5, 1, 1)))


def test_a_net_that_ran_on_a_row_of_ids_refuses_a_matrix():
    space, net = prepared(make_operator("SegmentIdsToLengths", ["ids"], ["y"]), [i32([[0, 1]])])
    net.run()
    space.feed("ids", i32([[0, 0], [1, 1]]))
    with pytest.raises(RuntimeError, match="must be a vector"):
        net.run()
