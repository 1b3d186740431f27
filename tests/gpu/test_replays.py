"""Predictors' calls and nets' runs at sizes that come back, which replay as graphs."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cards import net_on, workspace_on
from harness import assert_alike, floats, i32
from nets import Model

from caffe_lite import Tensor, gpu
from caffe_lite.ops.execution.devices import move_net, option_for
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator


@pytest.fixture(autouse=True)
def _graphs_on(monkeypatch):
    monkeypatch.delenv("CAFFE_LITE_GPU_GRAPHS", raising=False)


def on_both(m, device, *outputs):
    plain = m.predictor(*outputs, optimize=False)
    move_net(m.net, device)
    return plain, m.predictor(*outputs)


def agree(plain, fast, *inputs):
    for got, want in zip(fast.run(list(inputs)), plain.run(list(inputs)), strict=True):
        assert_alike(got, want, 2e-5)


@pytest.fixture
def lookup(device):
    """Checks its indices, has temporaries, computes sizes, and gives an input back."""
    m = Model()
    m.net.external_input.append("at")
    rows = m.Gather(m.weight(9, 300), "at")
    y = m.Softmax(m.FC(m.Tanh(rows), m.weight(6, 300, low=-0.1, high=0.1), m.weight(6)))
    joined = m.Concat(y, y, to=["joined", "sizes"], axis=1)
    return on_both(m, device, m.Reshape(joined, m.Shape(joined), to=["y", "old"]), "sizes", m.Shape(y), rows, "at")


def indices(count, seed):
    return np.random.default_rng(seed).integers(0, 9, count, np.int32)


def test_a_steady_call_is_one_graph_and_one_wait(lookup, stand_in):
    for seed in range(3):
        agree(*lookup, indices(5, seed))
    with stand_in.counting("submission", "replay", "capture", "pinning") as counts:
        agree(*lookup, indices(5, 3))
    assert counts["launch"] > 3
    assert [counts[name] for name in ("submission", "replay", "wait", "capture", "pinning")] == [1, 1, 1, 0, 0]


def test_sizes_may_alternate_and_outgrow_the_arena(lookup, stand_in):
    for seed, count in enumerate([2, 2, 2, 0, 0, 0, 70, 2, 70, 2, 3, 70, 3, 2, 0]):
        agree(*lookup, indices(count, seed))
    with stand_in.counting("submission") as counts:
        for count in (2, 70, 3):
            agree(*lookup, indices(count, count))
    assert counts["submission"] == 3


def test_a_replay_raises_for_bad_data_and_recovers(lookup):
    for seed in range(3):
        agree(*lookup, indices(2, seed))
    for call in (lookup[1].run, lookup[1].run_tensors):
        with pytest.raises(RuntimeError, match=r"^Gather .*'at': index 11 "):
            call([i32([1, 11])])
        agree(*lookup, indices(2, 4))


def test_outputs_that_stay_on_the_card_belong_to_the_caller(device, lookup):
    plain, fast = lookup
    given = Tensor(device=device)
    kept = []
    for seed in range(5):
        given.copy_from(indices(4, seed))
        kept.append(fast.run_tensors([given]))
    for seed, tensors in enumerate(kept):
        assert [tensor.device for tensor in tensors] == [device, "cpu", "cpu", device, device]
        for got, want in zip(tensors, plain.run([indices(4, seed)]), strict=True):
            assert_alike(got.to("cpu").numpy(), want, 2e-5)


def test_threads_capture_while_others_launch_and_wait(device, lookup):
    plain, fast = lookup
    done, card = threading.Event(), gpu.get(device)

    def disturb():
        while not done.wait(0.001):
            card.driver.synchronize_all()

    def call(seed):
        agree(plain, fast, indices(1 + seed % 5, seed))

    with ThreadPoolExecutor(5) as pool:
        disturbing = pool.submit(disturb)
        try:
            list(pool.map(call, range(80)))
        finally:
            done.set()
        disturbing.result()


def test_values_that_the_host_reads_are_not_built_in(device):
    m = Model()
    x = m.input(12)
    m.net.external_input.append("shape")
    plain, fast = on_both(m, device, m.Softmax(m.Reshape(x, "shape", to=["y", "old"])))
    for shape in [[3, 4]] * 4 + [[4, 3], [2, 6]]:
        agree(plain, fast, m.feeds["data"], np.int64(shape))


def test_random_numbers_are_new_in_every_call(device):
    m = Model()
    _, fast = on_both(m, device, m.UniformFill(m.input(50)))
    assert len({fast.run(m.feeds)[0].tobytes() for _ in range(5)}) == 5


def test_a_loop_replays_its_body(device, stand_in):
    m = Model()
    x, step = m.input(8), m.input(8, name="step")
    m.Copy(x, to="y")
    test = [make_operator("SumElements", ["y"], ["sum"], {}), make_operator("LT", ["sum", "limit"], ["more"], {})]
    body = [make_operator("Add", ["y", step], ["y"], {})]
    m.ConstantFill(to="limit", shape=[], value=100.0)
    m.ConstantFill(to="more", shape=[], value=True, dtype=caffe2_pb2.TensorProto.BOOL)
    m.While("more", to=["y"], cond_net=caffe2_pb2.NetDef(op=test), loop_net=caffe2_pb2.NetDef(op=body))
    plain, fast = on_both(m, device, "y")
    given = Tensor(device=device)
    for size in (1, 1.5, 2):
        given.copy_from(np.full(8, size, np.float32))
        with stand_in.counting("replay") as counts:
            agree(plain, fast, floats(8), given)
        assert counts["replay"] > 5


def test_replays_hold_bounded_memory_and_go_with_their_predictor(device, stand_in, monkeypatch):
    def graphs():
        gc.collect()
        gpu.get(device).synchronize()
        return stand_in.count("graph")

    monkeypatch.setattr("caffe_lite.runtime.gpu_stage.REPLAY_BYTES", 0)
    m, before = Model(), graphs()
    plain, fast = on_both(m, device, m.Tanh(m.input(1)))
    for count in range(1000, 1010):
        for _ in range(3):
            agree(plain, fast, floats(count))
    assert graphs() == before + 2
    del fast
    assert graphs() == before


def test_a_spoilt_capture_costs_only_time(device, stand_in, lookup, monkeypatch):
    driver = gpu.get(device).driver
    capture = driver.capture
    agree(*lookup, indices(3, 0))
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="graph was not captured"):
        patch.setattr(driver, "capture", lambda work: capture([*work, lambda _: driver.synchronize_all()]))
        agree(*lookup, indices(3, 1))
    with stand_in.counting("replay") as counts:
        for seed, count in enumerate([3, 3, 2, 2, 2]):
            agree(*lookup, indices(count, seed))
    assert counts["replay"] == 1


def test_graphs_can_be_turned_off(lookup, stand_in, monkeypatch):
    monkeypatch.setenv("CAFFE_LITE_GPU_GRAPHS", "0")
    agree(*lookup, indices(3, 0))
    with stand_in.counting("capture") as counts:
        for seed in range(3):
            agree(*lookup, indices(3, seed))
    assert (counts["capture"], counts["wait"]) == (0, 3)


def operator(kind, inputs, outputs, **arguments):
    return make_operator(kind, inputs.split(), outputs.split(), arguments)


class TestNets:
    """A step of descent on rows of a table, at a rate that changes, beside the same on the CPU."""

    @pytest.fixture
    def nets(self, device):
        operators = [
            operator("Gather", "table at", "x"),
            operator("FC", "x w b", "y"),
            operator("Tanh", "y", "y"),
            operator("FCGradient", "x w y", "dw db"),
            operator("Iter", "count", "count"),
            operator("LearningRate", "count", "rate", base_lr=-0.1, policy="step", stepsize=1, gamma=0.9),
            operator("WeightedSum", "w one dw rate", "w"),
            operator("WeightedSum", "b one db rate", "b"),
        ]
        arrays = {"table": floats(9, 5), "at": indices(4, 0), "w": floats(3, 5), "b": floats(3), "one": np.float32([1])}
        made = {}
        for each in ("cpu", device):
            workspace = workspace_on(each, **arrays)
            workspace.feed("count", np.int64([0]))
            made[each] = workspace, workspace.make_net(net_on(each, *operators))
        return made

    def step(self, nets, at):
        for device, (workspace, net) in nets.items():
            workspace.feed("at", at, option_for(device))
            net.run()
        for name in ("y", "w"):
            assert_alike(*(workspace.fetch(name) for workspace, _ in reversed(nets.values())), 2e-5)

    def test_steady_steps_replay_and_follow_new_sizes(self, nets, stand_in):
        for count in (4, 40, 2):
            for seed in range(5):
                self.step(nets, indices(count, seed))
            with stand_in.counting("replay", "capture") as counts:
                self.step(nets, indices(count, 5))
            assert (counts["replay"], counts["capture"]) == (1, 0)

    def test_a_blob_may_move(self, device, nets):
        for seed in range(12):
            if seed == 7:
                for workspace, _ in nets.values():
                    blob = workspace.get_blob("w")
                    blob.reset(blob.get().clone())
                    workspace.reset_blob("x")
            self.step(nets, indices(4, seed))

    def test_the_next_fetch_raises_for_bad_data(self, device, nets, stand_in):
        for seed in range(6):
            self.step(nets, indices(4, seed))
        workspace, net = nets[device]
        workspace.feed("at", i32([1, 2, 3, 11]), option_for(device))
        with stand_in.counting("replay") as counts:
            net.run()
        assert (counts["replay"], counts["wait"]) == (1, 0)
        with pytest.raises(RuntimeError, match=r"^Gather .*'at': index 11 "):
            workspace.fetch("y")
