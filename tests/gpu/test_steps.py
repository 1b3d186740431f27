"""Plans and steps, with bindings of the tests' own on the kernels of probes.cu."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from cards import net_on, workspace_on
from harness import f32, floats, i32
from numpy.testing import assert_array_equal

from caffe_lite import Storage, Tensor, gpu
from caffe_lite.ops import Spec
from caffe_lite.ops.execution import gpu_launches
from caffe_lite.ops.execution.devices import option_for
from caffe_lite.ops.execution.gpu_commands import Pointer
from caffe_lite.ops.schema.dtypes import FLOAT32, INT32
from caffe_lite.proto.arguments import make_operator

PROBES = str(Path(__file__).resolve().with_name("probes.cu"))
X = floats(1000)


def operator(kind, inputs, outputs, **arguments):
    return make_operator(kind, inputs.split(), outputs.split(), arguments)


def scale(plan, x, y, by):
    plan.launch(PROBES, "probe_scale", plan.blocks(x.size), 256, x, y, x.size, by)


def doubled(op, plan, x):
    scale(plan, x, plan.outputs[0], 2.0)


def picked(op, plan, x, at):
    check = plan.check(at, "index {} is out of range for {} rows")
    plan.launch(PROBES, "probe_pick", plan.blocks(at.size), 256, x, x.size, at, plan.outputs[0], at.size, check)


@pytest.fixture
def bind(monkeypatch):
    """Gives an operator a binding, and returns a list that grows whenever that is called."""

    def replace(kind, binding):
        calls = []
        gpu_launches.find_binding(kind)
        monkeypatch.setitem(gpu_launches._bindings, kind, lambda *given: calls.append(binding(*given)))
        return calls

    return replace


def test_a_bound_step_only_launches(device, stand_in, bind):
    calls = bind("Relu", doubled)
    workspace = workspace_on(device, x=X)
    net = workspace.make_net(net_on(device, operator("Relu", "x", "y"), operator("Relu", "y", "y")))
    net.run()
    with stand_in.counting() as counts:
        net.run(3)
    assert {name: n for name, n in counts.items() if n} == {"launch": 6}
    assert len(calls) == 2
    assert_array_equal(workspace.fetch("y"), X * 4)


def test_new_memory_keeps_the_plan_and_new_shapes_do_not(device, bind):
    calls = bind("Relu", doubled)
    workspace = workspace_on(device, x=X)
    net = workspace.make_net(net_on(device, operator("Relu", "x", "y")))
    held = []
    for array, bindings in ((X, 1), (-X, 1), (X[:7], 2), (X[:0], 3), (X.reshape(10, 100), 4)):
        held.append(Tensor.from_numpy(array.copy()).to(device))
        workspace.get_blob("x").reset(held[-1])
        net.run()
        assert_array_equal(workspace.fetch("y"), array * 2)
        assert len(calls) == bindings
    workspace.feed("y", "no longer a tensor")
    net.run()
    assert_array_equal(workspace.fetch("y"), X.reshape(10, 100) * 2)


def test_each_run_counts_as_a_write(device, bind):
    bind("Relu", doubled)
    workspace = workspace_on(device, x=X)
    net = workspace.make_net(net_on(device, operator("Relu", "x", "x")))
    versions = [net.run() or workspace.get_blob("x").get().version for _ in range(3)]
    assert versions == sorted(set(versions))


def test_an_output_moves_off_an_input_that_it_would_spoil(device, bind):
    def reverse(op, plan, x):
        plan.in_place = {}
        plan.launch(PROBES, "probe_reverse", plan.blocks(x.size), 256, x, plan.outputs[0], x.size)

    bind("Relu", reverse)
    workspace = workspace_on(device, x=X)
    workspace.make_net(net_on(device, operator("Relu", "x", "x"))).run(3)
    assert_array_equal(workspace.fetch("x"), X[::-1])


def test_arguments_are_laid_out_as_in_c(device, bind):
    def layout(op, plan, x):
        mixed = np.int8(-3), np.float64(0.1), np.array([1, 2, 9], np.int16), plan.at(x, 5), np.int32(77)
        plan.launch(PROBES, "probe_layout", 1, 1, True, mixed, np.int16(-8), None, plan.outputs[0])

    bind("Cast", layout)
    workspace = workspace_on(device, x=X[:7])
    workspace.run_net_once(net_on(device, operator("Cast", "x", "y", to=13)))
    assert workspace.fetch("y").tolist() == [1, -3, 0.1, 9, float(X[5]), 77, -8]


def test_temporaries_tables_and_values_asked_for_on_every_run(device, bind):
    numbers = count(1.0)

    def chain(op, plan, x):
        first, second = Spec(x.shape), Spec(x.shape)
        plan.zero(second)
        scale(plan, plan.table(X[:10]), first, lambda: next(numbers))
        plan.copy(first, plan.at(second, 20), 40)
        scale(plan, second.viewed(10, 100), plan.outputs[0], 1.0)

    bind("Relu", chain)
    workspace = workspace_on(device, x=X)
    workspace.make_net(net_on(device, operator("Relu", "x", "y"))).run(4)
    assert_array_equal(workspace.fetch("y"), np.concatenate([np.zeros(20), X[:10] * 4, np.zeros(970)]))


@pytest.mark.parametrize("way", ["derived", "packed"])
def test_packed_weights_follow_their_source(device, bind, way):
    def from_packed(op, plan, w):
        if way == "derived":
            tripled = plan.derived(w, "tripled", lambda values: values * 3)
        else:
            tripled = plan.packed(w, "tripled", Spec(w.shape), lambda target: scale(plan, w, target, 3.0))
        plan.copy(tripled, plan.outputs[0])

    calls = bind("Relu", from_packed)
    workspace = workspace_on(device, w=X)
    net = workspace.make_net(net_on(device, operator("Relu", "w", "y")))
    for array, bindings in ((X, 1), (-X, 2)):
        workspace.feed("w", array, option_for(device))
        net.run(2)
        assert_array_equal(workspace.fetch("y"), array * 3)
        assert len(calls) == bindings
    workspace.make_net(net_on(device, operator("Relu", "w", "w"))).run(2)
    assert_array_equal(workspace.fetch("w"), -X * 3 * 3)


def test_an_output_is_sized_by_the_data(device, bind):
    def counted(op, plan, lengths):
        total = Spec([1], INT32)
        plan.launch(PROBES, "probe_total", 1, 256, lengths, lengths.size, total, True)
        y = plan.size_output(0, *plan.read(total))
        plan.launch(PROBES, "probe_count", plan.blocks(y.size), 256, y, y.size)

    bind("LengthsRangeFill", counted)
    workspace = workspace_on(device, lengths=i32([]))
    net = workspace.make_net(net_on(device, operator("LengthsRangeFill", "lengths", "y")))
    for lengths in (np.arange(300) % 5, np.arange(300) % 3, np.zeros(300)):
        workspace.feed("lengths", i32(lengths), option_for(device))
        net.run()
        assert_array_equal(workspace.fetch("y"), np.arange(lengths.sum()))


def test_an_input_on_the_cpu_crosses_over_when_it_changes(device, stand_in, bind):
    bind("Relu", doubled)
    workspace = workspace_on("cpu", x=X)
    net = workspace.make_net(net_on(device, operator("Relu", "x", "y")))
    net.run()
    with stand_in.counting() as counts:
        net.run(2)
        workspace.feed("x", -X)
        net.run(2)
    assert counts["upload"] == 1
    view = workspace.get_blob("x").get().numpy()
    for value in (5, 6):
        view[:] = value
        net.run()
        assert_array_equal(workspace.fetch("y"), view * 2)


def test_misaligned_operands_are_staged(device, bind):
    bind("Relu", lambda op, plan, x: plan.launch(PROBES, "probe_fours", 1, 256, x, plan.outputs[0], x.size // 4))
    workspace, storage = workspace_on(device), Storage(8 * 1002, device)
    for name, offset in (("x", 1), ("y", 1002)):
        workspace.create_blob(name).get_mutable_tensor(device, X.shape).share_storage(storage, FLOAT32, offset)
    net = workspace.make_net(net_on(device, operator("Relu", "x", "y")))
    for array in (X, -X):
        workspace.feed("x", array, option_for(device))
        net.run()
        assert_array_equal(workspace.fetch("y"), array)
    assert workspace.get_blob("y").get().storage is storage


class TestBadIndices:
    MESSAGE = r"^Gather \(operator 0 of net 'test', writing 'y'\): '{at}': index -4 is out of range for 1000 rows$"

    @pytest.fixture
    def net(self, device, bind):
        bind("Gather", picked)
        return net_on(device, operator("Gather", "x {at}", "y"))

    def test_a_kept_net_does_not_wait_and_the_next_fetch_raises(self, device, stand_in, net):
        workspace = workspace_on(device, x=X, **{"{at}": i32([1, -4])})
        kept = workspace.make_net(net)
        with stand_in.counting() as counts:
            kept.run()
        assert counts["wait"] == counts["download"] == 0
        with pytest.raises(RuntimeError, match=self.MESSAGE):
            workspace.fetch("y")
        workspace.feed("{at}", i32([1, 4]), option_for(device))
        kept.run()
        assert_array_equal(workspace.fetch("y"), X[[1, 4]])

    def test_a_later_operator_that_waits_is_not_blamed(self, device, net):
        net.op.append(operator("CopyGPUToCPU", "y", "z"))
        with pytest.raises(RuntimeError, match=self.MESSAGE):
            workspace_on(device, x=X, **{"{at}": i32([-4])}).make_net(net).run()

    def test_each_thread_gets_its_own_errors(self, device, net):
        def fails(index):
            workspace = workspace_on(device, x=X, **{"{at}": i32([index])})
            try:
                workspace.run_net_once(net)
            except RuntimeError:
                return True
            return workspace.fetch("y")[0] != X[index]

        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(fails, [-4, 3] * 40)) == [True, False] * 40


def test_a_declined_form_runs_on_the_cpu(device, bind):
    bind("Relu", lambda op, plan, x: plan.expect(x, INT32))
    workspace = workspace_on(device, x=X)
    with pytest.warns(gpu.FallbackWarning, match="Relu has no GPU kernel for float32, so it runs on the CPU") as caught:
        for _ in range(2):
            workspace.make_net(net_on(device, operator("Relu", "x", "y"))).run(2)
    assert len(caught) == 1
    assert workspace.get_blob("y").is_tensor(device)
    assert_array_equal(workspace.fetch("y"), np.maximum(X, 0))


class TestTheStandIn:
    """It must catch what a card would, or the other tests prove little."""

    @pytest.fixture(autouse=True)
    def _without_the_pool(self, device, monkeypatch):
        monkeypatch.setattr(gpu.get(device).pool, "_caching", False)

    @pytest.mark.parametrize(
        ("launch", "cause"),
        [
            (lambda x, y: ("probe_scale", 1, 256, x, y, 4), "24 bytes of arguments, for 28"),
            (lambda x, y: ("probe_scale", 1, 512, x, y, 4, 1.0), "the block is empty or too large"),
            (lambda x, y: ("probe_scale", (1, 70000), 1, x, y, 4, 1.0), "the grid is empty or too large"),
            (lambda x, y: ("probe_scale", 1, 1, X.ctypes.data, y, 4, 1.0), "does not point into this card's memory"),
            (lambda x, y: ("probe_scale", 1, 1, x, y, 4096, 1.0), "an access outside its memory"),
            (lambda x, y: ("probe_fours", 1, 1, Pointer(x, 4), y, 1), "a misaligned access"),
        ],
    )
    def test_a_wrong_launch_is_an_error_in_the_drivers_words(self, device, stand_in, bind, capfd, launch, cause):
        bind("Relu", lambda op, plan, x: plan.launch(PROBES, *launch(x, plan.outputs[0])))
        with pytest.raises(RuntimeError, match=r"^Relu \(.*LaunchKernel failed: (invalid argument|an illegal memory)"):
            workspace_on(device, x=f32([1] * 8)).run_net_once(net_on(device, operator("Relu", "x", "y")))
        assert cause in capfd.readouterr().err

    @pytest.mark.parametrize("barrier", [True, False])
    def test_a_missing_barrier_shows(self, device, stand_in, bind, barrier):
        bind("SumElementsInt", lambda op, p, x: p.launch(PROBES, "probe_total", 1, 256, x, 256, p.outputs[0], barrier))
        workspace = workspace_on(device, x=i32([7 + barrier] * 256))
        workspace.run_net_once(net_on(device, operator("SumElementsInt", "x", "y")))
        assert (workspace.fetch("y") == 256 * (7 + barrier)) == barrier

    def test_warps_have_the_cards_width(self, device, stand_in):
        assert gpu.get(device).driver.lanes == {"cuda:0": 32, "hip:0": 64}[device]
