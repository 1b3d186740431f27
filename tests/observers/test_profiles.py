import itertools
import json
import threading
from pathlib import Path

import numpy as np
import pytest

import caffe_lite
from caffe_lite.cli import main
from caffe_lite.observers import MinMaxObserver, ProfileObserver
from caffe_lite.python import core, workspace

MODEL = Path(__file__).parents[2] / "examples" / "fashion_mnist"
IMAGE = np.load(MODEL / "sneaker.npy")


def test_a_record_has_the_shapes_and_the_cost_of_its_run():
    workspace.ResetWorkspace()
    for name, shape in {"x": (2, 3), "w": (5, 3), "b": (5,)}.items():
        workspace.FeedBlob(name, np.ones(shape, np.float32))
    net = core.Net("in_place")
    net.FC(["x", "w", "b"], "x")
    workspace.CreateNet(net)
    profile = net.AddObserver(ProfileObserver())
    for rows in (2, 7):
        workspace.FeedBlob("x", np.ones((rows, 3), np.float32))
        workspace.RunNet(net)
    found = [(r.inputs[0].shape, r.outputs[0].shape, r.cost.flops, r.cost.bytes_written) for r in profile.records]
    assert found == [((2, 3), (2, 5), 70, 40), ((7, 3), (7, 5), 245, 140)]
    assert profile.by_type()["FC"].flops == 315
    assert 0 < profile.by_type()["FC"].seconds < profile.total.seconds


def test_old_records_go_but_the_sums_stay(net):
    profile = net.AddObserver(ProfileObserver(limit=4))
    workspace.RunNet(net, 10)
    assert len(profile.records) == 4
    assert [total.runs for _, total in profile.by_operator()] == [10, 10, 10]


def test_a_predictor_shows_its_fused_steps_whatever_the_batch():
    model = caffe_lite.load(MODEL)
    (expected,) = model.run(IMAGE)
    profile = model.AddObserver(ProfileObserver())
    np.testing.assert_array_equal(model.run(IMAGE)[0], expected)
    kinds = [record.operator.type for record in profile.records]
    assert any("+Relu" in kind for kind in kinds)
    assert "Relu" not in kinds
    flops = sum(record.cost.flops for record in profile.records)
    model.run(np.concatenate([IMAGE.reshape(1, 1, 28, 28)] * 3))
    assert sum(record.cost.flops for record in profile.records) == 4 * flops


def test_a_predictor_runs_as_written_for_an_observer_of_values():
    model = caffe_lite.load(MODEL)
    timer, ranges = model.AddObserver("TimeObserver"), model.AddObserver(MinMaxObserver())
    (scores,) = model.run(IMAGE)
    assert set(ranges.ranges()) == {name for operator in model.net.op for name in operator.output}
    assert ranges.ranges()[model.output_names[0]] == (scores.min(), scores.max())
    model.RemoveObserver(ranges)
    np.testing.assert_allclose(model.run(IMAGE)[0], scores, atol=1e-6)
    assert timer.runs == 2


def test_threads_share_an_observed_predictor():
    model = caffe_lite.load(MODEL)
    count = model.AddObserver("RunCountObserver")
    threads = [threading.Thread(target=lambda: [model.run(IMAGE) for _ in range(10)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert {each.runs for each in (count, *count.children)} == {40}


@pytest.mark.parametrize("each_operator", [False, True])
def test_benchmark_net(net, capsys, each_operator):
    whole, *operators = workspace.BenchmarkNet(net.Name(), 1, 3, each_operator)
    assert whole > 0
    assert [time > 0 for time in operators] == [each_operator] * 3
    assert ("SumElements" in capsys.readouterr().out) == each_operator
    assert net.NumObservers() == 0
    assert workspace.BenchmarkNetOnce(net.Name()) > 0
    with pytest.raises(RuntimeError, match="0 main runs"):
        workspace.BenchmarkNet(net.Name(), 1, 0)


def test_names_in_a_table_stay_text(capsys):
    workspace.ResetWorkspace()
    net = core.Net("odd")
    net.ConstantFill([], "[bold]a\x1b[2J\nb", shape=[2])
    workspace.CreateNet(net)
    workspace.BenchmarkNet(net, 0, 1, True)
    assert r"[bold]a\x1b[2J\nb" in capsys.readouterr().out


def test_the_command_prints_tables_and_writes_a_trace(tmp_path, capsys):
    trace = tmp_path / "trace.json"
    assert main(["profile", str(MODEL), "-i", str(MODEL / "sneaker.npy"), "--runs", "2", "--trace", str(trace)]) == 0
    by_operator, by_type, _ = (block.splitlines() for block in capsys.readouterr().out.split("\n\n"))
    assert by_operator[0].split()[:5] == ["ms", "%", "GFLOP/s", "GB/s", "Operator"]
    assert sum(float(line.split()[1]) for line in by_operator[1:]) == pytest.approx(100, abs=1)
    assert by_type[-1].split()[-2:] == [str(len(by_operator) - 1), "Total"]
    events = json.loads(trace.read_text())["traceEvents"]
    assert len(events) == 2 * (len(by_operator) - 1)
    assert all(a["ph"] == "X" and a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(events))


@pytest.mark.parametrize("kind", [kind for kind in caffe_lite.gpu.KINDS if caffe_lite.gpu.count(kind)])
def test_a_gpu_is_timed_by_events(kind, monkeypatch):
    from caffe_lite.gpu.device import Event

    times, measure = [], Event.seconds_since
    monkeypatch.setattr(Event, "seconds_since", lambda end, start: times.append(measure(end, start)) or times[-1])
    model = caffe_lite.load(MODEL, device=kind)
    profile = model.AddObserver(ProfileObserver())
    (scores,) = model.run(IMAGE)
    assert [record.seconds for record in profile.records] == times
    assert sum(record.cost.flops for record in profile.records) > 1e6
    ranges = model.AddObserver(MinMaxObserver(model.output_names))
    model.run(IMAGE)
    assert ranges.ranges()[model.output_names[0]].max == pytest.approx(scores.max())
