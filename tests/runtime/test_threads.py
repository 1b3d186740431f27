"""Python threads, the pool, signals and fork."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import floats, prepared, run
from loads import forks_beside_a_thread

import caffe_lite
from caffe_lite._ext import containers, cpu
from caffe_lite.proto.arguments import make_operator

PRINT_THREADS = "import caffe_lite; print(caffe_lite.get_num_threads())"
# A net that is large enough for the pool.
PROGRAM = """
    import os, signal, threading
    import numpy as np
    import caffe_lite
    from caffe_lite.python import core, workspace

    caffe_lite.set_num_threads(3)
    net = core.Net("net")
    net.Relu("x", "y")

    def works(value):
        workspace.FeedBlob("x", np.full(1 << 20, value, np.float32))
        workspace.RunNet(net)
        return bool((workspace.FetchBlob("y") == value).all())

    def works_in_a_child():
        if (child := os.fork()) == 0:
            signal.alarm(120)
            os._exit(not works(5))
        return os.waitpid(child, 0)[1] == 0

    workspace.CreateNet(net, input_blobs=["x"])
    assert works(1)
"""
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def test_threads_may_share_a_workspace(flags):
    caffe_lite.set_num_threads(2)
    workspace, net = prepared(make_operator("Add", "xx", "y"), [floats(1)])

    def use(size):
        for _ in range(30):
            workspace.feed("x", np.full(size, size, np.float32))
            net.run()
            result = workspace.fetch("y")
            assert (result == 2 * result.size).all()  # whichever thread's it is, it is whole

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(use, [1, 300, 70_000, 200_000]))


def test_threads_with_their_own_workspaces_share_the_pool(flags):
    def use(seed):
        array = floats(300_000, seed=seed)
        caffe_lite.set_num_threads(2 + seed % 3)
        return all((run("Add", [array, array])[0] == 2 * array).all() for _ in range(5))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(use, range(8)))


def test_results_do_not_depend_on_the_number_of_threads(flags):
    results = set()
    for count in (1, 2, 7):
        caffe_lite.set_num_threads(count)
        assert caffe_lite.get_num_threads() == count
        results.add(run("Sigmoid", [floats(500_003)])[0].tobytes())
    assert len(results) == 1


def test_a_run_releases_the_gil():
    """With switching by the clock off, this thread gets the GIL back only if the other lets go of it."""
    _, net = prepared(make_operator("Relu", "x", "y"), [floats(1)])
    net.run()
    runs_left = 5000

    def keep_running():
        nonlocal runs_left
        while runs_left > 0:
            net.run(10_000)
            runs_left -= 1

    thread, interval = threading.Thread(target=keep_running), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        seen, runs_left = runs_left, 0
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert seen > 0


def test_ctrl_c_ends_a_long_run_and_leaves_the_net_usable(python):
    code = """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        workspace.RunNet(net, 10**15)
    except KeyboardInterrupt:
        print(works(2))
    """
    assert python(PROGRAM + code) == "True"


@needs_fork
def test_both_sides_of_a_fork_work_after_a_run(python):
    assert python(PROGRAM + "    print(works_in_a_child(), works(2))") == "True True"


@forks_beside_a_thread
def test_the_child_of_a_fork_works_though_another_thread_was_running_the_net(python):
    code = """
    y = workspace.C.Workspace.current.runtime.get_blob("y").get()
    before = y.version
    threading.Thread(target=workspace.RunNet, args=(net, 10**15), daemon=True).start()
    while y.version < before + 3:
        threading.Event().wait(0.001)
    print(works_in_a_child(), flush=True)
    os._exit(0)
    """
    assert python(PROGRAM + code) == "True"


@pytest.mark.parametrize(("setting", "count"), [("3", "3"), (" 5,2", "5")])
def test_the_default_follows_omp_num_threads(python, setting, count):
    assert python(PRINT_THREADS, OMP_NUM_THREADS=setting) == count


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_is_otherwise_the_cpus_that_the_process_may_use(python):
    cpus = os.sched_getaffinity(0)
    assert python(PRINT_THREADS, OMP_NUM_THREADS="0") == str(min([len(cpus), *containers.core_limits()]))
    assert python(f"import os; os.sched_setaffinity(0, [{min(cpus)}]); {PRINT_THREADS}", OMP_NUM_THREADS="") == "1"


def test_quotas_of_cpu_time_are_read_from_control_groups_of_both_versions(tmp_path):
    files = {
        "groups": "4:cpuset:/a\n3:cpu,cpuacct:/old\n0::/a/b/c\n",
        "cpu/cpu.cfs_quota_us": "-1\n",
        "cpu/cpu.cfs_period_us": "100000\n",
        "cpu/old/cpu.cfs_quota_us": "400000\n",
        "cpu/old/cpu.cfs_period_us": "100000\n",
        "cpu.max": "",
        "a/cpu.max": "250000 100000\n",
        "a/b/cpu.max": "max 100000\n",
        "a/b/c/cpu.max": "5000 100000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(containers.core_limits(tmp_path / "groups", tmp_path)) == [4, 3, 1]


def test_a_quota_limits_the_usable_cores(monkeypatch):
    monkeypatch.setattr(containers, "core_limits", list)
    cores = cpu.usable_cores()
    for limits, expected in (([1000, 1], 1), ([1000], cores)):
        monkeypatch.setattr(containers, "core_limits", limits.copy)
        assert cpu.usable_cores() == expected


@pytest.mark.parametrize("count", [0, -1, 10**6])
def test_impossible_thread_counts_are_refused(count):
    with pytest.raises(ValueError, match="number of threads"):
        caffe_lite.set_num_threads(count)


@needs_fork
@pytest.mark.parametrize(("seed", "different"), [(None, 3), (7, 1)])
def test_each_process_draws_its_own_numbers_unless_they_are_seeded(python, seed, different):
    code = f"""
    import os
    from caffe_lite import functional
    from caffe_lite.python import core, workspace

    net = core.Net("net")
    net.Dropout(net.ConstantFill([], shape=[256], value=1.0), ["y", "mask"], is_test=0, random_seed={seed})
    workspace.CreateNet(net)

    def draw():
        workspace.RunNet(net)
        drawn = functional.GaussianFill(shape=[4], random_seed={seed}).numpy(), workspace.FetchBlob("mask")
        return " ".join(each.tobytes().hex() for each in drawn)

    draw()
    for _ in range(2):
        if not os.fork():
            print(draw(), flush=True)
            os._exit(0)
        os.wait()
    print(draw())
    """
    for draws in zip(*map(str.split, python(code).splitlines())):
        assert len(set(draws)) == different
