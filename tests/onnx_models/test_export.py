"""Whole nets on their way out, and back."""

import os
import re
import sys
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from harness import assert_alike, assert_same, f32, floats, i32, i64
from models import EXAMPLE
from nets import Model, label
from onnx_tools import in_onnx_runtime, onnx, saved

import caffe_lite
from caffe_lite.onnx import UnsupportedError, export, frontend
from caffe_lite.onnx.exporting import weights
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.predictor import Predictor


def agree(predictor, model, feeds):
    onnx.checker.check_model(model, full_check=True)
    for got, want in zip(in_onnx_runtime(model, feeds), predictor.run(feeds), strict=True):
        assert_alike(got, want, 1e-4)


def test_a_classifier_takes_any_batch_and_image_and_comes_back_with_its_plan(tmp_path):
    m = Model()
    x = m.Relu(m.norm(m.conv(m.input(1, 3, 16, 16), 3, 8, 3), 8))
    x = m.MaxPool(m.Mul(x, m.weight(8), broadcast=1, axis=1), kernel=3, stride=2, legacy_pad=3)
    y = m.conv(m.ChannelShuffle(m.conv(x, 8, 8, group=2), group=2), 8, 8, 3, pad=None, legacy_pad=2)
    x = m.AveragePool(m.Concat(m.Sum(x, y), x), global_pooling=1)
    native = m.predictor(m.Softmax(m.FC(m.Dropout(x, is_test=1), m.weight(5, 16), m.weight(5)), to="scores"))
    model = export(native, tmp_path / "m.onnx")
    back = caffe_lite.load(tmp_path / "m.onnx")
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    for shape in [(1, 3, 16, 16), (4, 3, 13, 10)]:
        agree(native, model, {"data": floats(*shape)})
        assert_same(back.run([floats(*shape)])[0], native.run([floats(*shape)])[0])
    own, imported = ([label(node) for node in each.stages()[-1].graph.nodes] for each in (native, back))
    assert [step for step in imported if step != "Flatten"] == own


def test_a_predictors_stand_in_is_no_constant():
    predictor = Predictor(*((EXAMPLE / name).read_bytes() for name in ("init_net.pb", "predict_net.pb")))
    agree(predictor, export(predictor), {"data": np.load(EXAMPLE / "sneaker.npy")})


@pytest.mark.parametrize("seed", range(40))
def test_random_windows_on_images_of_free_sizes(seed):
    m, rng = Model(), np.random.default_rng(seed)
    kernel, stride, legacy = map(int, (rng.integers(2, 5), rng.integers(1, 3), rng.integers(4)))
    window = {"stride": stride, "legacy_pad": legacy, "pad": int(rng.integers(kernel)) * (legacy in (0, 3))}
    x, kind = m.input(1, 2, 9, 9), ["MaxPool", "AveragePool", "Conv"][seed % (2 if legacy == 3 else 3)]
    native = m.predictor(
        m.conv(x, 2, 3, kernel, **window) if kind == "Conv" else getattr(m, kind)(x, kernel=kernel, **window)
    )
    model = export(native)
    for sizes in rng.integers(4, 12, (3, 2)):
        agree(native, model, {"data": floats(2, 2, *sizes)})


def test_a_bag_tells_its_inputs_types_and_takes_empty_segments():
    m = Model()
    native = m.predictor(m.SparseLengthsMean(m.weight(9, 4), "ids", "lengths"))
    model = export(native)
    for lengths in ([2, 0, 5], [0, 0], []):
        agree(native, model, {"ids": np.arange(sum(lengths), dtype=np.int64), "lengths": i32(lengths)})


def detector(score_thresh):
    m = Model()
    x = m.input(1, 4, 6, 7)
    m.init.op.append(make_operator("ConstantFill", [], ["im_info"], {"shape": [1, 3]}))
    anchors = m.GivenTensorFill(shape=[2, 4], values=[-8.0, -8, 23, 23, -20, -4, 35, 19])
    rois = m.GenerateProposals(m.conv(x, 4, 2), m.conv(x, 4, 8), "im_info", anchors, to=["rois", "_"], min_size=2.0)
    features = m.RoIAlign(x, rois, spatial_scale=1 / 16, pooled_h=2, pooled_w=2)
    scores, deltas = (m.FC(features, m.weight(count, 16), m.weight(count)) for count in (3, 12))
    boxes = m.BBoxTransform(rois, deltas, "im_info", to=["moved", "splits"], weights=[10.0, 10, 5, 5])
    m.BoxWithNMSLimit(
        m.Softmax(scores),
        boxes,
        "splits",
        to=["scores", "boxes", "classes"],
        score_thresh=score_thresh,
        detections_per_im=5,
    )
    masks = caffe2_pb2.NetDef(op=[make_operator("RoIAlign", [x, "boxes"], ["masks"], {"spatial_scale": 1 / 16})])
    m.ConstantFill(shape=[1], to="masks")
    m.If(m.IsEmpty("boxes"), then_net=caffe2_pb2.NetDef(), else_net=masks)
    return m.predictor("scores", "boxes", "classes", "masks")


@pytest.mark.parametrize("score_thresh", [0.05, 1.0])
def test_a_detector_with_a_branch_takes_any_number_of_images(score_thresh):
    native = detector(score_thresh)
    model = export(native)
    assert {node.domain for node in model.graph.node} == {""}
    for images, size in [(1, (6, 7)), (3, (4, 5))]:
        feeds = {"data": floats(images, 4, *size), "im_info": f32([[90, 100, 1], [60, 70, 2], [64, 80, 1]])[:images]}
        agree(native, model, feeds)
        assert len(native.run(feeds)[0]) == 5 * images * (score_thresh < 1)


def test_all_that_cannot_be_expressed_is_listed_and_no_file_is_touched(tmp_path):
    m = Model()
    x = m.NanCheck(m.NanCheck(m.input(2, 4), to="first"))
    m.BBoxTransform(m.Relu(x), x, x, to="boxes", rotated=1)
    m.Add(count := m.weight(1), count, to=count)
    (tmp_path / "m.onnx").write_text("old")
    with pytest.raises(UnsupportedError) as caught:
        export(m.predictor("boxes", count), tmp_path / "m.onnx")
    for words in ["NanCheck: ONNX cannot .*'first', and 1 more", "BBoxTransform: rotated", "a weight: the net changes"]:
        assert re.search(words, str(caught.value))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("m.onnx", "old")]


def test_inputs_that_the_net_does_not_describe_need_a_shape():
    m = Model()
    native = m.predictor(m.Transpose(m.input(2, 3)))
    with pytest.raises(ValueError, match="doesn't tell the shape of 'data'"):
        export(native)
    with pytest.raises(ValueError, match="has no input 'x'"):
        export(native, inputs={"x": (2, 3)})
    agree(native, export(native, inputs={"data": i64([[1, 2, 3]])}), {"data": i64([[1, 2, 3], [4, 5, 6]])})


def test_outputs_may_be_inputs_weights_or_each_other():
    m = Model()
    x = m.Relu(m.input(2, 3), to="data")
    native = m.predictor(x, m.Copy(x, to="twin"), m.weight(2), m.input(2, name="through"))
    agree(native, export(native, inputs=m.feeds), m.feeds)


def test_a_write_through_an_alias_is_refused():
    m = Model()
    x = m.Relu(m.input(2, 3))
    m.Negative(m.Alias(x, to="same"), to="same")
    with pytest.raises(UnsupportedError, match="Alias: a blob that shares memory"):
        export(m.predictor(x), inputs=m.feeds)


def test_random_operators_keep_their_distributions():
    m = Model()
    x = m.input(100, 100)
    native = m.predictor(
        m.UniformFill(x, min=2.0, max=4.0), m.GaussianFill(x, mean=1.0, std=3.0), m.Dropout(x, is_test=0, ratio=0.25)
    )
    uniform, normal, dropped = in_onnx_runtime(export(native, inputs=m.feeds), m.feeds)
    found = [uniform.min(), uniform.max(), normal.mean(), normal.std(), 10 * (dropped == 0).mean()]
    np.testing.assert_allclose(found, [2, 4, 1, 3, 2.5], atol=0.3)


def test_weights_too_large_for_one_message_go_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "LARGEST_MESSAGE", 1000)
    native, x = caffe_lite.load(EXAMPLE), floats(2, 1, 28, 28)
    export(native, tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").stat().st_size < (tmp_path / "m.onnx.data").stat().st_size
    assert_alike(in_onnx_runtime(tmp_path / "m.onnx", {"data": x})[0], native.run([x])[0], 1e-4)
    assert_same(caffe_lite.load(tmp_path / "m.onnx").run([x])[0], native.run([x])[0])


@pytest.mark.parametrize("renames", range(5))
def test_a_model_and_its_data_are_replaced_together(tmp_path, monkeypatch, renames):
    monkeypatch.setattr(weights, "LARGEST_MESSAGE", 1000)
    path, x, results, replace = tmp_path / "m.onnx", floats(1, 40), [], os.replace
    left = iter(range(renames))

    def dying(source, target):
        if next(left, None) is None:
            sys.exit()
        replace(source, target)

    for seed in range(2):
        m, random = Model(), np.random.default_rng(seed)
        w, b = (m.given(random.normal(size=shape).astype(np.float32)) for shape in ((40, 40), (40,)))
        predictor = m.predictor(m.FC(m.input(1, 40), w, b))
        results.append(predictor.run([x])[0])
        with monkeypatch.context() as patch, suppress(SystemExit):
            patch.setattr(os, "replace", dying if seed else replace)
            export(predictor, path)
    assert_same(caffe_lite.load(path).run([x])[0], results[renames >= 2])
    export(predictor, path)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["m.onnx", "m.onnx.data"]


def test_the_frontend_fixes_the_given_types(tmp_path):
    m = Model()
    native = m.predictor(m.conv(m.input(2, 3, 5, 5), 3, 4, 3))
    model = frontend.caffe2_net_to_onnx_model(m.net, m.init, {"data": (onnx.TensorProto.FLOAT, (2, 3, 5, 5))})
    assert caffe_lite.load(saved(model, tmp_path)).expected["data"].shape == (2, 3, 5, 5)
    agree(native, model, m.feeds)


def peak_of(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_memory_grows_as_the_layers_do():
    def peak(layers):
        m = Model()
        x = m.input(1, 2)
        for _ in range(layers):
            x = m.FC(x, m.weight(2, 2), m.weight(2))
        predictor = m.predictor(x)
        return peak_of(lambda: export(predictor))

    peak(1)
    assert peak(400) < 5 * peak(100)


def test_weights_beside_the_model_are_written_without_a_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "LARGEST_MESSAGE", 1000)
    m = Model()
    predictor = m.predictor(m.FC(m.input(1, 1000), m.weight(1000, 1000), m.weight(1000)))
    assert peak_of(lambda: export(predictor, tmp_path / "m.onnx")) < 1_000_000
    assert_alike(in_onnx_runtime(tmp_path / "m.onnx", m.feeds)[0], predictor.run(m.feeds)[0], 1e-4)


def test_a_shared_weight_that_is_rearranged_is_stored_once():
    m = Model()
    x, w = m.input(1, 4, 4, 3), m.weight(3, 1, 1, 3)
    for _ in range(3):
        x = m.Conv(x, w, kernel=1, order="NHWC")
    model = export(predictor := m.predictor(x))
    assert len(model.graph.initializer) == 1
    agree(predictor, model, m.feeds)


def test_the_file_is_the_message_that_is_returned(tmp_path):
    model = export(caffe_lite.load(EXAMPLE), tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx") == model == export(caffe_lite.load(EXAMPLE))
