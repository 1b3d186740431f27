"""Each rank runs this file as a script, with the name of a function."""

import os
import signal
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from ranks import mpiexec

from caffe_lite import distributed
from caffe_lite.python import brew, core, model_helper, optimizer, workspace

VARIANTS = ["NCHW", "NHWC", "accumulated", "small buckets", "accumulated in small buckets"]


def trained(variant, rank=None):
    """The state after some steps on batches of 8, or on one rank's half of them."""
    workspace.ResetWorkspace()
    model = model_helper.ModelHelper(arg_scope={"order": "NHWC" if variant == "NHWC" else "NCHW"})
    x = brew.conv(model, "image", "conv", 3, 4, kernel=3, no_bias=True)
    x = brew.spatial_bn(model, x, "bn", 4, is_test=False, momentum=0.8, epsilon=1e-3)
    table = model.param_init_net.GaussianFill([], "table", shape=[9, 5])
    model.AddParameter(table)
    bag = model.net.SparseLengthsSum([table, "ids", "lengths"], "bag")
    x = model.net.Concat([brew.fc(model, brew.tanh(model, x, x), "fc", 4, 3), bag], ["both", "sizes"], axis=1)[0]
    model.param_init_net.set_rand_seed(rank or 0)  # so that only the broadcast makes the ranks agree
    model.AddGradientOperators([model.net.SoftmaxWithLoss([x, "label"], ["softmax", "loss"])[1]])
    with optimizer.accumulate_gradients(model, 2) if "accumulated" in variant else core.NameScope(""):
        if rank is not None:
            distributed.data_parallel(model, **({"bucket_bytes": 20} if "buckets" in variant else {}))
        optimizer.build_sgd(model, 0.1, momentum=0.9, sparse_dedup_aggregator="sum", max_gradient_norm=100)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, input_blobs=["image", "ids", "lengths", "label"])
    rng, share = np.random.default_rng(0), slice(None) if rank is None else slice(4 * rank, 4 * rank + 4)
    for _ in range(4):
        images = rng.normal(np.arange(8)[:, None, None, None], 1, (8, 3, 3, 3))  # the halves' statistics differ
        bags = [rng.integers(9, size=rng.integers(4)) for _ in range(8)][share]
        workspace.FeedBlob("image", images[share].astype(np.float32))
        workspace.FeedBlob("label", rng.integers(8, size=8, dtype=np.int32)[share])
        workspace.FeedBlob("ids", np.concatenate(bags))
        workspace.FeedBlob("lengths", np.int32([len(bag) for bag in bags]))
        workspace.RunNet(model.net)
    return {f"{variant} {name}": workspace.FetchBlob(name) for name in model.GetAllParams()}


def train():
    rank = distributed.rank()
    np.savez(f"rank{rank}", **{name: value for kind in VARIANTS for name, value in trained(kind, rank).items()})
    overlap(rank)


def overlap(rank):
    """Rank 0 stays in its backward pass until rank 1 holds the sum of the last layer's gradients."""

    def wait(inputs, outputs):
        while rank == 0 and not Path("summed").exists():
            time.sleep(0.001)
        while rank == 1 and not Path("summed").exists():
            done, sums = workspace.FetchBlob(pending)
            assert done.result() is None and sums[0].tolist() == [[1.5]]
            Path("summed").touch()

    workspace.ResetWorkspace()
    model = model_helper.ModelHelper()
    x = brew.fc(model, "x", "first", 1, 1, weight_init=("ConstantFill", {"value": 1.0}))
    model.AddGradientOperators([brew.fc(model, x, "last", 1, 1)])
    distributed.data_parallel(model, bucket_bytes=8)
    kinds = [operator.type for operator in model.Proto().op]
    assert kinds[-5:] == ["FCGradient", "AllreduceStart", "FCGradient", "AllreduceCoalesced", "AllreduceWait"]
    pending, pause = model.Proto().op[-4].output[0], core.Net("pause")
    pause.Python(wait)([], [])
    model.net.insert_op_at_idx(pause.Proto().op[0], len(kinds) - 3)
    workspace.FeedBlob("x", np.float32([[1 + rank]]))
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    assert workspace.FetchBlob("last_w_grad") == 1.5


def test_two_ranks_give_the_weights_of_one_process_with_the_doubled_batch(tmp_path):
    done = mpiexec(2, __file__, "train", folder=tmp_path)
    assert done.returncode == 0, done.stderr
    first, second = (dict(np.load(tmp_path / f"rank{rank}.npz")) for rank in range(2))
    for variant in VARIANTS:
        for name, expected in trained(variant).items():
            np.testing.assert_array_equal(first[name], second[name], name)
            np.testing.assert_allclose(first[name], expected, rtol=1e-4, atol=1e-5, err_msg=name)


def collective(kind, *arrays, outputs=None, world=None, **arguments):
    names = [f"x{index}" for index in range(len(arrays))]
    for name, array in zip(names, arrays):
        workspace.FeedBlob(name, array)
    net = core.Net("collective")
    outputs = names if outputs is None else outputs
    getattr(net, kind)([world or net.CreateCommonWorld([], "world"), *names], outputs, **arguments)
    workspace.RunNetOnce(net)
    return [workspace.FetchBlob(name).tolist() for name in outputs]


def exchange():
    rank = distributed.rank()
    assert distributed.size() == 3
    assert collective("Allreduce", np.int32([rank, 1]), np.int32([10, 0])) == [[33, 3]] * 2
    assert collective("Broadcast", np.float16([rank]), root=2) == [[2]]
    assert collective("MPIAllgather", np.full((rank, 1), rank)) == [[[1], [2], [2]]]
    assert collective("Barrier") == []
    assert collective("Reduce", np.float16([rank + 1]), root=1) == [[[1, 6, 3][rank]]]
    assert collective("Allgather", np.int32([[rank]]), np.int32([9]), outputs=["y"]) == [[0, 9, 1, 9, 2, 9]]
    shares = [[3, 6, 0], [0, 0, 0], [9, 0, 0]]
    assert collective("ReduceScatter", np.int32([1, 2, 3]), np.int32([2, 0, 1])) == [shares[rank], [2, 0, 1]]

    workspace.RunOperatorOnce(core.CreateOperator("FileStoreHandlerCreate", [], "store", path="store"))
    workspace.RunOperatorOnce(
        core.CreateOperator("CreateCommonWorld", "store", "gloo", size=3, rank=rank, engine="GLOO")
    )
    assert collective("Broadcast", np.int32([rank]), np.int32([9]), world="gloo", root=1, engine="GLOO") == [[1], [1]]

    large, before = np.arange(300_000).reshape(3, -1), (rank - 1) % 3
    for tag, values in enumerate([large + rank, np.array(rank == 1), large[:0]]):  # all send before any receives
        collective("SendTensor", values, outputs=[], dst=(rank + 1) % 3, tag=tag)
    collective("Barrier", world="gloo")
    assert collective("ReceiveTensor", outputs=["y", "src", "tag"], tag=1) == [before == 1, before, 1]
    assert collective("ReceiveTensor", outputs=["y"], src=before) == [(large + before).tolist()]
    assert collective("ReceiveTensor", outputs=["y"]) == [[]]

    if rank == 0:
        return collective("SendTensor", large, outputs=[], dst=1)  # it still arrives once this rank is ending
    assert rank == 2 or collective("ReceiveTensor", outputs=["y"], src=0) == [large.tolist()]
    with pytest.raises(RuntimeError, match="rank 0 has ended without sending it"):
        collective("ReceiveTensor", outputs=["y"], src=0)


def test_three_ranks_exchange_tensors(tmp_path):
    done = mpiexec(3, __file__, "exchange", folder=tmp_path)
    assert done.returncode == 0, done.stderr


def fail(how):
    if how == "early" and os.environ["PMI_RANK"] == "1":
        raise ValueError("before MPI starts")
    failing = distributed.rank() == 1
    if how == "late":
        with pytest.raises(RuntimeError, match="timed out") if failing else nullcontext():
            collective("Barrier", timeout_ms=10) if failing else time.sleep(100)
        return
    if failing and how != "shape":
        {"exception": lambda: 1 / 0, "exit": sys.exit, "killed": lambda: os.kill(os.getpid(), signal.SIGKILL)}[how]()
    collective("Allreduce", np.zeros(2 + failing, np.float32))


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("early", "before MPI starts"),
        ("exception", "ZeroDivisionError"),
        ("exit", "rank 1 has ended"),
        ("shape", "has other shapes"),
        ("killed", ""),
        ("late", "rank 1 exits in the middle of an exchange"),
    ],
)
def test_a_failing_rank_ends_the_job(tmp_path, how, message):
    done = mpiexec(2, __file__, "fail", how, folder=tmp_path)
    assert done.returncode != 0
    assert message in done.stderr


def test_the_optimizer_must_come_afterwards():
    model = model_helper.ModelHelper()
    model.AddGradientOperators([brew.fc(model, "x", "y", 2, 2)])
    optimizer.build_sgd(model, 0.1)
    with pytest.raises(RuntimeError, match="already updates 'y_w'; call data_parallel before the optimizer"):
        distributed.data_parallel(model)


def test_a_batch_norm_that_cannot_be_synchronised_is_refused(monkeypatch, flags):
    monkeypatch.setattr(distributed, "join", lambda: SimpleNamespace(size=2, size_on_machine=1))
    model, branch = model_helper.ModelHelper(), core.Net("branch")
    model.AddGradientOperators([brew.fc(model, "x", "y", 2, 2)])
    branch.SpatialBN(["y", "s", "b", "m", "v"], ["z", "m", "v", "saved_m", "saved_v"], is_test=0)
    model.net.If("condition", [], then_net=branch.Proto())
    with pytest.raises(RuntimeError, match=r"SpatialBN that writes 'z' is inside If.*sync_batch_norm=False"):
        distributed.data_parallel(model)
    distributed.data_parallel(model, sync_batch_norm=False)
    assert model.Proto().op[-1].type == "AllreduceCoalesced"


def test_mpi4py_without_a_library_gets_advice(python, tmp_path):
    (tmp_path / "mpi4py").mkdir()
    (tmp_path / "mpi4py" / "__init__.py").touch()
    (tmp_path / "mpi4py" / "MPI.py").write_text("raise RuntimeError('cannot load MPI library')")
    code = "from caffe_lite import distributed\ntry: distributed.size()\nexcept Exception as error: print(error)"
    assert "no usable MPI library: `pip install mpich`" in python(code)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
