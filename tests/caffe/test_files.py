import numpy as np
import pytest
from caffe_models import inputs, layer, run_opencv, trained, write
from google.protobuf import text_format

import caffe_lite
from caffe_lite.proto import caffe_pb2
from caffe_lite.proto.tensors import as_field
from caffe_lite.python import caffe_translator, core, utils, workspace

random = np.random.default_rng(0)
X, FILTERS, BIAS, MATRIX, SHIFT = (
    random.standard_normal(shape, np.float32) for shape in [(2, 3, 6, 6), (4, 3, 1, 1), 4, (5, 36), 5]
)
BLOBS = {"conv": [FILTERS, BIAS], "fc": [MATRIX, SHIFT]}
CONV = "convolution_param { num_output: 4 kernel_size: 1 }"
POOL, FC = "pooling_param { kernel_size: 3 stride: 2 }", "inner_product_param { num_output: 5 }"
BODY = (
    layer("Convolution", CONV, "data", "conv")
    + layer("ReLU", "", "conv", "conv", "relu")
    + layer("Pooling", POOL, "conv", "pool")
    + layer("InnerProduct", FC, "pool", "fc")
)
TEXT = 'name: "tiny"  # a } in a comment\n' + inputs(data=X) + BODY + layer("Softmax", "", "fc", "prob")
OLD_TEXT = f"""
input: "data" input_dim: 10 input_dim: 3 input_dim: 6 input_dim: 6
layers {{ name: "conv" type: CONVOLUTION bottom: "data" top: "conv" blobs_lr: 1 weight_decay: 0 {CONV} }}
layers {{ name: "relu" type: RELU bottom: "conv" top: "conv" }}
layers {{ name: "pool" type: POOLING bottom: "conv" top: "pool" {POOL} }}
layers {{ name: "fc" type: INNER_PRODUCT bottom: "pool" top: "fc" {FC} }}
layers {{ name: "prob" type: SOFTMAX bottom: "fc" top: "prob" }}
"""
TRAINING = (
    layer("Data", 'data_param { source: "images" fork_only: 1 }', "", "data label")
    + BODY
    + layer("Dropout", "include { phase: TRAIN }", "fc", "fc", "drop")
    + layer("Accuracy", "include { phase: TEST }", "fc label", "accuracy")
    + layer("SoftmaxWithLoss", 'exclude { stage: "deploy" }', "fc label", "loss")
)

HIDDEN = (np.einsum("nchw,mc->nmhw", X, FILTERS[..., 0, 0]) + BIAS[:, None, None]).clip(0)
POOLED = np.transpose(
    [[HIDDEN[..., y : y + 3, x : x + 3].max((2, 3)) for x in (0, 2, 4)] for y in (0, 2, 4)], (2, 3, 0, 1)
)
SCORES = np.exp(np.float64(POOLED.reshape(2, -1) @ MATRIX.T + SHIFT))
PROB = SCORES / SCORES.sum(1, keepdims=True)


@pytest.fixture(autouse=True)
def empty_workspace():
    workspace.ResetWorkspace()


@pytest.fixture
def files(tmp_path):
    return write(tmp_path, TEXT, **BLOBS)


def assert_predicts(found):
    np.testing.assert_allclose(found, PROB, atol=1e-5)


def test_two_files_in_any_order_their_bytes_or_their_folder(files, tmp_path):
    (tmp_path / "solver.prototxt").write_text('net: "train_val.prototxt"')
    (tmp_path / "train_val.prototxt").write_text(TRAINING)
    for given in (files, files[::-1], [path.read_bytes() for path in files], [tmp_path]):
        model = caffe_lite.load(*given)
        assert_predicts(model(X)[0])
    assert list(model.expected) == ["data"] and model.output_names == ["prob"] and model.metadata.name == "tiny"
    assert model.expected["data"].example == (1, 3, 6, 6)
    with pytest.raises(RuntimeError, match="'data'"):
        model({})


def test_v1_layers_and_blobs_of_four_sizes(files):
    old = caffe_pb2.NetParameter()
    for name, arrays in BLOBS.items():
        stored = old.layers.add(name=name, type="CONVOLUTION" if name == "conv" else "INNER_PRODUCT")
        for array in arrays:
            sizes = dict(zip(("num", "channels", "height", "width"), (1, 1, 1, *array.shape)[-4:]))
            stored.blobs.add(data=array.ravel(), **sizes)
    files[1].write_bytes(old.SerializeToString())
    assert_predicts(caffe_lite.load(*files)(X)[0])
    files[0].write_text(OLD_TEXT)
    assert_predicts(caffe_lite.load(*files)(X)[0])
    assert_predicts(run_opencv(files, {"data": X})[0])


def test_doubles_and_floats_that_are_not_packed():
    doubles = caffe_pb2.BlobProto(shape={"dim": [2]}, double_data=[1, 2]).SerializeToString()
    loose = caffe_pb2.BlobProto(shape={"dim": [2]}).SerializeToString() + (b"\x2d" + np.float32(5).tobytes()) * 2
    weights = b"".join(as_field(100, [*as_field(1, [b"y"]), *as_field(7, [doubles]), *as_field(7, [loose])]))
    text = inputs(x=np.ones((1, 2))) + layer("Scale", "scale_param { bias_term: true }")
    assert caffe_lite.load(text.encode("utf-16"), weights)(np.ones((1, 2)))[0].tolist() == [[6, 7]]


def test_a_training_net_loads_in_its_test_phase(tmp_path):
    model = caffe_lite.load(*write(tmp_path, TRAINING, **BLOBS))
    accuracy, loss = model({"data": X, "label": np.float32([PROB[0].argmax(), PROB[1].argmin()])})
    assert accuracy == 0.5 and loss == pytest.approx(-np.log([PROB[0].max(), PROB[1].min()]).mean(), rel=1e-5)
    assert caffe_lite.load(*write(tmp_path, 'state { stage: "deploy" }' + TRAINING, **BLOBS)).output_names == [
        "accuracy"
    ]


def test_one_error_names_every_layer_at_fault(tmp_path):
    text = (
        inputs(x=X)
        + layer("Python", 'python_param { module: "rpn" }', "x", "a")
        + layer("Python", "", "a", "b")
        + layer("Softmax", "", "b", "after")
        + layer("Warp", "warp_param { inner { mode: FAST } }", "x", "c")
        + layer("Pooling", "pooling_param { kernel_size: 2 avg_include_pad: false }", "x", "d")
        + layer("Convolution", CONV, "x", "renamed")
        + layer("Convolution", CONV.replace("4", "8"), "x", "conv")
        + layer("ReLU", "", "absent", "e")
        + layer("Eltwise", "", "x", "f")
    )
    with pytest.raises(ValueError) as raised:
        caffe_lite.load(*write(tmp_path, text, **BLOBS))
    assert str(raised.value).split("deploy.prototxt: these layers cannot be translated: ")[1].split("; ") == [
        "Python ('a', 'b'): it is not supported",
        "Warp ('c'): it is not supported",
        "Pooling ('d'): its field 'avg_include_pad' is not supported",
        "Convolution ('renamed'): the caffemodel has no weights for it",
        "Convolution ('conv'): weights of shape [4, 3, 1, 1] don't suit 8 outputs and a kernel of [1, 1]",
        "ReLU ('e'): no layer before it makes its bottom 'absent'",
        "Eltwise ('f'): it cannot have 1 bottoms",
    ]


@pytest.mark.parametrize(
    ("which", "change", "message"),
    [
        (0, lambda data: data[:-5], "deploy.prototxt: it is truncated"),
        (0, lambda data: data.replace(b"stride: 2", b"stride: two"), "deploy.prototxt: line 5 is not valid: Couldn"),
        (0, lambda data: b'net: "train_val.prototxt"', "it describes a solver"),
        (0, lambda data: b"input_mean: 3 " + data, "'input_mean' is not supported"),
        (0, lambda data: b"input_dim: 1 input_dim: 2 " + data[data.index(b"layer") :], "four of input_dim"),
        (0, lambda data: b"layer {" + b"a {" * 5000 + b"}" * 5001, "nested too deeply"),
        (1, lambda data: data[:-5], "weights.caffemodel: it is truncated"),
        (1, lambda data: b"", "weights.caffemodel is empty"),
        (1, lambda data: b"version https://git-lfs", "Git LFS pointer, not the caffemodel"),
        (1, lambda data: data.replace(b"\x05\x24", b"\x05\x25"), "layer 'fc' has 180 values in a blob of shape"),
    ],
)
def test_a_bad_file_is_named(files, which, change, message):
    files[which].write_bytes(change(files[which].read_bytes()))
    with pytest.raises(ValueError, match=message):
        caffe_lite.load(*files)


def test_half_a_model_and_several_are_refused(files, tmp_path):
    for path in files:
        with pytest.raises(ValueError, match="half of a Caffe model"):
            caffe_lite.load(path)
    (tmp_path / "other.caffemodel").touch()
    with pytest.raises(ValueError, match="holds several models"):
        caffe_lite.load(tmp_path)
    files[0].unlink()
    with pytest.raises(FileNotFoundError, match=r"missing the \.prototxt"):
        caffe_lite.load(tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_damage_gives_a_model_or_a_plain_error(files, seed):
    draw, contents = np.random.default_rng(seed), [path.read_bytes() for path in files]
    for _ in range(25):
        damaged = bytearray(contents[seed % 2])
        damaged[draw.integers(20, len(damaged))] = draw.choice(list(b"019- }\x80"))
        files[seed % 2].write_bytes(damaged)
        try:
            assert all(isinstance(output, np.ndarray) for output in caffe_lite.load(*files)(X))
        except (ValueError, RuntimeError) as error:
            assert type(error) in (ValueError, RuntimeError)


def parsed(text):
    return text_format.Merge(text, caffe_pb2.NetParameter())


def run_translated(net, params, **fed):
    workspace.RunNetOnce(caffe_translator.ConvertTensorProtosToInitNet(params, "data"))
    for name, array in {"data": X, **fed}.items():
        workspace.FeedBlob(name, array)
    workspace.RunNetOnce(net)


@pytest.mark.parametrize("text", [TEXT, OLD_TEXT])
@pytest.mark.parametrize("remove", [False, True])
def test_the_translator_keeps_caffes_blobs(text, remove):
    net, params = caffe_translator.TranslateModel(parsed(text), trained(**BLOBS), True, remove_legacy_pad=remove)
    run_translated(net, params)
    assert_predicts(workspace.FetchBlob("prob"))
    np.testing.assert_allclose(workspace.FetchBlob("pool"), POOLED, atol=1e-5)
    assert [param.name for param in params.protos] == ["conv_w", "conv_b", "fc_w", "fc_b"]
    assert [op.type for op in net.op] == ["Conv", "Relu", "MaxPool", "FC", "Softmax"]
    assert ("legacy_pad" in str(net)) != remove


def test_a_translated_net_can_be_trained():
    text, state = TRAINING.replace("fork_only: 1", ""), caffe_pb2.NetState(phase=caffe_pb2.TRAIN)
    text = text.replace("include { phase: TRAIN }", "include { phase: TRAIN } dropout_param { dropout_ratio: 0 }")
    translated, params = caffe_translator.TranslateModel(parsed(text), trained(**BLOBS), net_state=state)
    net = core.Net(translated)
    gradients = net.AddGradientOperators(["loss"])
    run_translated(net, params, label=np.float32([1, 3]))
    np.testing.assert_allclose(workspace.FetchBlob(gradients["fc_b"]), (PROB - np.eye(5)[[1, 3]]).mean(0), atol=1e-5)
    assert "conv_w" in gradients and not workspace.HasBlob("accuracy")


def test_layers_share_a_named_parameter():
    twins = "".join(layer("Convolution", f'param {{ name: "w" }} {CONV}', "data", top) for top in "ab")
    weights = trained(a=[FILTERS, BIAS], b=[FILTERS, BIAS])
    net, _ = caffe_translator.TranslateModel(parsed(inputs(data=X) + twins), weights)
    assert [list(op.input[1:]) for op in net.op] == [["a_w", "a_b"], ["a_w", "b_b"]]


def test_a_program_translates_a_layer_of_its_own(monkeypatch):
    monkeypatch.setattr(caffe_translator.TranslatorRegistry, "registry_", {})

    @caffe_translator.TranslatorRegistry.Register("Python")
    def times(layer, blobs, is_test, **kwargs):
        operator = caffe_translator.BaseTranslate(layer, "Mul")
        operator.input.append("factor")
        caffe_translator.AddArgument(operator, "broadcast", 1)
        return operator, [utils.NumpyArrayToCaffe2Tensor(blobs[0] * float(layer.python_param.param_str), "factor")]

    own = layer("Python", 'python_param { param_str: "0.5" }', "fc", "scaled") + layer("Softmax", "", "scaled", "prob")
    run_translated(
        *caffe_translator.TranslateModel(parsed(inputs(data=X) + BODY + own), trained(scaled=[[2]], **BLOBS))
    )
    assert_predicts(workspace.FetchBlob("prob"))


def test_one_layer_is_translated_by_itself():
    (conv, *_) = parsed(BODY).layer
    (operator,), params = caffe_translator.TranslatorRegistry.TranslateLayer(conv, BLOBS["conv"], True)
    assert list(operator.input) == ["data", *(param.name for param in params)] and operator.output == ["conv"]


def test_the_translators_command_writes_both_nets(files, tmp_path, python):
    arguments = ["-m", "caffe2.python.caffe_translator", *map(str, files), "--remove_legacy_pad"]
    python(f"from caffe_lite import compat; compat.main({arguments})")
    assert_predicts(caffe_lite.load(tmp_path / "init_net.pb", tmp_path / "predict_net.pb")(X)[0])
    assert "MaxPool" in (tmp_path / "predict_net.pbtxt").read_text()
