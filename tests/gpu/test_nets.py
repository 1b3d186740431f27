"""Caffe2's ways of naming a device, copies between devices, and operators without a kernel."""

import gc

import numpy as np
import pytest
from cards import net_on, workspace_on
from harness import floats, i32, strings
from numpy.testing import assert_array_equal

from caffe_lite import gpu
from caffe_lite.ops.execution import gpu_launches
from caffe_lite.ops.execution.devices import option_for
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.python import core, utils, workspace

X = floats(4, 5)


def devices_of(space, *names):
    return [space.get_blob(name).get().device for name in names]


@pytest.fixture
def current():
    workspace.ResetWorkspace()
    yield workspace.Workspace.current.runtime
    workspace.ResetWorkspace()


@pytest.fixture
def no_kernels(monkeypatch):
    monkeypatch.setattr(gpu_launches, "find_binding", lambda name: None)


def test_memory_statistics_follow_the_pool(device, current):
    pool, nbytes = gpu.get(device).pool, 64 << 20
    gc.collect()
    pool.trim()
    before = utils.GetGPUMemoryUsageStats()["total"]
    current.feed("x", np.zeros(nbytes, np.uint8), option_for(device))
    assert utils.GetGPUMemoryUsageStats()["total"] == before + nbytes
    current.remove_blob("x")
    pool.trim()
    after = utils.GetGPUMemoryUsageStats()
    assert after["total"] == before <= after["max_total"] - nbytes


def test_injected_copies_let_cpu_operators_read_and_write_what_is_on_a_card(device, current):
    net = core.Net("net")
    net.Negative(net.Relu("x", "y", device_option=option_for(device)), "y")
    workspace.FeedBlob("x", X)
    workspace.RunNetOnce(core.InjectCrossDeviceCopies(net)[0])
    assert_array_equal(workspace.FetchBlob("y"), -np.maximum(X, 0))
    assert devices_of(current, "y") == [device]


def test_what_the_workspace_tells_of_gpus(device):
    assert (workspace.GetCUDAVersion() > 10000) == workspace.has_cuda_support
    assert workspace.has_gpu_support
    assert workspace.NumGpuDevices() == len(workspace.GetGpuPeerAccessPattern()) > 0
    assert (workspace.GpuDeviceType == caffe2_pb2.CUDA) == workspace.has_cuda_support
    free, total = workspace.GetGPUMemoryInfo(0)
    assert 0 < free <= total == workspace.GetDeviceProperties(0)["totalGlobalMem"]


def test_a_device_scope_places_feeds_and_operators(device, current):
    with core.DeviceScope(option_for(device)):
        workspace.FeedBlob("x", X)
        workspace.FeedBlob("words", np.array(["a", "b"]))
        workspace.RunOperatorOnce(core.CreateOperator("Flatten", "x", "y", axis=0))
    assert devices_of(current, "x", "y", "words") == [device, device, "cpu"]
    assert_array_equal(workspace.FetchBlob("y"), X.reshape(1, -1))
    workspace.FeedBlob("x", X)
    assert devices_of(current, "x") == ["cpu"]


@pytest.mark.parametrize(("there", "back"), [("CopyCPUToGPU", "CopyGPUToCPU"), ("CopyFromCPUInput", "EnsureCPUOutput")])
def test_copies_and_their_gradients(device, current, there, back):
    net = core.Net("copies")
    with core.DeviceScope(option_for(device)):
        getattr(net, back)(getattr(net, there)("x", "y"), "z")
    net.AddGradientOperators({net.GetBlobRef("z"): core.BlobReference("z_grad")})
    workspace.FeedBlob("x", X)
    workspace.FeedBlob("z_grad", -X)
    workspace.RunNetOnce(net)
    assert devices_of(current, "y", "z", "y_grad", "x_grad") == [device, "cpu", device, "cpu"]
    assert_array_equal(workspace.FetchBlobs(["z", "x_grad"]), [X, -X])


def test_a_copy_in_place_moves_the_blob(device):
    space = workspace_on("cpu", x=X, like=X)
    for kind, inputs, where in [
        ("CopyCPUToGPU", ["x"], device),
        ("CopyGPUToCPU", ["x"], "cpu"),
        ("Copy", ["x"], device),
        ("CopyOnDeviceLike", ["x", "like"], "cpu"),
    ]:
        space.run_net_once(net_on(device, make_operator(kind, inputs, ["x"])))
        assert devices_of(space, "x") == [where]
        assert_array_equal(space.fetch("x"), X)


def test_an_operator_on_the_cpu_refuses_a_gpus_tensor(device):
    space = workspace_on("cpu", x=X)
    net = space.make_net(net_on("cpu", make_operator("Relu", ["x"], ["y"])))
    net.run()
    space.feed("x", X, option_for(device))
    with pytest.raises(RuntimeError, match=rf"Relu .*input 'x' is on {device}, but the operator runs on the CPU"):
        net.run()


def test_shared_memory_stays_shared(device):
    space = workspace_on(device, a=X, b=X[0])
    coalesce, alias = make_operator("UnsafeCoalesce", "ab", ["a", "b", "all"]), make_operator("Alias", "b", ["same"])
    space.run_net_once(net_on(device, coalesce, alias))
    assert_array_equal(space.fetch("all"), np.concatenate([X.ravel(), X[0]]))
    space.feed("all", np.arange(25, dtype=np.float32), option_for(device))
    assert_array_equal(space.fetch("same"), np.arange(20, 25))


def test_the_fallback_says_so_once_and_copies_a_weight_once(device, stand_in, no_kernels):
    space = workspace_on(device, x=X, w=X)
    net = space.make_net(net_on(device, make_operator("Add", ["x", "w"], ["x"])))
    with pytest.warns(gpu.FallbackWarning, match="^Add has no GPU kernel, so") as caught, stand_in.counting() as counts:
        net.run(3)
    assert (len(caught), counts["download"], counts["upload"]) == (1, 4, 3)
    assert devices_of(space, "x") == [device]
    assert_array_equal(space.fetch("x"), X + X + X + X)


@pytest.mark.filterwarnings("ignore::caffe_lite.gpu.FallbackWarning")
def test_the_fallback_words_errors_and_keeps_strings_on_the_cpu(device, no_kernels):
    space = workspace_on(device, words=strings([b"a", b"b"]), at=i32([1, 1, 0]), wrong=i32([2]))
    space.run_net_once(net_on(device, make_operator("Gather", ["words", "at"], ["y"])))
    assert space.fetch("y").tolist() == [b"b", b"b", b"a"]
    with pytest.raises(RuntimeError, match=r"^Gather \([^(]*\): 'wrong': "):
        space.run_net_once(net_on(device, make_operator("Gather", ["words", "wrong"], ["y"])))


def test_an_iteration_count_stays_on_the_cpu(device):
    space = workspace_on("cpu", iteration=np.array([4]))
    space.run_net_once(net_on(device, make_operator("Iter", ["iteration"], ["iteration"])))
    assert (devices_of(space, "iteration"), space.fetch("iteration").tolist()) == (["cpu"], [5])


def test_an_operator_on_blobs_is_lent_copies(device):
    space = workspace_on(device, x=X)
    tensor = space.get_blob("x").get()
    with pytest.warns(gpu.FallbackWarning, match="^Summarize has no GPU kernel"):
        space.run_net_once(net_on(device, make_operator("Summarize", ["x"], ["y"])))
    assert (space.get_blob("x").get() is tensor, devices_of(space, "y")) == (True, [device])
    assert space.fetch("y")[:2].tolist() == [X.min(), X.max()]


@pytest.mark.parametrize("condition", [True, False])
def test_branches_run_on_their_operators_device(device, condition):
    branches = {
        name: caffe2_pb2.NetDef(op=[make_operator("Flatten", ["x"], ["y"], {"axis": axis})])
        for name, axis in (("then_net", 0), ("else_net", 2))
    }
    space = workspace_on(device, x=X, condition=np.array([condition]))
    net = caffe2_pb2.NetDef(op=[make_operator("If", ["condition"], [], branches)], device_option=option_for(device))
    space.run_net_once(net)
    assert (devices_of(space, "y"), space.fetch("y").shape) == ([device], (1, 20) if condition else (20, 1))


def test_saving_and_loading(device, tmp_path):
    file = {"db": str(tmp_path / "saved"), "db_type": "minidb", "absolute_path": 1}
    workspace_on(device, x=X).run_net_once(net_on("cpu", make_operator("Save", ["x"], [], file)))
    for where, keep, expected in (("cpu", 0, "cpu"), ("cpu", 1, device), (device, 0, device)):
        space = workspace_on("cpu")
        space.run_net_once(net_on(where, make_operator("Load", [], ["x"], {**file, "keep_device": keep})))
        assert devices_of(space, "x") == [expected]
        assert_array_equal(space.fetch("x"), X)


@pytest.mark.parametrize(("kind", "times"), [("Blobs", 1), ("Blobs", 2), ("Rebatching", 1)])
def test_records_come_out_of_a_queue_on_the_device(device, kind, times):
    if kind == "Blobs":
        put = make_operator("EnqueueBlobs", "qx", "x")
        take = make_operator("SafeDequeueBlobs", "q", "y_", {"num_records": times})
    else:
        put = make_operator("EnqueueRebatchingQueue", "qx", "", {"enqueue_batch": 1})
        take = make_operator("DequeueRebatchingQueue", "q", "y", {"num_elements": len(X)})
    create, spoil = make_operator(f"Create{kind}Queue", "", "q", {"capacity": 9}), make_operator("Relu", "x", "x")
    space = workspace_on(device, x=X)
    space.run_net_once(net_on(device, create, *[put] * times, spoil, take))
    assert devices_of(space, "y") == [device]
    assert_array_equal(space.fetch("y"), np.tile(X, (times, 1)))
