import numpy as np
import pytest
from harness import floats
from identical import assert_identical
from int8_cases import Y, after, assert_rounded, bias, coded, net_of, real

import caffe_lite
from caffe_lite.cli import main
from caffe_lite.graph.describing import kind_of
from caffe_lite.ops.stored.fills import add_int8_fill
from caffe_lite.proto.arguments import make_operator
from caffe_lite.python import core, workspace
from caffe_lite.python.predictor import mobile_exporter, predictor_exporter
from caffe_lite.runtime.predictor import Predictor

X, W, B = coded(3, 20), coded(4, 20, scale=2**-9, zero=131), bias(4, 2**-14)
CODING = {"Y_scale": X.scale, "Y_zero_point": X.zero_point}
QUANTIZE, FC = make_operator("Int8Quantize", ["x"], ["q"], CODING), make_operator("Int8FC", "qwb", "r", Y)
DEQUANTIZE = make_operator("Int8Dequantize", ["r"], ["y"])
NET = net_of(QUANTIZE, FC, DEQUANTIZE, inputs="xwb", outputs="y")


def product(x=X, w=W, b=B):
    return real(x).astype(float) @ real(w).T + real(b)


def rounded(values):
    return (np.clip(np.rint(values * 16) + 90, 0, 255) - 90) / 16


def init_net():
    add_int8_fill(net := net_of(), "w", W)
    add_int8_fill(net, "b", B)
    return net


def on(engine, kind, inputs, outputs, **arguments):
    definition = make_operator(kind, inputs, outputs, arguments)
    definition.engine = engine
    return definition


def assert_equal(got, want):
    assert_identical(got.data, want.data)
    assert got[1:] == want[1:]


@pytest.fixture(autouse=True)
def empty_workspace():
    workspace.ResetWorkspace()


def test_blobs_are_copied_in_and_out():
    fed = workspace.Int8Tensor(X.data.copy(), X.scale, X.zero_point)
    workspace.FeedBlob("x", fed)
    fed.data[:] = workspace.FetchBlob("x").data[:] = 0
    assert_equal(workspace.FetchInt8Blob("x"), X)
    assert_identical(workspace.FetchInt8BlobRealVal("x"), real(X))
    assert workspace.GetBlobSizeBytes("x") == 60
    workspace.FeedBlob("x", real(X))
    with pytest.raises(AssertionError, match="'x' is not an Int8 tensor"):
        workspace.FetchInt8Blob("x")


@pytest.mark.parametrize("bad", [{"data": real(X)}, {"scale": np.nan}, {"zero_point": -1}, {"zero_point": 0.5}])
def test_a_bad_int8_tensor_is_not_fed(bad):
    with pytest.raises(RuntimeError, match="cannot feed blob 'x'"):
        workspace.FeedBlob("x", X._replace(**bad))
    assert not workspace.HasBlob("x")


# As Caffe2 serializes [[5, 8]] with scale 0.5 and zero point 3.
SERIALIZED = bytes.fromhex(
    "0a0171120d496e743854656e736f724350552a2308010802100819000000000000e03f2100000000000008402800"
)
SERIALIZED += bytes.fromhex("320205083a01714006")


def test_caffe2s_form_is_read_and_written():
    workspace.DeserializeBlob("q", SERIALIZED)
    assert_equal(workspace.FetchBlob("q"), workspace.Int8Tensor(np.uint8([[5, 8]]), 0.5, 3))
    parse = caffe_lite.proto.caffe2_pb2.BlobProto.FromString
    assert parse(workspace.SerializeBlob("q")) == parse(SERIALIZED)
    with pytest.raises(RuntimeError, match="don't fill its shape"):
        workspace.DeserializeBlob("q", SERIALIZED.replace(b"\x08\x02", b"\x08\x03"))


def test_save_and_load(tmp_path):
    where, blobs = (
        {"db": str(tmp_path / "db"), "db_type": "minidb", "absolute_path": 1},
        {"w": W, "b": B, "e": coded(0)},
    )
    after([make_operator("Save", blobs, [], where)], **blobs)
    loaded = after([make_operator("Load", [], blobs, where)])
    for name, want in blobs.items():
        assert_equal(loaded.fetch(name), want)


def test_a_workspace_follows_new_sizes_codings_and_weights():
    space = after([], q=X, w=W, b=B)
    net = space.make_net(net_of(FC))
    for turn in range(5):
        x = coded(turn + 1, 20, scale=2.0 ** -(5 + turn // 3), zero=120 + turn // 2, seed=turn)
        w, b = coded(4, 20, scale=2**-9, seed=turn // 2), bias(4, x.scale * 2**-9)
        for name, value in {"q": x, "w": w, "b": b}.items():
            space.feed(name, value)
        net.run()
        assert_rounded(space.fetch("r"), product(x, w, b), *Y.values())


def test_the_default_engine_goes_by_the_scales_of_the_factors_for_the_bias():
    assert_rounded(after([FC], q=X, w=W, b=B._replace(scale=1)).fetch("r"), product(), *Y.values())


@pytest.mark.parametrize("optimize", [True, False])
def test_a_predictor_runs_integer_layers_and_takes_other_weights(optimize):
    predictor, other = Predictor(init_net(), NET, optimize=optimize), coded(4, 20, scale=W.scale, seed=1)
    np.testing.assert_array_equal(predictor.run([real(X)])[0], rounded(product()))
    assert ("Int8FC" in [kind_of(node) for stage in predictor.stages() for node in stage.graph.nodes]) == optimize
    assert (predictor.input_names, predictor.weights()) == (["x"], {})
    np.testing.assert_array_equal(predictor.run({"x": real(X), "w": other})[0], rounded(product(w=other)))
    np.testing.assert_array_equal(predictor.run([real(X)])[0], rounded(product()))


def test_a_predictor_takes_and_gives_int8_tensors():
    assert_rounded(Predictor(init_net(), net_of(FC, inputs="qwb", outputs="r")).run([X])[0], product(), *Y.values())
    assert_equal(Predictor(b"", net_of(QUANTIZE, inputs="x", outputs="q")).run([real(X)])[0], X)


def test_int8_operators_in_a_branch():
    branch = make_operator("If", ["c"], [], {"then_net": net_of(FC)})
    predictor = Predictor(init_net(), net_of(QUANTIZE, branch, DEQUANTIZE, inputs="xcwb", outputs="y"))
    np.testing.assert_array_equal(predictor.run([real(X), np.array(True)])[0], rounded(product()))


@pytest.mark.parametrize(
    ("operators", "cause"),
    [
        ([make_operator("Relu", "q", "y")], "Relu.*'q' holds Int8TensorCPU"),
        ([FC, DEQUANTIZE], r"Int8FC \(operator 1.*20"),
    ],
)
def test_an_error_names_the_operator_as_written(operators, cause):
    with pytest.raises(RuntimeError, match=cause):
        Predictor(init_net(), net_of(QUANTIZE, *operators, inputs="x", outputs="y")).run([floats(3, 7)])


def test_an_exported_model_is_loaded_and_inspected(tmp_path, capsys):
    for name, value in {"x": real(X), "w": W, "b": B}.items():
        workspace.FeedBlob(name, value)
    for name, net in zip(("init_net.pb", "predict_net.pb"), mobile_exporter.Export(workspace, NET, ["w", "b"])):
        (tmp_path / name).write_bytes(net.SerializeToString())
    np.testing.assert_array_equal(caffe_lite.load(tmp_path).run(real(X))[0], rounded(product()))
    for options in ([], ["--optimized"]):
        assert not main(["inspect", str(tmp_path), "--shape", "3,20", *options])
        shown = capsys.readouterr().out
        assert all(text in shown for text in ("84 values, 96 B", "Int8FC", "every operator"))


def test_an_exported_database_is_loaded(tmp_path):
    for name, value in {"x": real(X), "w": W, "b": B}.items():
        workspace.FeedBlob(name, value)
    meta = predictor_exporter.PredictorExportMeta(NET, ["w", "b"], ["x"], ["y"], shapes={"y": [3, 4]})
    predictor_exporter.save_to_db("minidb", str(tmp_path / "model"), meta)
    np.testing.assert_array_equal(caffe_lite.load(tmp_path / "model").run(real(X))[0], rounded(product()))


def test_no_rows():
    assert Predictor(init_net(), NET).run([real(X)[:0]])[0].shape == (0, 4)
    assert after([QUANTIZE, FC], x=real(X)[:0], w=W, b=B).fetch("r").data.shape == (0, 4)


def test_operators_as_functions():
    functional = caffe_lite.functional
    np.testing.assert_array_equal(functional.Int8Dequantize(functional.Int8FC(X, W, B, **Y)), rounded(product()))


@pytest.mark.parametrize("engine", ["DNNLOWP", "DNNLOWP_ACC16", "DNNLOWP_ROWWISE"])
@pytest.mark.parametrize("packed", [False, True])
def test_dnnlowp_quantizes_float_inputs_and_weights_by_their_ranges(engine, packed):
    x, w = coded(3, 20), coded(4, 20, scale=2**-9)
    x.data[0, :2] = w.data[:, :2] = 0, 255
    weights = real(w) * np.float32([[1], [2**-10 if "ROWWISE" in engine else 1], [1], [1]])
    packing = [on(engine, "Int8FCPackWeight", "wb", "p")]
    fc = on(engine, "FC", "xpp" if packed else "xwb", "y", dequantize_output=1)
    fed, want = {"w": weights, "b": np.zeros(4, np.float32)}, real(x).astype(float) @ weights.T
    np.testing.assert_allclose(after([*packing, fc], x=real(x), **fed).fetch("y"), want, rtol=1e-6)
    fills = [make_operator("GivenTensorFill", [], [name], {"shape": v.shape, "values": v}) for name, v in fed.items()]
    predictor = Predictor(net_of(*fills, *packing), net_of(fc, inputs="x", outputs="y"))
    np.testing.assert_allclose(predictor.run([real(x)])[0], want, rtol=1e-6)
    assert "Int8FC" in [kind_of(node) for node in predictor.stages()[0].graph.nodes]


def test_dnnlowp_sees_float_weights_change():
    space = after([], x=X, b=np.zeros(4, np.float32), w=real(W))
    net = space.make_net(net_of(on("DNNLOWP", "FC", "xwb", "y", dequantize_output=1)))
    for seed in range(3):
        w = coded(4, 20, seed=seed)
        w.data[0, :2] = 0, 255
        space.feed("w", real(w))
        net.run()
        np.testing.assert_allclose(space.fetch("y"), product(X, w, 0), rtol=1e-6)


def test_dnnlowp_without_a_scale_spans_the_result():
    got, want = after([on("DNNLOWP", "Add", "xx", "y")], x=X).fetch("y"), 2 * real(X)
    assert got.scale == pytest.approx(np.ptp(want) / 255)
    assert_rounded(got, want, *got[1:])


def test_dnnlowp_leaves_a_relu_of_floats_in_float():
    got = after([on("DNNLOWP", "Relu", "x", "x")], x=real(X)).fetch("x")
    np.testing.assert_array_equal(got, np.maximum(real(X), 0))


def test_16_bit_engines_are_refused():
    with pytest.raises(RuntimeError, match=r"FC.*DNNLOWP_16 has 16-bit activations"):
        after([on("DNNLOWP_16", "FC", "xwb", "y")], x=X, w=W, b=B)


def test_onnx_export_does_not_drop_the_engine():
    pytest.importorskip("onnx")
    from caffe_lite.onnx.draft import UnsupportedError
    from caffe_lite.onnx.exporting import export

    predictor = Predictor(b"", net_of(on("DNNLOWP", "Add", "xx", "y"), inputs="x", outputs="y"))
    with pytest.raises(UnsupportedError, match=r"Add: .*DNNLOWP engines are not exported"):
        export(predictor, inputs={"x": real(X)})


def test_engines_are_reported():
    assert [core.IsOperatorWithEngine(kind, "DNNLOWP") for kind in ("Conv", "Int8FC", "Exp")] == [True, True, False]
