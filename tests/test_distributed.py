"""Each rank runs this file as a script, with the name of a function."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from ranks import mpiexec

from caffe_lite import distributed
from caffe_lite.python import brew, core, model_helper, optimizer, workspace

VARIANTS = ["NCHW", "NHWC", "accumulated"]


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
    with optimizer.accumulate_gradients(model, 2) if variant == "accumulated" else core.NameScope(""):
        if rank is not None:
            distributed.data_parallel(model)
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


def test_two_ranks_give_the_weights_of_one_process_with_the_doubled_batch(tmp_path):
    done = mpiexec(2, __file__, "train", folder=tmp_path)
    assert done.returncode == 0, done.stderr
    first, second = (dict(np.load(tmp_path / f"rank{rank}.npz")) for rank in range(2))
    for variant in VARIANTS:
        for name, expected in trained(variant).items():
            np.testing.assert_array_equal(first[name], second[name], name)
            np.testing.assert_allclose(first[name], expected, rtol=1e-4, atol=1e-5, err_msg=name)


def collective(kind, *arrays, **arguments):
    names = [f"x{index}" for index in range(len(arrays))]
    for name, array in zip(names, arrays):
        workspace.FeedBlob(name, array)
    net = core.Net("collective")
    getattr(net, kind)([net.CreateCommonWorld([], "world"), *names], names, **arguments)
    workspace.RunNetOnce(net)
    return [workspace.FetchBlob(name).tolist() for name in names]


def exchange():
    rank = distributed.rank()
    assert distributed.size() == 3
    assert collective("Allreduce", np.int32([rank, 1]), np.int32([10, 0])) == [[33, 3]] * 2
    assert collective("Broadcast", np.float16([rank]), root=2) == [[2]]
    assert collective("MPIAllgather", np.full((rank, 1), rank)) == [[[1], [2], [2]]]
    assert collective("Barrier") == []


def test_three_ranks_exchange_tensors(tmp_path):
    done = mpiexec(3, __file__, "exchange", folder=tmp_path)
    assert done.returncode == 0, done.stderr


def fail(how):
    if how == "early" and os.environ["PMI_RANK"] == "1":
        raise ValueError("before MPI starts")
    failing = distributed.rank() == 1
    if failing and how != "shape":
        {"exception": lambda: 1 / 0, "exit": sys.exit, "crash": lambda: os._exit(3)}[how]()
    collective("Allreduce", np.zeros(2 + failing, np.float32))


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("early", "before MPI starts"),
        ("exception", "ZeroDivisionError"),
        ("exit", "rank 1 has ended"),
        ("shape", "has other shapes"),
        ("crash", ""),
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
