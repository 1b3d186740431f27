import numpy as np
import pytest
from harness import assert_alike, assert_same
from models import EXAMPLE
from nets import Model

import caffe_lite
from caffe_lite.graph.autodiff import backward_pass
from caffe_lite.graph.describing import kind_of
from caffe_lite.observers import HistogramObserver, MinMaxObserver
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.quantization import fake_quantize
from caffe_lite.runtime.predictor import Predictor
from caffe_lite.runtime.workspace import Workspace

LABELS = {"trouser": 1, "pullover": 2, "sneaker": 7, "ankle_boot": 9}


def calibrated(observer, bits, **settings):
    """The bundled classifier's quantized net, its weights, the samples, and the float model's probabilities."""
    model = caffe_lite.load(EXAMPLE)
    images = np.concatenate([np.load(EXAMPLE / f"{name}.npy").reshape(1, 1, 28, 28) for name in LABELS])
    model.AddObserver(observer)
    (exact,) = model.run([images := images.astype(np.float32)])
    return fake_quantize(model.net, observer.ranges(**settings), bits), model.weights(), images, exact


@pytest.mark.parametrize(("observer", "settings"), [(MinMaxObserver, {}), (HistogramObserver, {"keep": 0.9999})])
def test_the_classifier_stays_close_at_8_bits(observer, settings):
    net, _, images, exact = calibrated(observer(), 8, **settings)
    predictor = Predictor((EXAMPLE / "init_net.pb").read_bytes(), net)
    (found,) = predictor.run([images])
    assert found.argmax(1).tolist() == list(LABELS.values())
    assert 0 < np.abs(found - exact).max() < 0.02
    steps = " ".join(map(kind_of, predictor.stages()[-1].graph.nodes))
    assert [each.type for each in net.op].count("FakeQuantize") == 8
    assert (steps.count("Int8Conv"), steps.count("Int8FC"), steps.count("FakeQuantize")) == (2, 2, 0)


@pytest.mark.parametrize("bits", [2, 5, 8])
@pytest.mark.parametrize("low", [0, -1])
@pytest.mark.parametrize(
    ("kind", "x", "w", "arguments"),
    [
        ("FC", (3, 20), (4, 20), {}),
        ("FCTransposed", (3, 20), (20, 4), {}),
        ("ConvTranspose", (1, 3, 5, 5), (3, 4, 2, 2), {"kernel": 2, "stride": 2}),
        ("Conv", (2, 6, 5, 5), (4, 3, 3, 3), {"kernel": 3, "pad": 1, "group": 2}),
        ("Conv", (1, 5, 5, 3), (4, 2, 2, 3), {"kernel": 2, "order": "NHWC"}),
    ],
)
def test_a_predictor_runs_it_on_integers(kind, x, w, arguments, low, bits):
    m = Model()
    m.predictor(getattr(m, kind)(m.input(*x), m.weight(*w), m.weight(4), **arguments))
    net, feeds = fake_quantize(m.net, {"data": (low, 1)}, bits), {"data": m.feeds["data"] * 3}
    predictor = Predictor(m.init, net)
    assert_alike(predictor.run(feeds)[0], Predictor(m.init, net, optimize=False).run(feeds)[0], 1e-5)
    assert any(kind_of(node).startswith("Int8") for node in predictor.stages()[-1].graph.nodes)


@pytest.mark.parametrize("source", ["input", "layer"])
def test_a_nan_is_not_rounded_to_an_integer(source):
    m = Model()
    hidden = m.FC(m.input(2, 8), m.weight(8, 8), m.weight(8))
    hidden = m.Sqrt(hidden) if source == "layer" else m.Relu(hidden)
    m.predictor(m.FC(hidden, m.weight(4, 8), m.weight(4)))
    net = fake_quantize(m.net, {"data": (-1, 1), hidden: (0, 4)})
    if source == "input":
        m.feeds["data"][0, 0] = np.inf  # which is clipped
        assert_alike(
            Predictor(m.init, net).run(m.feeds)[0], Predictor(m.init, net, optimize=False).run(m.feeds)[0], 1e-5
        )
        m.feeds["data"][1, 3] = np.nan
    with pytest.raises(RuntimeError, match="is NaN"):
        Predictor(m.init, net).run(m.feeds)
    assert np.isnan(Predictor(m.init, net, optimize=False).run(m.feeds)[0]).any()


def test_gradients_reach_every_weight_of_the_classifier_and_lower_its_loss():
    net, weights, images, _ = calibrated(MinMaxObserver(), 4)
    net.op.append(make_operator("LabelCrossEntropy", ["prob", "label"], ["losses"]))
    backward = backward_pass(net.op, {"losses": "ones"})
    net.op.extend(backward.operators)
    workspace, learnt = Workspace(), [name for name in weights if name != "data"]
    feeds = {**weights, "data": images, "label": np.int32([2, 1, 9, 7]), "ones": np.ones(4, np.float32)}
    for name, array in feeds.items():
        workspace.feed(name, array)
    losses = []
    for _ in range(10):
        workspace.run_net_once(net)
        losses.append(workspace.fetch("losses").sum())
        for name in learnt:
            gradient = workspace.fetch(backward.gradients[name])
            assert gradient.any()
            workspace.feed(name, workspace.fetch(name) - 0.002 * gradient)
    assert len(learnt) == 8
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize(
    ("kind", "x", "w", "axis", "arguments"),
    [
        ("FC", (2, 6), (4, 6), 0, {}),
        ("FCTransposed", (2, 6), (6, 4), 1, {}),
        ("Conv", (1, 5, 5, 3), (4, 2, 2, 3), 0, {"kernel": 2, "order": "NHWC"}),
        ("ConvTranspose", (1, 3, 5, 5), (3, 4, 2, 2), 1, {"kernel": 2}),
        ("ConvTranspose", (1, 5, 5, 3), (3, 2, 2, 4), 3, {"kernel": 2, "order": "NHWC"}),
    ],
)
def test_inputs_are_rounded_in_their_range_and_weights_by_output_channel(kind, x, w, axis, arguments):
    m = Model()
    plain = m.predictor(getattr(m, kind)(m.input(*x), m.weight(*w), m.weight(4), **arguments))
    weights = plain.weights()["w0"]
    steps = np.abs(weights).max(tuple(set(range(len(w))) - {axis}), keepdims=True) / 3
    rounded = {"data": np.rint(np.clip(m.feeds["data"] * 4, -3, 3)) / 4, "w0": np.rint(weights / steps) * steps}
    net = fake_quantize(m.net, {"data": (np.array([-0.75, 0]), np.array([0, 0.5]))}, bits=3)
    assert_same(
        Predictor(m.init, net, optimize=False).run(m.feeds)[0], Predictor(m.init, m.net, optimize=False).run(rounded)[0]
    )
    assert len(m.net.op) == 1


def test_new_blobs_overwrite_none_and_stay_on_their_layers_device():
    layers = [make_operator("FC", ["x", "w", "x_limit"], [name]) for name in ("w_rounded", "y")]
    layers[1].device_option.device_type = caffe2_pb2.PROTO_CUDA
    net = fake_quantize(caffe2_pb2.NetDef(op=layers), {"x": (0, 1)})
    written = [name for operator in net.op for name in operator.output]
    assert len({*written, "x", "w", "x_limit"}) == len(written) + 3
    assert [operator.device_option.device_type for operator in net.op] == [0] * 4 + [caffe2_pb2.PROTO_CUDA] * 4


def test_what_would_give_a_wrong_net_is_refused():
    net = caffe2_pb2.NetDef(op=[make_operator("FC", ["x", "w", "b"], ["y"])])
    for bad in [(0, np.inf), (np.nan, 1), (2, 1), (0, 1e39)]:
        with pytest.raises(ValueError, match="the range of 'x' must be finite and in order"):
            fake_quantize(net, {"x": bad})
    with pytest.raises(TypeError, match="such as a model's `net`, not Model"):
        fake_quantize(caffe_lite.load(EXAMPLE), {})
    with pytest.raises(ValueError, match="bits must be"):
        fake_quantize(net, {}, bits=1)
    net.op.append(make_operator("Relu", ["y"], ["x"]))
    with pytest.raises(ValueError, match="a later value than FC reads"):
        fake_quantize(net, {"x": (0, 1)})
    net.op[-1].is_gradient_op = True
    with pytest.raises(ValueError, match="has gradient operators"):
        fake_quantize(net, {})
