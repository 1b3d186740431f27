"""The names, shapes and operators expected here are those that Caffe2 gives."""

import numpy as np
import pytest
from harness import floats

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import brew, cnn, core, model_helper, utils, workspace
from caffe_lite.python.modeling.initializers import ExternalInitializer, Initializer, PseudoFP16Initializer
from caffe_lite.python.modeling.parameter_sharing import ParameterSharing

IMAGE = (2, 4, 6, 6)


@pytest.fixture
def model():
    workspace.ResetWorkspace()
    return model_helper.ModelHelper()


def arguments(model, index=-1):
    return utils.ArgsToDict(model.Proto().op[index].arg)


def run(model):
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)


@pytest.mark.parametrize(
    ("helper", "given", "keywords", "shape", "params"),
    [
        (brew.fc, (144, 5), {}, (2, 5), {"w": (5, 144), "b": (5,)}),
        (brew.conv, (4, 6, 3), {"pad": 1}, (2, 6, 6, 6), {"w": (6, 4, 3, 3), "b": (6,)}),
        (brew.conv, (6, 4, [3, 2]), {"order": "NHWC", "group": 2, "no_bias": 1}, (2, 2, 5, 4), {"w": (4, 3, 2, 3)}),
        (brew.conv_nd, (4, 3, [1, 2]), {}, (2, 3, 6, 5), {"w": (3, 4, 1, 2), "b": (3,)}),
        (brew.group_conv, (4, 6, 1), {"group": 2}, (2, 6, 6, 6), {"w": (6, 2, 1, 1), "b": (6,)}),
        (
            brew.group_conv_deprecated,
            (4, 6, 1),
            {"group": 2, "no_bias": True},
            (2, 6, 6, 6),
            {"gconv_0_w": (3, 2, 1, 1), "gconv_1_w": (3, 2, 1, 1)},
        ),
        (brew.conv_transpose, (4, 3, 2), {"stride": 2}, (2, 3, 12, 12), {"w": (4, 3, 2, 2), "b": (3,)}),
        (brew.elementwise_linear, (144,), {}, IMAGE, {"w": (144,), "b": (144,)}),
        (brew.prelu, (6,), {"order": "NHWC"}, IMAGE, {"slope": (6,)}),
        (brew.spatial_bn, (4,), {"is_test": False}, IMAGE, {"s": (4,), "b": (4,), "rm": (4,), "riv": (4,)}),
        (brew.spatial_gn, (6,), {"group": 2, "order": "NHWC"}, IMAGE, {"s": (6,), "b": (6,)}),
        (brew.instance_norm, (4,), {}, IMAGE, {"s": (4,), "b": (4,)}),
        (brew.layer_norm, ([6, 6],), {"axis": 2}, IMAGE, {"scale": (6, 6), "bias": (6, 6)}),
        (brew.lrn, (), {"size": 3, "alpha": 0.1, "beta": 0.5}, IMAGE, {}),
        (brew.max_pool, (), {"kernel": 2, "stride": 2}, (2, 4, 3, 3), {}),
        (brew.average_pool, (), {"global_pooling": True}, (2, 4, 1, 1), {}),
        (brew.dropout, (), {"is_test": False}, IMAGE, {}),
        (brew.transpose, (), {"axes": [1, 0, 2, 3]}, (4, 2, 6, 6), {}),
    ],
)
def test_a_layer_runs_on_the_parameters_that_it_makes(model, helper, given, keywords, shape, params):
    workspace.FeedBlob("s/x", floats(*IMAGE))
    reusing = model_helper.ModelHelper(init_params=False)
    with core.NameScope("s"):
        helper(model, "x", "y", *given, **keywords)
        helper(reusing, "x", "y", *given, **keywords)
    run(model)
    assert workspace.FetchBlob("s/y").shape == shape
    found = [(str(param), workspace.FetchBlob(param).shape) for param in model.GetAllParams()]
    assert found == [(f"s/y_{name}", size) for name, size in params.items()]
    assert (reusing.GetAllParams(), list(reusing.InitProto().op)) == (model.GetAllParams(), [])


def test_parameters_are_listed_by_tag_and_scope(model):
    with core.NameScope("a"):
        brew.spatial_bn(model, "x", "bn", 1, is_test=True)
        assert model.GetAllParams() == ["a/bn_s", "a/bn_b", "a/bn_rm", "a/bn_riv"]
    with core.NameScope("ab"):
        brew.fc(model, "x", "fc", 1, 1)
    assert (model.weights, model.biases) == (["a/bn_s", "ab/fc_w"], ["a/bn_b", "ab/fc_b"])
    assert model.GetParams("a") == ["a/bn_s", "a/bn_b"]


def test_initializers(model):
    workspace.FeedBlob("x", floats(1, 2))
    brew.fc(model, "x", "y", 2, 1, weight_init=("ConstantFill", {"value": 3.0}))
    model.create_param("half", [2], PseudoFP16Initializer("ConstantFill", value=0.5))
    model.create_param("own", [1], Initializer("GivenTensorFill", values=[7.0]))
    run(model)
    values = [value.tolist() for value in workspace.FetchBlobs(["y_w", "y_b", "half", "half_fp32", "own"])]
    assert values == [[[3, 3]], [0], [0.5, 0.5], [0.5, 0.5], [7]]
    assert workspace.FetchBlob("half").dtype == np.float16


def test_a_parameter_may_have_one_number_for_its_shape(model):
    assert [model.create_param("w", 3, ExternalInitializer()) for _ in range(2)] == ["w", "w"]
    assert (model.params, model.get_param_info("w").size) == (["w"], 3)


def test_scopes_share_parameters(model):
    with core.NameScope("top"), ParameterSharing({"b": "a", "c": "b"}):
        for name in "abc":
            with core.NameScope(name), core.NameScope("inner"):
                brew.fc(model, "x", "fc", 2, 3)
        with core.NameScope("b/inner"), pytest.raises(AssertionError, match=r"has the shape \[3, 2\], not \[4, 2\]"):
            brew.fc(model, "x", "fc", 2, 4)
    assert model.params == ["top/a/inner/fc_w", "top/a/inner/fc_b"]
    with ParameterSharing({"a": "b", "b": "a"}), core.NameScope("a"), pytest.raises(ValueError, match="leads back"):
        brew.fc(model, "x", "fc", 2, 3)


def test_the_nearest_argument_scope_wins():
    model = model_helper.ModelHelper(arg_scope={"order": "NHWC", "use_cudnn": False, "stride": 4})
    with brew.arg_scope([brew.conv, brew.max_pool], kernel=3, stride=3):
        with brew.arg_scope(brew.conv, stride=2, pad=1):
            brew.conv(model, "x", "a", 1, 1, 5, pad=2)
        brew.conv(model, "x", "b", 1, 1)
    brew.conv(model, "x", "c", 1, 1, 1)
    assert [arguments(model, index) for index in range(3)] == [
        {"order": b"NHWC", "kernel": 5, "stride": 2, "pad": 2},
        {"order": b"NHWC", "kernel": 3, "stride": 3},
        {"order": b"NHWC", "kernel": 1, "stride": 4},
    ]


def test_a_registered_helper_follows_the_scopes(model):
    def scaled(model, value, order, factor=1):
        return value * factor, order

    brew.Register(scaled)
    with brew.arg_scope(scaled, factor=3):
        assert brew.scaled(model, 2) == (6, "NCHW")
    assert brew.has_helper("scaled")
    with pytest.raises(AttributeError, match="already has scaled"):
        brew.Register(scaled)


@pytest.mark.parametrize(
    ("mistake", "kind", "pattern"),
    [
        (lambda m: brew.fc(m.net, "x", "y", 1, 1), RuntimeError, "must be a ModelHelper, not Net"),
        (lambda m: brew.dropout(m, "x", "y"), AssertionError, "needs is_test"),
        (lambda m: brew.conv(m, "x", "y", 3, 4, 1, group=2), AssertionError, "2 groups do not divide"),
        (lambda m: brew.conv(m, "x", "y", 1, 1, [1, 1, 1]), AssertionError, "conv_nd"),
        (lambda m: m.GetOptimizationParamInfo(), RuntimeError, "call AddGradientOperators first"),
        (lambda m: m.Relo, AttributeError, "did you mean Relu"),
        (lambda m: model_helper.ModelHelper(allow_not_known_ops=False).FC, AttributeError, "add it with brew"),
    ],
)
def test_mistakes(model, mistake, kind, pattern):
    with pytest.raises(kind, match=pattern):
        mistake(model)


def test_accuracy_honours_top_k(model):
    workspace.FeedBlob("scores", np.float32([[3, 2, 1], [3, 2, 1]]))
    workspace.FeedBlob("label", np.int32([1, 2]))
    accuracy = brew.accuracy(model, ["scores", "label"], "accuracy", top_k=2)
    run(model)
    assert workspace.FetchBlob(accuracy) == 0.5


def test_cond_inside_loop(model):
    for name, value in {"total": 0, "i": 0, "one": 1, "two": 2, "four": 4}.items():
        model.param_init_net.ConstantFill([], name, shape=[1], value=value, dtype=core.DataType.INT32)
    test, body, late = (model_helper.ModelHelper(name) for name in ("test", "body", "late"))
    test.LE([test.Add(["i", "one"], "i"), "four"], "go")
    late.Add(["total", "i"], "total")
    brew.cond(body, body.GT(["i", "two"], "is_late"), ["total", "i"], late)
    brew.loop(model, "go", ["go", "total", "i", "one", "two", "four"], body, test)
    run(model)
    assert workspace.FetchBlob("total") == 3 + 4


def test_the_cnn_helper_builds_what_brew_does(model):
    old = cnn.CNNModelHelper(order="NHWC", use_cudnn=False)
    old.MaxPool(old.Conv("x", "conv", 1, 2, 3, weight_init=old.MSRAInit), "pool", kernel=2)
    with brew.arg_scope([brew.conv, brew.max_pool], order="NHWC", use_cudnn=False):
        brew.max_pool(model, brew.conv(model, "x", "conv", 1, 2, 3, ("MSRAFill", {})), "pool", kernel=2)
    assert (old.Proto().op, old.InitProto().op) == (model.Proto().op, model.InitProto().op)


def test_a_predictor_net_is_cut_from_a_training_net(model):
    model.StopGradient(model.Scale("raw", "x"), "x")
    hidden = brew.fc(model, "x", "hidden", 2, 2)
    loss = model.AveragedLoss(model.SquaredL2Distance([hidden, "target"], "distance"), "loss")
    brew.dropout(model, brew.fc(model, hidden, "y", 2, 1), "dropped", is_test=False)
    model.AddGradientOperators([loss])
    device = core.DeviceOption(caffe2_pb2.CUDA, 1)
    net, params = model_helper.ExtractPredictorNet(model.Proto(), ["x"], ["y"], device, {"x": "data"}, ["target"])
    assert [(op.type, op.input[0], op.device_option) for op in net.Proto().op] == [
        ("FC", "data", device),
        ("FC", "hidden", device),
    ]
    assert params == ["hidden_w", "hidden_b", "y_w", "y_b"]
    assert (net.external_inputs, net.external_outputs) == (["data", *params], ["y"])
    with pytest.raises(ValueError, match="Dropout is in training mode"):
        model_helper.ExtractPredictorNet(model.Proto(), ["x"], ["dropped"])
    with pytest.raises(ValueError, match="depend on disabled inputs"):
        model_helper.ExtractPredictorNet(model.Proto(), ["x"], ["loss"], disabled_inputs=["target"])


def test_a_complete_net_parts_again(model):
    brew.fc(model, "x", "y", 1, 1)
    other = model_helper.ModelHelper()
    parts = other.ConstructInitTrainNetfromNet(model.GetCompleteNet())
    assert parts == (other.param_init_net, other.net)
    assert [[op.type for op in part.Proto().op] for part in parts] == [["XavierFill", "ConstantFill"], ["FC"]]


@pytest.mark.parametrize(
    ("mistake", "pattern"),
    [
        (lambda m: brew.conv(m, "x", "y", 2, 2, 3, strid=2), "brew.conv takes no keyword 'strid'; did you mean stride"),
        (lambda m: brew.fc(m, "x", "y", 2, 2, no_bias=True), "brew.fc takes no keyword 'no_bias'"),
        (lambda m: brew.dropout(m, "x", "y", rate=0.1, is_test=0), "'rate'; did you mean ratio"),
        (lambda m: brew.spatial_bn(m, "x", "y", 2, eps=0.1), "no keyword 'eps'"),
        (lambda m: brew.max_pool(m, "x", "y", kernel=2, padding=1), "no keyword 'padding'"),
        (lambda m: brew.accuracy(m, ["x", "label"], "y", topk=5), "no keyword 'topk'"),
        (lambda m: brew.arg_scope([brew.conv, brew.relu], strid=2).__enter__(), "conv, relu takes no keyword 'strid'"),
        (lambda m: m.TensorProtosDBInput([], "x", 1, "db", "minidb", shards=2), "no keyword 'shards'"),
    ],
)
def test_a_keyword_that_nothing_reads_is_an_error(mistake, pattern):
    with pytest.raises(TypeError, match=pattern):
        mistake(model := model_helper.ModelHelper())
    assert not model.params


def test_defaults_for_other_layers_and_hints_for_engines_are_taken():
    model = model_helper.ModelHelper(arg_scope={"own": 1})
    with brew.arg_scope([brew.conv, brew.relu], stride=2):
        brew.relu(model, brew.conv(model, "x", "y", 2, 2, 3, own=2, shared_buffer=1, engine="WINOGRAD"), "y")
    assert [op.type for op in model.Proto().op] == ["Conv", "Relu"]


def test_settings_reach_the_operator():
    model, device = model_helper.ModelHelper(), core.DeviceOption(1, 3)
    brew.prelu(model, "x", "y", device_option=device)
    brew.spatial_gn(model, "x", "z", 4, num_groups=2)
    prelu, norm = model.Proto().op
    assert prelu.device_option == device
    assert {given.name: given.i for given in norm.arg}["group"] == 2


def test_the_other_kinds_of_fc(model):
    x = floats(3, 6)
    workspace.FeedBlob("x", x)
    brew.packed_fc(model, "x", "packed", 6, 4, freeze_bias=True)
    brew.fc_decomp(model, "x", "low", 6, 4, rank_approx=2, bias_init=("ConstantFill", {"value": 1.0}))
    run(model)
    w, u, v = workspace.FetchBlobs(["packed_w", "low_u", "low_v"])
    assert (model.params, model.GetComputedParams()) == (["packed_w", "low_u", "low_v", "low_b"], ["packed_b"])
    np.testing.assert_allclose(workspace.FetchBlob("packed"), x @ w.T, atol=1e-6)
    np.testing.assert_allclose(workspace.FetchBlob("low"), x @ v @ u.T + 1, atol=1e-6)


def test_helpers_that_give_statistics(model):
    x = floats(*IMAGE)
    workspace.FeedBlob("x", x)
    moments = brew.moments_with_running_stats(model, "x", "m", 4)
    brew.instance_norm(model, "x", "normal", 4, is_test=True)
    run(model)
    np.testing.assert_allclose(workspace.FetchBlobs(moments), [x.mean((0, 2, 3)), x.var((0, 2, 3))], atol=1e-6)
    assert model.GetComputedParams() == ["m_rm", "m_riv"]
    assert not workspace.HasBlob("normal_sm")


def test_max_pool_with_index(model):
    workspace.FeedBlob("x", x := floats(*IMAGE))
    brew.max_pool_with_index(model, "x", "pooled", kernel=6)
    run(model)
    np.testing.assert_array_equal(workspace.FetchBlob("pooled_index").ravel(), x.reshape(8, 36).argmax(1))
