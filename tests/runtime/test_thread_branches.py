"""The branches of a `dag` net at once: the results are those of the operators in order."""

import itertools
from random import Random

import numpy as np
import pytest
from harness import f32, floats, i32
from stateful import op
from threaded import calling, net_of

import caffe_lite
from caffe_lite.runtime import branches
from caffe_lite.runtime.workspace import Workspace

NAMES = [f"x{index}" for index in range(12)]


@pytest.fixture
def clock(monkeypatch, flags):
    """The seconds that trials seem to take, in order and at once."""
    caffe_lite.set_num_threads(3)
    seconds = [2.0, 1.0]
    readings = (each for turn in itertools.count() for each in (0.0, seconds[turn % 2]))
    monkeypatch.setattr(branches, "perf_counter", lambda: next(readings))
    return seconds


def random_operator(random, log):
    a, b, c = (random.choice(NAMES) for _ in range(3))
    makers = {
        lambda: op("Tanh", a, c): 20,
        lambda: op(random.choice(["Add", "Sub"]), f"{a} {b}", c): 20,
        lambda: op("FC", f"{a} w bias", c): 10,
        lambda: op("Dropout", a, f"{c} mask", is_test=0): 3,
        lambda: op("Alias", a, c): 2,
        lambda: op("AsyncNetBarrier", a, a): 1,
        lambda: op("If", "yes", then_net=net_of(op("Negative", a, c))): 1,
        lambda: calling(lambda: log.append(log[0].fetch(a).tobytes())): 1,
    }
    made = random.choices(list(makers), list(makers.values()))[0]()
    made.device_option.random_seed = 1
    return made


def history(seed, kind):
    """The blobs after each run, while sizes change and another net makes aliases."""
    random, workspace = Random(seed), Workspace()
    log = [workspace]
    for name, value in {"w": floats(64, 64) / 8, "bias": floats(64), "yes": np.array(True)}.items():
        workspace.feed(name, value)
    for name in NAMES:
        workspace.create_blob(name)
    net = workspace.make_net(net_of(*(random_operator(random, log) for _ in range(40)), type=kind))
    for turn in range(14):
        if turn in (0, 9, 11):
            rows = random.choice([1, 30, 200])
            for index, name in enumerate(NAMES):
                workspace.feed(name, floats(rows, 64, seed=index))
        if turn in (8, 12):
            workspace.run_operator(op("Alias", *random.sample(NAMES, 2)))
        net.run()
        log += [workspace.fetch(name).tobytes() for name in NAMES]
    return net, log[1:]


@pytest.mark.usefixtures("clock")
@pytest.mark.parametrize("seed", range(12))
def test_random_nets_give_the_same_bits(seed):
    net, found = history(seed, ["dag", "async_scheduling"][seed % 2])
    assert net._runner.at_once
    assert found == history(seed, "simple")[1]


def two_branches(**fields):
    workspace = Workspace()
    workspace.feed("x", f32([1, 2]))
    workspace.feed("at", i32([1]))
    operators = [op("Relu", "x", "a"), op("Gather", "x at", "b"), op("Concat", "a b", "c _", axis=0)]
    return workspace, workspace.make_net(net_of(*operators, name="net", type="dag", **fields))


@pytest.mark.parametrize(
    ("at_once", "fields", "chosen"), [(1, {}, True), (3, {}, False), (1, {"num_workers": 1}, False)]
)
def test_the_faster_way_is_taken(clock, at_once, fields, chosen):
    clock[1] = at_once
    workspace, net = two_branches(**fields)
    net.run(20)
    assert net._runner.at_once == chosen
    assert workspace.fetch("c").tolist() == [1, 2, 2]


@pytest.mark.usefixtures("clock")
def test_an_error_in_a_branch_names_its_operator_and_leaves_the_net_usable():
    workspace, net = two_branches()
    net.run(10)
    workspace.feed("at", i32([5]))
    with pytest.raises(RuntimeError, match=r"Gather \(operator 1 of net 'net'.* 'at'"):
        net.run()
    workspace.feed("at", i32([0]))
    net.run()
    assert workspace.fetch("c").tolist() == [1, 2, 1]


def test_who_follows_whom():
    workspace = Workspace()
    workspace.create_blob("x")
    operators = [op("Relu", "x", "a"), op("Relu", "x", "b"), op("Relu", "a", "x"), op("Relu", "b", "c")]
    steps = workspace.make_net(net_of(*operators, op("AsyncNetBarrier", "a c", "a c"), op("Relu", "b", "d"))).steps
    assert branches.followers_of(steps) == [[2, 4], [2, 3, 5], [4], [4], [], []]
    assert branches.followers_of(steps, [(workspace.get_blob("d"), workspace.get_blob("c"))])[4] == [5]
