import time

import numpy as np
import pytest
from harness import Refusal, f32, i32, i64, run, run_all, strings
from stateful import Sequence, op

from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.workspace import Workspace

REGISTRY, UPDATE = op("StatRegistryCreate", "", "r"), op("StatRegistryUpdate", "k v r")
EXPORT, PEEK = op("StatRegistryExport", "r", "keys counts t"), op("StatRegistryExport", "r", "keys counts t", reset=0)
FED, BEGIN = {"k": strings([b"a", b"b", b"a"]), "v": i64([1, 2**63 - 1, 3])}, op("TimerBegin", "", "timer")

CASES = [
    Sequence(REGISTRY, r="StatRegistry"),
    Sequence(REGISTRY, UPDATE, fed=FED, r="StatRegistry"),
    Sequence(REGISTRY, UPDATE, PEEK, UPDATE, EXPORT, fed=FED, keys=strings([b"a", b"b"]), counts=i64([8, 2**63 - 1])),
    Sequence(REGISTRY, UPDATE, EXPORT, EXPORT, fed=FED, counts=i64([0, 0])),
    *(Sequence(op(kind, "x"), fed={"x": f32([2])}, x=f32([2])) for kind in ("IncrementPut", "AveragePut", "StdDevPut")),
    Refusal("AveragePut", [f32([])], "no default_value", outputs=0),
    Refusal("AveragePut", [f32([1e10])], "is no int64", outputs=0, magnitude_expand=10**10),
    Refusal("IncrementPut", [f32([np.nan])], "is no int64", outputs=0),
    Sequence(BEGIN, timer="Timer"),
    Sequence(BEGIN, op("TimerEnd", "timer"), timer="Timer"),
    *(Sequence(BEGIN, op(kind, "timer", "ns"), ns="Tensor") for kind in ("TimerGet", "TimerGetAndEnd")),
    Refusal("TimerGet", [i64([0])], "not a Timer"),
    Sequence(op("WallClockTime", "", "now"), now="Tensor"),
]

test_case = run_all(CASES)


def exported(prefix):
    keys, counts, _ = run("StatRegistryExport", [], 3)
    return {
        key.decode().removeprefix(prefix): count for key, count in zip(keys, counts) if key.decode().startswith(prefix)
    }


@pytest.mark.parametrize(
    ("kind", "wanted"),
    [
        ("IncrementPut", {"": 75}),
        ("AveragePut", {"/sum": 75, "/count": 4}),
        ("StdDevPut", {"/sum": 75, "/count": 4, "/sumoffset": 47, "/sumsqoffset": 43**2 + 34**2 + 38**2}),
    ],
)
def test_values_are_expanded_cut_and_added_up(kind, wanted):
    workspace = Workspace()
    workspace.feed("x", f32([]))
    net = workspace.make_net(
        caffe2_pb2.NetDef(op=[op(kind, "x", stat_name=kind, magnitude_expand=10, default_value=4.5)])
    )
    for value in (f32([0.7, 9]), i32(5), np.array([-2.75]), f32([])):
        workspace.feed("x", value)
        net.run()
    assert exported(f"{kind}/stat_value") == wanted


@pytest.mark.parametrize(("value", "wanted"), [(1e30, 2**63 - 1), (-np.inf, -(2**63)), (np.nan, 0)])
def test_bound_keeps_values_within_int64(value, wanted):
    run("IncrementPut", [f32([value])], 0, stat_name="bounded", bound=True)
    assert exported("bounded/") == {"stat_value": wanted}


def test_a_timer_reports_once():
    workspace, before = Workspace(), time.time_ns()
    timed = [op("TimerBegin", "", "step"), op("TimerGet", "step", "early"), op("TimerGetAndEnd", "step", "late")]
    workspace.run_net_once(caffe2_pb2.NetDef(op=[*timed, op("WallClockTime", "", "now")]))
    early, (late,) = workspace.fetch("early"), workspace.fetch("late")
    assert 0 <= early <= late
    assert abs(workspace.fetch("now") - before) < 3600 * 10**9
    with pytest.raises(RuntimeError, match="already ended"):
        workspace.run_net_once(caffe2_pb2.NetDef(op=[op("TimerEnd", "step")]))
    assert exported("step/time_ns/") == {"sum": late, "count": 1}
