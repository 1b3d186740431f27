import numpy as np
import pytest

from caffe_lite.ops.execution.binding import OperatorBinder
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import brew, core, memonger, model_helper, workspace
from caffe_lite.python.memonger import AssignmentAlgorithm, LiveRange
from caffe_lite.python.models import resnet


@pytest.fixture(autouse=True)
def empty_workspace():
    workspace.ResetWorkspace()


def blobs_of(net):
    return {name for op in net.op for name in (*op.input, *op.output)}


def held(net):
    return sum(workspace.FetchBlob(name).nbytes for name in blobs_of(net))


def residual_model(scope="", is_test=False):
    model = model_helper.ModelHelper("residual")
    with core.NameScope(scope):
        builder = resnet.ResNetBuilder(model, "data", no_bias=1, is_test=is_test)
        width = 3
        for filters, stride in [(8, 1), (8, 1), (16, 2), (16, 1)]:
            width = builder.add_bottleneck(width, 4, filters, stride)
        logits = brew.fc(model, builder.prev_blob, "logits", 16 * 4 * 4, 5)
        _, loss = model.SoftmaxWithLoss([logits, "label"], ["softmax", "loss"])
        workspace.FeedBlob(core.ScopedName("data"), np.random.default_rng(0).random((6, 3, 8, 8), np.float32))
        workspace.FeedBlob(core.ScopedName("label"), np.int32([0, 1, 2, 3, 4, 0]))
    if not is_test:
        model.AddGradientOperators([loss])
    workspace.RunNetOnce(model.param_init_net)
    return model, loss


def results(net, names):
    for name in names:
        workspace.FeedBlob(name, np.float32([np.nan]))
    workspace.RunNetOnce(net)
    return [workspace.FetchBlob(name).tobytes() for name in names]


@pytest.mark.parametrize("with_shapes", [False, True])
@pytest.mark.parametrize("activations", [False, True])
def test_gradients_keep_their_bits_in_far_less_memory(activations, with_shapes):
    model, loss = residual_model("gpu_0")
    gradients, plain = list(model.param_to_grad.values()), model.Proto()
    wanted = [*gradients, loss, "gpu_0/logits", "gpu_0/softmax", "gpu_0/comp_1_conv_2_grad"]
    expected = results(plain, wanted)
    shapes = workspace.InferShapesAndTypes([model.net])[0] if with_shapes else None
    shared = memonger.share_grad_blobs(model.net, [loss], gradients, "gpu_0", wanted[-1:], activations, shapes)
    assert results(shared, wanted) == expected
    assert len([name for name in blobs_of(shared) if name.endswith("_grad")]) <= len(gradients) + 3
    assert held(shared) < 0.7 * held(plain)
    assert ("gpu_0/comp_3_conv_2" in blobs_of(shared)) != activations
    assert memonger.verify_graph_equality(plain, shared) and memonger.verify_inplace_blobs(plain, shared)


def test_another_scope_is_left_alone():
    model, loss = residual_model("gpu_10")
    assert memonger.share_grad_blobs(model.net, [loss], [], "gpu_1") == model.Proto()


def mixed_dtypes():
    net = core.Net("mixed")
    x = net.Relu("data", "x0")
    for turn in range(4):
        whole = net.Negative(net.Cast(net.Scale(x, scale=3.0), to=core.DataType.INT64))
        x = net.Sigmoid(net.Cast(whole, to=core.DataType.FLOAT), f"x{turn + 1}")
    workspace.FeedBlob("data", np.ones((64, 64), np.float32))
    return memonger.optimize_inference_fast(net, [])


def shared_gradients():
    model, loss = residual_model()
    return memonger.share_grad_blobs(model.net, [loss], model.param_to_grad.values(), "", share_activations=True)


@pytest.mark.parametrize("make", [mixed_dtypes, shared_gradients])
def test_later_runs_neither_bind_nor_allocate(make, monkeypatch):
    net = make()
    workspace.CreateNet(net)
    workspace.RunNet(net, 3)
    shared = [name for name in blobs_of(net) if name.endswith("_shared")]
    blobs = [workspace.C.Workspace.current.runtime.find_blob(name) for name in shared]
    storages = [blob.get().storage for blob in blobs]
    monkeypatch.delattr(OperatorBinder, "bind")
    workspace.RunNet(net, 2)
    assert blobs and all(blob.get().storage is storage for blob, storage in zip(blobs, storages))


def test_a_forward_resnet_needs_three_blobs():
    model, loss = residual_model(is_test=True)
    expected = results(model.net, [loss, "softmax"])
    for net in (
        memonger.optimize_inference_for_dag(model.net, ["data"]),
        memonger.optimize_inference_fast(model.Proto(), ["data"]),
    ):
        assert results(net, [loss, "softmax"]) == expected
        assert len({name for op in net.op for name in op.output} - {"loss", "softmax"}) == 3


def test_a_training_net_is_no_inference_net():
    with pytest.raises(AssertionError, match="gradient operators"):
        memonger.optimize_inference_for_dag(residual_model()[0].net, ["data"])


def tangled_net(random):
    """With reused names, state that outlives a run, aliases, and branches that name blobs from inside."""
    net, names = core.Net("tangled"), ["a", "state"]
    for index in range(25):
        first, second = random.choice(names[-5:], 2).tolist()
        output = str(random.choice(names[1:])) if random.random() < 0.2 else f"b{index}"
        kind = random.choice(["Sub", "Tanh", "Add", "Alias", "If"], p=[0.3, 0.3, 0.26, 0.07, 0.07])
        if kind == "If":
            inner = caffe2_pb2.NetDef(op=[core.CreateOperator("Negative", [first], [second])])
            net.If(["yes"], [], then_net=inner)
            continue
        getattr(net, kind)([first, second] if kind in ("Sub", "Add") else [first], [output])
        names.append(output)
    net.Add([names[-1], names[-2]], "result")
    return net.Proto()


def two_runs(net):
    workspace.ResetWorkspace()
    for name, value in {"a": np.float32([0.1, -0.7]), "state": np.float32([0.3, 0.2]), "yes": np.array(True)}.items():
        workspace.FeedBlob(name, value)
    workspace.CreateNet(net)
    workspace.RunNet(net, 2)
    return [workspace.FetchBlob(name).tolist() for name in ("result", "state", "a")]


@pytest.mark.parametrize("seed", range(25))
def test_random_nets_compute_the_same(seed):
    pytest.importorskip("networkx")
    net = tangled_net(np.random.default_rng(seed))
    expected, longest = two_runs(net), memonger.topological_sort_traversal_longest_path
    optimized = memonger.optimize_interference(net, ["state"], longest, algo=AssignmentAlgorithm.DYNAMIC_PROGRAMMING)
    memonger.verify_assignments(optimized.assignments)
    assert two_runs(optimized.net) == expected
    assert two_runs(memonger.optimize_inference_fast(net, ["state"])) == expected
    assert two_runs(memonger.release_blobs_when_used(net, {"state"})) == expected


def test_an_order_that_breaks_the_net_is_refused():
    pytest.importorskip("networkx")
    net = core.Net("chain")
    net.Relu(net.Relu("x", "y"), "z")
    with pytest.raises(ValueError, match="after those that it depends on"):
        memonger.optimize_interference(net, [], lambda graph: [1, 0])


def test_the_longest_path_goes_first():
    pytest.importorskip("networkx")
    net = core.Net("join")
    net.Add([net.Relu("p", "short"), net.Relu(net.Relu("q", "long1"), "long2")], "sum")
    graph = memonger.compute_interference_graph(net.Proto().op)
    assert graph.edges[0, 3]["deps"] == {"short"}
    assert memonger.topological_sort_traversal(graph) == [0, 1, 2, 3]
    assert memonger.topological_sort_traversal_longest_path(graph) == [1, 2, 0, 3]


def test_sizes_decide_which_blobs_meet():
    ranges = {"early": LiveRange(0, 1, 50), "small": LiveRange(2, 5, 2), "large": LiveRange(3, 5, 50)}
    usage = {
        algo: memonger.get_memory_usage(memonger.compute_assignments(ranges, [], algo)) for algo in AssignmentAlgorithm
    }
    assert usage == {AssignmentAlgorithm.GREEDY: 100, AssignmentAlgorithm.DYNAMIC_PROGRAMMING: 52}
    assert len(memonger.compute_assignments(ranges, ["early"], AssignmentAlgorithm.GREEDY)) == 3


def chain():
    net = core.Net("chain")
    for source, result in zip("abcd", "bcde"):
        net.Tanh(source, result)
    workspace.FeedBlob("a", np.zeros(10, np.float32))
    return net


def test_frees_follow_the_last_use():
    freed = memonger.release_blobs_when_used(chain().Proto(), {"c"})
    assert [f"{op.type} {op.output[0]}" for op in freed.op] == [
        *("Tanh b", "Tanh c", "Free b", "Tanh d", "Tanh e", "Free d")
    ]
    shapes, types = workspace.InferShapesAndTypes([chain()])
    assert memonger.estimate_memory_usage([freed], shapes, types, caffe2_pb2.DeviceOption()) == (
        160,
        120,
        {"Tanh": 160},
    )


def test_statistics_count_each_assignment_once():
    net = chain().Proto()
    workspace.RunNetOnce(net)
    optimized = memonger.optimize_interference(net, [], blob_sizes=memonger.collect_blob_sizes(net))
    assert memonger.compute_statistics(optimized.assignments) == (200, 160)
    assert optimized.blob_assignments.keys() == {"b", "d"}


def test_other_wiring_is_noticed():
    net, rewired = chain().Proto(), chain().Proto()
    memonger.apply_assignments(rewired, {"c": "b"})
    assert memonger.verify_graph_equality(net, rewired) and not memonger.verify_inplace_blobs(net, rewired)
    rewired.op[3].input[0] = "b"
    assert not memonger.verify_graph_equality(net, rewired)
