"""Device memory: tensors, the pool, threads and forks."""

import copy
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import floats, strings
from numpy.testing import assert_array_equal

from caffe_lite import Blob, Storage, Tensor, gpu
from caffe_lite.gpu.pool import SMALLEST_SEGMENT, segment_size
from caffe_lite.gpu.staging import MOST_BLOCKS

X = floats(6, 50)


def on(device, array):
    tensor = Tensor(device=device)
    tensor.copy_from(array)
    return tensor


def fetched(tensor):
    return tensor.to("cpu").numpy()


@pytest.mark.parametrize(
    "array",
    [X, X.T, X[::2, ::-3], X.astype(">f4"), X.astype(np.float16), X > 0, np.int64(7), X[:0], floats(300, 300).T],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_an_array_comes_back_as_it_went(device, array):
    tensor = on(device, array)
    assert (tensor.device, tensor.shape, tensor.dtype) == (device, array.shape, array.dtype.newbyteorder("="))
    for copied in (tensor, tensor.clone(), copy.deepcopy(tensor), tensor.to("cpu").to(device)):
        assert_array_equal(fetched(copied), array)


def test_a_kind_means_its_first_card(device):
    kind = device.partition(":")[0]
    tensor = Tensor(device=kind)
    assert tensor.device == Storage(1, kind).device == device
    assert tensor.to(kind) is tensor
    assert (Blob(tensor).is_tensor(), Blob(tensor).is_tensor(kind), Blob(tensor).is_tensor("cpu")) == (
        True,
        True,
        False,
    )
    with pytest.raises(RuntimeError, match=f"'{kind}:99' is not available: the last {kind.upper()} GPU is {kind}:"):
        Tensor(device=f"{kind}:99")


def test_numpy_and_strings_are_refused(device):
    tensor = on(device, X)
    for look in (tensor.numpy, tensor.mutable_data, lambda: np.asarray(tensor)):
        with pytest.raises(TypeError, match=r"where NumPy cannot see it; to\('cpu'\) copies it"):
            look()
    with pytest.raises(TypeError, match="strings stay on the CPU"):
        tensor.copy_from(strings([b"a"]))
    assert_array_equal(fetched(tensor), X)


def test_memory_is_not_shared_across_devices(device):
    here, there = Tensor.from_numpy(X.copy()), on(device, X)
    for one, other in ((here, there), (there, here)):
        with pytest.raises(ValueError, match="cannot share the data of one on"):
            one.share_data(other)
        with pytest.raises(ValueError, match="cannot use memory on"):
            one.share_storage(other.storage, np.float32)


def test_keep_on_shrink(device, flags):
    tensor = on(device, X)
    storage = tensor.storage
    tensor.resize([2, 50])
    assert_array_equal(fetched(tensor), X[:2])
    tensor.copy_from(X)
    assert tensor.storage is storage
    flags.keep_on_shrink = False
    tensor.copy_from(X[:2])
    assert (tensor.storage is storage, tensor.capacity_nbytes) == (False, X[:2].nbytes)


def test_extending_keeps_the_rows(device):
    tensor = on(device, X)
    tensor.extend(100)
    assert_array_equal(fetched(tensor)[:6], X)


def test_a_copy_may_overlap_its_source(device):
    whole = on(device, X.ravel())
    first, second = Tensor([299], device=device), Tensor([299], device=device)
    first.share_storage(whole.storage, np.float32)
    second.share_storage(whole.storage, np.float32, 1)
    second.copy_from(first)
    second.copy_from(second)
    assert_array_equal(fetched(whole)[1:], X.ravel()[:-1])


def test_borrowed_memory_keeps_its_owner(device):
    class Owner:
        tensor = on(device, X)

    owner, borrower = Owner(), Tensor(X.shape, device=device)
    borrower.share_external_pointer(owner.tensor.data_ptr, np.float32, owner)
    alive = weakref.ref(owner)
    del owner
    assert_array_equal(fetched(borrower), X)
    assert alive()
    borrower.free_memory()
    assert not alive()


def test_between_two_cards(device):
    kind = device.partition(":")[0]
    if gpu.count(kind) < 2:
        pytest.skip("there is one card")
    moved = on(device, X).to(f"{kind}:1")
    assert moved.device == f"{kind}:1"
    assert_array_equal(fetched(moved.clone()), X)
    driver = gpu.get(device).driver
    driver.synchronize_all()
    assert driver.card_of(moved.data_ptr + 8) == 1
    with pytest.raises(gpu.GpuError):
        driver.card_of(X.ctypes.data)


def test_segment_sizes_waste_little():
    for nbytes in np.unique(np.geomspace(1, 1e11, 5000).astype(np.int64)).tolist():
        assert nbytes <= segment_size(nbytes) <= nbytes + min(max(SMALLEST_SEGMENT, nbytes // 8), 16 << 20)
        assert segment_size(segment_size(nbytes)) == segment_size(nbytes)


@pytest.mark.skipif(os.environ.get("CAFFE_LITE_GPU_POOL") == "0", reason="the pool is off")
def test_the_pool_reuses_then_frees_then_gives_up(device, stand_in):
    pool = gpu.get(device).pool
    pool.trim()
    with stand_in.free_memory(10 << 20), stand_in.counting() as counts:
        for _ in range(5):
            Storage(6 << 20, device)
        assert pool.cached_bytes >= 6 << 20
        cycle = [Storage(8 << 20, device)]
        cycle.append(cycle)
        del cycle
        kept = Storage(7 << 20, device)
        with pytest.raises(MemoryError, match=f"cannot allocate 5,242,880 bytes on {device}, which has [0-9,]+ of"):
            Storage(5 << 20, device)
    assert (counts["allocation"], kept.nbytes) == (3, 7 << 20)


@pytest.mark.parametrize("count", [3, MOST_BLOCKS + 5])
def test_uploads_wait_only_when_the_pinned_blocks_run_out(device, stand_in, count):
    gpu.get(device).synchronize()
    changing = np.zeros(100, np.float32)
    with stand_in.counting() as counts:
        tensors = [on(device, np.add(changing, 1, out=changing)) for _ in range(count)]
    assert counts["wait"] <= (count > MOST_BLOCKS)
    assert [fetched(tensor)[-1] for tensor in tensors] == list(range(1, count + 1))


def test_a_large_array_goes_in_pieces(device, monkeypatch):
    monkeypatch.setattr("caffe_lite.gpu.staging.MOST_BLOCKS", 2)
    array = np.arange(1_300_001, dtype=np.int64)
    assert_array_equal(fetched(on(device, array)), array)


def test_an_absurd_size_is_a_memory_error(device):
    with pytest.raises(MemoryError, match="cannot allocate"):
        Tensor([1 << 50], np.float32, device).allocate()


def test_threads_need_no_setting_up(device):
    with ThreadPoolExecutor(4) as pool:
        tensors = list(pool.map(lambda k: on(device, X * k).clone(), range(64)))
    for k, tensor in enumerate(tensors):
        assert_array_equal(fetched(tensor), X * k)


def test_events_time_the_stream(device):
    card = gpu.get(device)
    start = card.event()
    on(device, floats(1 << 18)).clone()
    assert card.event().seconds_since(start) > 0


def test_a_process_exits_quietly_with_nets_on_a_gpu(device, python):
    code = f"""
        import os, numpy as np
        from caffe_lite.ops.execution.devices import option_for
        from caffe_lite.python import core, workspace
        os.dup2(1, 2)
        net = core.Net("kept")
        with core.DeviceScope(option_for({device!r})):
            workspace.FeedBlob("x", np.ones(2, np.float32))
            net.Flatten("x", "y")
        workspace.CreateNet(net), workspace.RunNet(net)
    """
    assert python(code) == ""


def test_a_gpu_opened_in_a_thread_exits_quietly(device, python):
    code = f"""
        import os, threading, numpy as np, caffe_lite
        os.dup2(1, 2)
        kept = []
        thread = threading.Thread(target=lambda: kept.append(caffe_lite.Tensor.from_numpy(np.ones(2)).to({device!r})))
        thread.start(), thread.join()
        print(kept[0].to("cpu").numpy())
    """
    assert python(code) == "[1. 1.]"


@pytest.mark.parametrize("pool", ["0", "1"])
def test_a_process_exits_quietly_while_a_daemon_thread_uses_a_gpu(device, python, monkeypatch, pool):
    monkeypatch.setenv("CAFFE_LITE_GPU_POOL", pool)
    code = f"""
        import atexit, os, threading, numpy as np, caffe_lite
        os.dup2(1, 2)
        busy, tensor = threading.Semaphore(0), caffe_lite.Tensor.from_numpy(np.ones(1 << 18))

        def serve():
            while True:
                caffe_lite.from_dlpack(tensor.to({device!r})).to("cpu")
                busy.release()

        for _ in range(3):
            threading.Thread(target=serve, daemon=True).start()
        busy.acquire()
        atexit.register(lambda: print(tensor.to({device!r}).to("cpu").numpy()[0]))
    """
    assert python(code) == "1.0"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_forked_child_is_told_and_the_parent_goes_on(device, python):
    code = f"""
        import os, sys, warnings, numpy as np, caffe_lite
        warnings.simplefilter("ignore", DeprecationWarning)
        os.dup2(1, 2)
        tensor = caffe_lite.Tensor.from_numpy(np.ones(2)).to({device!r})
        if os.fork() == 0:
            for use in (lambda: tensor.to("cpu"), lambda: caffe_lite.Tensor(device={device!r})):
                try:
                    use()
                except RuntimeError as error:
                    print("does not survive a fork" in str(error))
            sys.exit()
        print(os.wait()[1], tensor.to("cpu").numpy())
    """
    assert python(code).splitlines() == ["True", "True", "0 [1. 1.]"]
