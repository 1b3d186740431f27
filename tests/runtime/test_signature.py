"""Which blobs a model takes for its inputs."""

from pathlib import Path

import numpy as np
import pytest
from harness import assert_same
from models import fill, nets, stand_in, write

import caffe_lite
from caffe_lite.cli import main
from caffe_lite.proto.arguments import make_operator
from caffe_lite.python import core, workspace
from caffe_lite.python.predictor import mobile_exporter, predictor_exporter

# `two_inputs()` as Caffe2 (torch 1.10.2) exported it, and as caffe_lite did before it recorded inputs.
STORED = Path(__file__).parent.parent / "data" / "exported"
WEIGHTS = {"gain": [[2, 3]], "w": [[1, 2], [3, 4]], "b": [0.5, 0.25], "offset": [[0]]}
X, EXTRA, Y = np.float32([[1, 10]]), np.float32([[100, 200]]), np.float32([[162.5, 326.25]])
GAIN = np.float32(WEIGHTS["gain"])


def two_inputs():
    """A weight leads it, and its last weight looks like a stand-in."""
    workspace.ResetWorkspace()
    for name, value in {**WEIGHTS, "x": X, "extra": EXTRA, "y": Y}.items():
        workspace.FeedBlob(name, np.float32(value))
    net = core.Net("two")
    hidden = net.FC([net.Mul(["gain", "x"], "s"), "w", "b"], "h")
    net.Add([net.Add([hidden, "extra"], "t"), "offset"], "y", broadcast=1)
    return net


@pytest.fixture(params=["nets", "database", "caffe2", "caffe2/model.minidb", "caffe_lite", "caffe_lite/model.minidb"])
def path(request, tmp_path):
    if request.param == "nets":
        return write(tmp_path, mobile_exporter.Export(workspace, two_inputs(), WEIGHTS))
    if request.param == "database":
        meta = predictor_exporter.PredictorExportMeta(two_inputs(), WEIGHTS, ["x", "extra"], ["y"])
        predictor_exporter.save_to_db("minidb", tmp_path / "db", meta)
        return tmp_path / "db"
    return STORED / request.param


def test_an_exported_model_takes_its_inputs_and_no_others(path):
    model = caffe_lite.load(path)
    assert list(model.expected) == model.input_names == ["x", "extra"]
    assert_same(model.run([X, EXTRA])[0], Y)
    assert_same(model.run({"x": X, "extra": EXTRA, "offset": np.float32([[1]])})[0], Y + 1)
    for inputs in ([X], {"x": X}):
        with pytest.raises(RuntimeError, match="no value was given for 'extra'"):
            model.run(inputs)
    with pytest.raises(RuntimeError, match="but 3 inputs were given"):
        model.run([X, EXTRA, X])


def test_onnx_export_keeps_every_input(path):
    onnx = pytest.importorskip("caffe_lite.onnx")
    proto = onnx.export(caffe_lite.load(path), inputs={"x": X, "extra": EXTRA})
    assert [x.name for x in proto.graph.input] == ["x", "extra"]
    with pytest.raises(ValueError, match="doesn't tell the shape of 'extra'"):
        onnx.export(caffe_lite.load(path), inputs={"x": X})


@pytest.mark.parametrize("recorded", [False, True])
def test_a_predictor_uses_no_stand_in_and_replaces_no_weight(recorded):
    init, net = mobile_exporter.Export(workspace, two_inputs(), WEIGHTS)
    if not recorded:
        del net.arg[:]
    predictor = workspace.Predictor(init, net)
    assert_same(predictor.run([X, EXTRA])[0], Y)
    for inputs in ([X], {"x": X}, [X, EXTRA, X]):
        with pytest.raises(RuntimeError, match=r"\['x', 'extra'\]"):
            predictor.run(inputs)


def test_an_exported_net_may_be_edited(tmp_path):
    init, net = mobile_exporter.Export(workspace, two_inputs(), WEIGHTS)
    init.op.append(fill("extra", EXTRA))
    assert_same(caffe_lite.load(write(tmp_path, (init, net))).run([X])[0], Y)
    net.op[0].input[1] = net.external_input[0] = "renamed"
    model = caffe_lite.load(write(tmp_path, (init, net)))
    assert list(model.expected) == ["renamed", "extra"]
    assert_same(model.run([X])[0], Y)


@pytest.mark.parametrize("record", [b"", b"3", b'[{"name": "x", "dtype": "real", "shape": []}]', b"[" * 100_000])
def test_a_corrupt_record_is_refused(tmp_path, record):
    init, net = mobile_exporter.Export(workspace, two_inputs(), WEIGHTS)
    net.arg[0].s = record
    with pytest.raises(ValueError, match=r"predict_net\.pb: the list of inputs .* is corrupt"):
        caffe_lite.load(write(tmp_path, (init, net)))


def scaled(fills, inputs):
    return nets(fills, [make_operator("Mul", ["gain", "x"], ["y"])], inputs, ["y"])


@pytest.mark.parametrize(
    "pair",
    [
        scaled([fill("gain", GAIN)], ["gain", "x"]),
        scaled([fill("gain", GAIN), stand_in("x", [1])], ["gain", "x"]),
        scaled([stand_in("x", [1, 2]), fill("gain", GAIN)], ["x", "gain"]),
    ],
)
def test_the_input_is_found_behind_a_weight(tmp_path, pair):
    model = caffe_lite.load(write(tmp_path, pair))
    assert_same(model.run([X])[0], GAIN * X)
    with pytest.raises(RuntimeError, match="no value was given for 'x'"):
        model.run({"gain": GAIN})
    with pytest.raises(RuntimeError, match="a batch must be one array"):
        model.run([X, X])


@pytest.mark.parametrize(
    "fills",
    [
        [fill("gain", GAIN), fill("x", EXTRA)],
        [fill("gain", GAIN), stand_in("x", [1, 2])],
        [stand_in("gain", [1, 2]), stand_in("x", [1, 2])],
        [stand_in("gain", [1, 2])],
    ],
)
def test_two_readings_are_an_error_until_the_inputs_are_named(tmp_path, capsys, fills):
    model = caffe_lite.load(write(tmp_path, scaled(fills, ["gain", "x"])))
    for inputs in ([X], [X, X], {}):
        with pytest.raises(RuntimeError, match=r"which of 'gain', 'x' are inputs .* give the inputs by name"):
            model.run(inputs)
    assert_same(model.run({"x": X})[0], model.weights()["gain"] * X)
    np.save(tmp_path / "x.npy", X)
    assert main(["run", str(tmp_path), "-i", str(tmp_path / "x.npy")]) == 1
    assert "which of 'gain', 'x'" in capsys.readouterr().err
    assert main(["run", str(tmp_path), "-i", f"x={tmp_path / 'x.npy'}"]) == 0
    onnx = pytest.importorskip("caffe_lite.onnx")
    with pytest.raises(ValueError, match="which of 'gain', 'x'"):
        onnx.export(model)
    assert [x.name for x in onnx.export(model, inputs={"x": X}).graph.input] == ["x"]


def test_a_stand_in_in_a_weights_place_is_a_candidate(tmp_path):
    fills = [fill("rows", X), fill("b", np.float32([1])), stand_in("x", [1, 2])]
    pair = nets(fills, [make_operator("FC", ["rows", "x", "b"], ["y"])], ["rows", "b", "x"], ["y"])
    with pytest.raises(RuntimeError, match="which of 'rows', 'x'"):
        caffe_lite.load(write(tmp_path, pair)).run([X])


def test_a_sample_that_leads_into_a_layer_is_the_input(tmp_path):
    fills = [fill("x", EXTRA), fill("w", GAIN), fill("b", np.float32([1])), fill("shift", np.float32([5]))]
    layers = [make_operator("FC", ["x", "w", "b"], ["h"]), make_operator("Add", ["h", "shift"], ["y"])]
    model = caffe_lite.load(write(tmp_path, nets(fills, layers, ["x", "w", "b", "shift"], ["y"])))
    assert model.run([X])[0].tolist() == [[38]]


def test_stored_image_sizes_are_no_weight(tmp_path):
    layer = make_operator("BBoxTransform", ["rois", "deltas", "im_info"], ["y"], {"weights": [1.0] * 4})
    pair = nets([fill("im_info", np.float32([[8, 8, 1]]))], [layer], ["rois", "deltas", "im_info"], ["y"])
    with pytest.raises(RuntimeError, match="no value was given for 'im_info'"):
        caffe_lite.load(write(tmp_path, pair)).run([np.float32([[0, 0, 20, 20]]), np.zeros((1, 4), np.float32)])


def test_a_listed_input_that_no_output_needs_may_be_left_out(tmp_path):
    net = two_inputs()
    meta = predictor_exporter.PredictorExportMeta(net, WEIGHTS, ["extra", "x"], ["s"], {"s": [1, 2]})
    predictor_exporter.save_to_db("minidb", tmp_path / "db", meta)
    for inputs in ([X], [EXTRA, X], {"x": X}):
        assert_same(caffe_lite.load(tmp_path / "db").run(inputs)[0], GAIN * X)
