import numpy as np
import pytest
from harness import Refusal, assert_same, f32, i32, i64, run_all
from stateful import Sequence, op

from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.predictor import Predictor
from caffe_lite.runtime.workspace import Workspace


def body(outputs, *operators):
    return caffe2_pb2.NetDef(op=operators, external_input=["turn", "go", "a", "b"], external_output=outputs.split())


FIBONACCI = body("small b sum sum turn", op("Add", "a b", "sum"), op("LT", "sum limit", "small"))
FED = {"most": i64(3), "yes": np.array(True), "no": np.array(False), "a": f32([1]), "one": f32([1]), "limit": f32([10])}


def loop(condition="yes", **arguments):
    return op("ONNXWhile", f"most {condition} a one", "x y sums turns", body=FIBONACCI, **arguments)


CASES = [
    Sequence(loop(has_cond=1), fed=FED, x=f32([8]), y=f32([13]), sums=f32([2, 3, 5, 8, 13]), a=f32([1])),
    Sequence(loop("no", has_trip_count=1), fed=FED, y=f32([5]), turns=i64([0, 1, 2])),
    Sequence(loop("no", has_trip_count=1, has_cond=1), fed=FED, y=f32([1]), sums=i32([])),
    Sequence(loop(has_trip_count=1, disable_scopes=1), fed=FED, sum=f32([5])),
    Sequence(
        op("ONNXWhile", "most yes one limit", "x y", body=body("go b a"), has_trip_count=1),
        fed=FED,
        x=f32([10]),
        y=f32([1]),
    ),
    Refusal("ONNXWhile", [i64(1)] * 4, "needs 3 external outputs", outputs=2, body=FIBONACCI),
    Refusal(
        "ONNXWhile",
        [i64(2), np.array(True), f32([1]), f32([1])],
        "'longer' changed from one turn",
        outputs=3,
        body=body("go longer b longer", op("Concat", "a b", "longer split", axis=0)),
        has_trip_count=1,
    ),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("twice", [False, True])
def test_the_body_keeps_its_blobs_and_starts_anew(twice):
    workspace = Workspace()
    for name, array in FED.items():
        workspace.feed(name, array)
    workspace.make_net(caffe2_pb2.NetDef(op=[loop(has_trip_count=1)])).run(1 + twice)
    assert_same(workspace.fetch("sums"), f32([2, 3, 5]))
    assert set(workspace.blob_names()) == {*FED, "x", "y", "sums", "turns"}


def test_a_predictor_runs_the_loop():
    net = caffe2_pb2.NetDef(op=[loop(has_cond=1)], external_input=list(FED), external_output=["sums"])
    assert_same(Predictor(b"", net).run(list(FED.values()))[0], f32([2, 3, 5, 8, 13]))
