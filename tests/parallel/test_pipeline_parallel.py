"""The ranks of an MPI job run this file as a script."""

from functools import partial

import numpy as np
import pytest
from parallel_models import assert_alike
from ranks import mpiexec

from caffe_lite import distributed
from caffe_lite.python import brew, core, model_helper, optimizer, rnn_cell, workspace
from caffe_lite.python.parallel.pipeline import as_stage


def parameter(model, name, *shape):
    blob = model.param_init_net.GaussianFill([], name, shape=shape, std=0.5)
    model.AddParameter(blob)
    return blob


def skipping(model):
    """`a` is changed in place and skips a stage. The first stage has a view, changing state, the label and a loss."""
    net = model.net
    net.Copy("label", "read_label")
    gain = model.param_init_net.GaussianFill([], "gain", shape=[6])
    model.AddParameter(gain, "COMPUTED_PARAM")
    a = net.Mul([brew.fc(model, net.Alias("x", "view"), "fc", 4, 6), net.Negative(gain, gain)])
    a = brew.spatial_bn(model, a, "a", 6, is_test=False)
    net.Relu(a, a)
    extra = net.SumElements(net.Sqr(a), "extra", average=1)
    b = brew.fc(model, net.Dropout(a, ["dropped", "mask"], is_test=0, random_seed=5)[0], "b", 6, 6)
    net.Add([net.Tanh(b), a], b)
    scores = brew.fc(model, net.Mul([a, b], "c"), "scores", 6, 5)
    return [net.SoftmaxWithLoss([scores, "read_label"], ["softmax", "loss"])[1], extra], ["extra", "b"]


def tied(model):
    """Shared tables: dense and sparse, twice sparse, with one gradient, and no parameter. The middle has none."""
    net, table, rows, frozen = model.net, *(parameter(model, name, 5, 4) for name in ("table", "rows", "frozen"))
    noise = model.param_init_net.GaussianFill([], "noise", shape=[5, 4])
    a = net.Sum([net.Gather([each, "ids"]) for each in (table, rows, frozen, noise)], "a")
    b = net.Gather([net.Tanh(a), "order"], "b")
    c = net.Add([b, net.Gather([rows, "label"])])
    weights = net.Sum([table, noise, net.StopGradient(frozen, "constant")])
    return [net.SoftmaxWithLoss([net.MatMul([c, weights], trans_b=1), "label"], ["softmax", "loss"])[1]], ["a", "b"]


def recurrent(model):
    """Operators that keep more than tensors for their gradients."""
    net = model.net
    states = [net.ConstantFill([], name, shape=[1, 2, 3]) for name in "hc"]
    lengths = net.ConstantFill([], "lengths", shape=[2], value=3, dtype=core.DataType.INT32)
    y = net.Copy(rnn_cell.LSTM(model, "sequence", lengths, states, 4, 3, "lstm")[0], "y")
    w, branches = parameter(model, "w", 3), [core.Net("then"), core.Net("else")]
    branches[0].Mul([branches[0].Tanh(y, "inner"), w], "z")
    branches[1].Add([y, w], "z")
    z = net.If(["flag", y, w], "z", then_net=branches[0].Proto(), else_net=branches[1].Proto())
    return [net.SumElements(net.Sqr(brew.fc(model, z, "out", 3, 2, axis=2)), "loss")], ["y", "z"]


def drawn(seed, model):
    """Layers on any earlier blobs, with weights from a small pool, and with losses and cuts anywhere."""
    rng, net = np.random.default_rng(seed), model.net
    weights, blobs = [parameter(model, f"w{index}", 4, 4) for index in range(4)], ["x"]
    for index in range(9):
        product = net.MatMul([str(rng.choice(blobs[-3:])), weights[rng.integers(4)]])
        blobs.append(str(net.Tanh(net.Add([product, str(rng.choice(blobs))]), f"h{index}")))
        if rng.random() < 0.2:
            net.StopGradient(blobs[-1], blobs[-1])
    losses = [net.SumElements(net.Sqr(str(blob)), average=1) for blob in (blobs[-1], rng.choice(blobs[1:-1]))]
    return losses, [f"h{index}" for index in sorted(rng.choice(8, 2, replace=False))]


def micro_batch(step):
    rng, size = np.random.default_rng(step), 3 + step % 4
    return {
        "x": rng.normal(size=(size, 4)).astype(np.float32),
        "label": rng.integers(5, size=size, dtype=np.int32),
        "ids": rng.integers(5, size=size, dtype=np.int32),
        "order": rng.integers(size, size=size),
        "sequence": rng.normal(size=(3, 2, 4)).astype(np.float32),
        "flag": np.array([step % 3 == 0]),
    }


MOMENTUM = partial(optimizer.build_sgd, base_learning_rate=0.1, momentum=0.9, sparse_dedup_aggregator="sum")
CLIPPED = partial(optimizer.build_sgd, base_learning_rate=0.5, max_gradient_norm=0.05)
RUNS = {
    "skipping": (skipping, 5, MOMENTUM),
    "fewer micro-batches than stages": (skipping, 2, CLIPPED),
    "tied": (tied, 3, MOMENTUM),
    "tied and clipped": (tied, 1, CLIPPED),
    "recurrent": (recurrent, 4, MOMENTUM),
    **{f"drawn {seed} ": (partial(drawn, seed), 1 + seed % 4, [MOMENTUM, CLIPPED][seed % 2]) for seed in range(6)},
}


def trained(build, micro_batches, update, cut_count=None):
    """The parameters after three updates and a resumption: of one process that accumulates, or of this rank's stage."""
    model = model_helper.ModelHelper("model")
    losses, cuts = build(model)
    model.param_init_net.set_rand_seed(0)
    if cut_count is None:
        model.AddGradientOperators(losses)
        block = optimizer.accumulate_gradients(model, micro_batches)
    else:
        for fill in model.InitProto().op:  # so that only the exchange makes the holders agree
            fill.device_option.random_seed += distributed.rank() * (fill.output[0] in ("table", "noise"))
        block = distributed.pipeline(model, losses, cuts[:cut_count], micro_batches)
    with block:
        update(model)
    saved = {}
    for steps in (range(micro_batches), range(micro_batches, 3 * micro_batches)):
        workspace.ResetWorkspace()
        workspace.RunNetOnce(model.param_init_net)
        workspace.blobs.update(saved)
        workspace.CreateNet(model.net, input_blobs=micro_batch(0))
        for step in steps:
            workspace.blobs.update(micro_batch(step))
            workspace.RunNet(model.net)
        saved = {blob: workspace.FetchBlob(blob) for blob in model.GetTrainingState()}
    return {str(blob): workspace.FetchBlob(blob) for blob in model.GetAllParams()}


def on_each_rank():
    rank = distributed.rank()
    for name, run in RUNS.items():
        np.savez(f"{name}{rank}", **trained(*run, cut_count=2))
        if name == "skipping":
            assert [workspace.HasBlob(blob) for blob in ("fc_w", "b_w", "scores_w_momentum")] == [
                rank == r for r in range(3)
            ]
            assert rank or workspace.FetchBlob("extra") > 0


def test_three_stages_give_the_weights_of_one_process_that_accumulates(tmp_path):
    done = mpiexec(3, __file__, folder=tmp_path)
    assert done.returncode == 0, done.stderr
    for name, run in RUNS.items():
        found = {}
        for rank in range(3):
            for param, values in np.load(tmp_path / f"{name}{rank}.npz").items():
                np.testing.assert_array_equal(found.setdefault(param, values), values)
        expected = trained(*run)
        assert_alike(found, {param: expected[param] for param in expected if param in found or "drawn" not in name})


def test_one_stage_is_accumulation(flags):
    pytest.importorskip("mpi4py.MPI")
    assert_alike(trained(tied, 2, CLIPPED, cut_count=0), trained(tied, 2, CLIPPED), exactly=True)


@pytest.mark.parametrize(
    ("cuts", "pattern"),
    [
        (["b", "a"], "must follow the order of the net"),
        (["a", "loss"], "leave no stage empty"),
        (["a", "nothing"], "writes 'nothing'"),
        (["a", "b"], "stage 2 changes 'table', which an earlier stage would not see"),
    ],
)
def test_bad_cuts(cuts, pattern):
    model = model_helper.ModelHelper()
    tied(model)
    model.net.Clip("table", "table", max=1.0)
    model.net.Copy("loss", "loss")
    with pytest.raises(ValueError, match=pattern), as_stage(model, 0, ["loss"], cuts, 2):
        pass


def test_two_stages_cannot_share_a_reader():
    model = model_helper.ModelHelper()
    reader = model.CreateDB("reader", "db", "minidb")
    model.net.Add([model.net.TensorProtosDBInput(reader, name) for name in "ab"], "loss")
    with pytest.raises(ValueError, match="all use 'reader'"), as_stage(model, 0, ["loss"], ["a"], 2):
        pass


if __name__ == "__main__":
    on_each_rank()
