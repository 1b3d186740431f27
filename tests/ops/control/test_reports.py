import numpy as np
from harness import Case, Refusal, f32, floats, i32, i64, prepared, run, run_all, strings

from caffe_lite.proto.arguments import make_operator
from caffe_lite.python import core, workspace


def summary(x):
    return np.array([x.min(), x.max(), x.mean(), x.std(ddof=1)])


CASES = [
    Case("Print", [floats(2, 3)], (), limit=2),
    Case("Assert", [np.array([True, True])], ()),
    Case("Assert", [i64([2**32, -1])], ()),
    Case("Summarize", [floats(4, 5)], summary),
    Case("Summarize", [f32([3])], f32([3, 3, 3, 0])),
    Refusal("Print", [floats(2)], "every_n must be at least 1", outputs=0, every_n=0),
    Refusal("Assert", [i32([1, 0])], "item 1 of 'in0' .* is zero: no rows", outputs=0, error_msg="no rows"),
    Refusal("Assert", [floats(2)], "must be bool or", outputs=0),
    Refusal("Fail", [], "Fail .* no such branch", message="no such branch"),
    Refusal("Summarize", [floats(0)], "has no items"),
]

test_case = run_all(CASES)


def test_the_deviation_is_right_at_a_large_mean():
    assert run("Summarize", [f32([1e7 - 1, 1e7, 1e7 + 1])])[0][3] == 1


def test_print_shows_every_nth_run_of_any_blob(capsys):
    space, net = prepared(make_operator("Print", ["x"], [], {"limit": 2, "every_n": 3}), [f32([[0.1, 2, 3]])])
    net.run(6)
    for value in (strings([b"a"]), b"text"):
        space.feed("x", value)
        net.run(3)
    lines = ["'x' (float32[1, 3]): 0.1, 2.0, ..."] * 2 + ["'x' (bytes[1]): b'a'", "'x' holds bytes"]
    assert capsys.readouterr().err.splitlines() == lines


def test_logs_go_in_the_root_folder_whatever_the_name(tmp_path):
    with workspace.WorkspaceGuard("logs"):
        workspace.ResetWorkspace(tmp_path / "root")
        workspace.FeedBlob("../x", f32([1, 3, 5]))
        net = core.Net("logging")
        net.Print("../x", [], to_file=1)
        net.Summarize("../x", [], to_file=1)
        workspace.CreateNet(net)
        workspace.RunNet(net, 2)
        workspace.ResetWorkspace(".")
    assert {path.relative_to(tmp_path).as_posix(): path.read_text() for path in tmp_path.rglob("*.*")} == {
        "root/..%2Fx.log": "'../x' (float32[3]): 1.0, 3.0, 5.0\n" * 2,
        "root/..%2Fx.summary": "1.0 5.0 3.0 2.0\n" * 2,
    }
