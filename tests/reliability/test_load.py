"""Threads, fork, and the checks of scripts/check_load.py at a small size."""

import gc
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import loads
import numpy as np
import pytest
from harness import assert_same, floats

import caffe_lite
from caffe_lite import functional
from caffe_lite.python import core, workspace


def test_the_checks_of_huge_tensors_hold_on_small_ones():
    assert len([*loads.check_floats(256), *loads.check_bytes(256)]) == 11


@pytest.mark.skipif(sys.platform != "linux", reason="needs memory that costs nothing until it is touched")
def test_items_beyond_32_bits_are_reached():
    table = np.zeros((2**22 + 1, 1024), np.uint8)
    table[-1, -1] = 7
    assert functional.Gather(table, np.int32([2**22])).numpy()[0, -1] == 7
    assert functional.Gather(table.ravel(), np.int64([table.size - 1])).numpy().tolist() == [7]
    assert functional.Slice(table, starts=[2**22, 1023], ends=[-1, -1]).numpy().tolist() == [[7]]
    assert functional.Size(table).numpy() == table.size


@pytest.mark.parametrize("runner", loads.RUNNERS)
def test_changing_shapes_leave_nothing_behind(runner):
    """A leak shows in both measures; a table of the interpreter's that happens to grow shows in one."""
    run = runner()
    nbytes, objects = np.min([loads.growth_with_changing_shapes(run, 400, first) for first in (50, 450)], axis=0)
    assert nbytes < 20_000
    assert objects < 200


def calls_in(stages):
    count, found = 0, {}

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        for stage in stages:
            found[stage], count = count, 0
    finally:
        sys.setprofile(None)
    return found


@pytest.mark.parametrize("form", loads.FORMS)
def test_calls_grow_in_proportion_to_a_net(form):
    _, small, large = (calls_in(loads.large_net(form, count)) for count in (4, 100, 400))
    assert len(large) == 4
    assert [stage for stage in large if large[stage] > 4.2 * small[stage]] == []


def on_eight_threads(use):
    start = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda _: use(start.wait()), range(8)))


@pytest.mark.parametrize("runner", [loads.in_a_predictor, loads.in_functional])
def test_eight_threads_get_their_own_results_from_their_first_call(runner, flags):
    caffe_lite.set_num_threads(3)
    shared, alone = runner(), runner()
    inputs = [[floats(1 + at % 3, 2, 5 + thread, 60 * at + 1, seed=thread) for at in range(6)] for thread in range(8)]
    for arrays, results in zip(*zip(*on_eight_threads(lambda at: (inputs[at], list(map(shared, inputs[at] * 3)))))):
        for array, result in zip(arrays * 3, results, strict=True):
            assert_same(result, alone(array), 0)


def test_eight_threads_create_run_and_fetch_in_one_workspace():
    workspace.ResetWorkspace()
    workspace.FeedBlob("total", np.zeros(1000, np.float32))

    def use(thread):
        net = core.Net(f"thread {thread}")
        net.Add(["total", net.ReduceMax(f"x{thread}", f"most{thread}")], "total", broadcast=1)
        for size in range(1, 21):
            workspace.FeedBlob(f"x{thread}", np.ones(size * 999, np.float32))
            workspace.CreateNet(net, overwrite=True)
            workspace.RunNet(net, 2)
            assert np.ptp(workspace.FetchBlob("total")) == 0
            assert "total" in workspace.Blobs()

    on_eight_threads(use)
    assert (workspace.FetchBlob("total") == 8 * 20 * 2).all()
    workspace.ResetWorkspace()


@loads.forks_beside_a_thread
def test_a_predictor_works_on_both_sides_of_a_fork_while_another_thread_uses_it(python):
    code = f"""
        import os, signal, sys, threading
        sys.path.append({os.path.dirname(loads.__file__)!r})
        import caffe_lite, loads

        caffe_lite.set_num_threads(3)
        run, x = loads.in_a_predictor(), loads.floats(4, 2, 200, 200)
        want, done = run(x), threading.Event()
        thread = threading.Thread(target=lambda: [run(x) for _ in iter(done.is_set, True)])
        thread.start()
        for _ in range(5):
            if (child := os.fork()) == 0:
                signal.alarm(120)
                os._exit(not (run(x) == want).all())
            print(os.waitpid(child, 0)[1], (run(x) == want).all())
        done.set()
    """
    assert python(code).split() == ["0", "True"] * 5


def test_a_blob_and_its_views_outlive_their_workspace(flags):
    workspace.ResetWorkspace()
    workspace.FeedBlob("x", array := floats(1 << 18))
    blob = workspace.C.Workspace.current.blobs["x"]
    view = blob.tensor().data
    workspace.ResetWorkspace()
    gc.collect()
    workspace.FeedBlob("x", np.zeros_like(array))
    assert_same(blob.fetch(), array, 0)
    blob.feed(floats(1 << 19))
    assert_same(view, array, 0)
    assert not workspace.FetchBlob("x").any()
    held = flags.memory_in_use
    del blob, view
    assert flags.memory_in_use <= held - 3 * array.nbytes
    workspace.ResetWorkspace()
