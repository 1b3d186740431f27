import gzip
import tracemalloc

import numpy as np
import pytest
from harness import assert_same, floats
from models import BIAS, EXAMPLE, WEIGHT, X, fill, linear, nets, pass_through, stand_in, write

import caffe_lite
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator

Y = X @ WEIGHT.T + BIAS
INIT, PREDICT = (net.SerializeToString() for net in linear())


def check(model):
    assert list(model.expected) == ["x"]
    assert_same(model.run([X])[0], Y)
    assert_same(model({"x": X.astype(np.float64)})[0], Y)


@pytest.mark.parametrize(
    "names",
    [
        ("init_net.pb", "predict_net.pb"),
        ("init_net.pb", "predict_net.pbtxt"),
        ("init_net.pbtxt", "predict_net.pbtxt"),
        ("model_init.pb", "model.pb"),
        ("squeeze_init_net.pb", "squeeze_predict_net.pb"),
        ("resnet_init.pb", "resnet.prototxt"),
    ],
)
def test_usual_file_names(tmp_path, names):
    write(tmp_path, linear(), names)
    (tmp_path / "._init_net.pb").write_bytes(b"\0\5")
    check(caffe_lite.load(tmp_path))
    check(caffe_lite.load(*(str(tmp_path / name) for name in names), optimize=False))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_from_any_editor_under_any_name(tmp_path, encoding):
    text = f"\n# déjà {{ vu\n{linear()[1]}device_option {{ cuda_gpu_id: 0 }}  # old field\n".replace("\n", "\r\n")
    (write(tmp_path, linear()) / "predict_net.pb").write_bytes(text.encode(encoding))
    check(caffe_lite.load(tmp_path))


BAD_FILES = {
    "is empty": ("init_net.pb", b""),
    "is truncated: it ends after 300 bytes": ("init_net.pb", INIT[:300]),
    "is truncated: it ends after 12 bytes": ("predict_net.pb", PREDICT[:12]),
    "is truncated, or was saved without": ("predict_net.pb", PREDICT[:-12]),
    "has no operators": ("predict_net.pb", b'layer { name: "caffe" }'),
    "is truncated, or lacks a closing brace": ("predict_net.pb", str(linear()[1])[:47].encode()),
    "is not a valid text net: 1:": ("predict_net.pb", b"op { type: 3 }"),
    "is nested too deeply": ("predict_net.pb", b"op { arg { n { " * 1000),
    "is a Git LFS pointer": ("init_net.pb", b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n"),
    "is a web page": ("init_net.pb", b"\n\n<!DOCTYPE html>\n<html>"),
    "is an archive": ("init_net.pb", gzip.compress(INIT)),
    "is an ONNX model": ("predict_net.pb", b"\x08\x07\x12\x07pytorch"),
    "is not a Caffe2 net": ("init_net.pb", b"\x89PNG\r\n\x1a\n"),
    "is corrupt: its operator 0": ("predict_net.pb", PREDICT.replace(b"\x02FC", b"\x7fFC")),
    "is corrupt: it has a name": ("predict_net.pb", PREDICT.replace(b"FC", b"F\xff")),
    "is corrupt: it has a name that": ("init_net.pb", INIT.replace(b"shape", b"shap\xff")),
    "is not an init net": ("init_net.pb", PREDICT),
    "is not a predict net": ("predict_net.pb", INIT),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(tmp_path, fault):
    name, data = BAD_FILES[fault]
    (write(tmp_path, linear()) / name).write_bytes(data)
    with pytest.raises(ValueError, match=f"{name} {fault}"):
        caffe_lite.load(tmp_path)


def test_misplaced_files(tmp_path):
    init, predict = write(tmp_path, linear()) / "init_net.pb", tmp_path / "predict_net.pb"
    with pytest.raises(ValueError, match=r"swapped: .*predict_net\.pb is the predict net"):
        caffe_lite.load(predict, init)
    with pytest.raises(ValueError, match="is one file"):
        caffe_lite.load(init)
    with pytest.raises(FileNotFoundError, match="nowhere does not exist"):
        caffe_lite.load(tmp_path / "nowhere")
    init.unlink()
    with pytest.raises(FileNotFoundError, match=r"is missing init_net\.pb; it has predict_net\.pb"):
        caffe_lite.load(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"init_net\.pb does not exist"):
        caffe_lite.load(init, predict)
    with pytest.raises(ValueError, match="several models"):
        caffe_lite.load(write(tmp_path, linear(), ("other_init.pb", "other_predict.pb")))


def test_missing_weights_are_told_from_missing_inputs(tmp_path):
    init, predict = linear()
    with pytest.raises(RuntimeError, match="no value was given for 'x'"):
        caffe_lite.load(write(tmp_path, (init, predict))).run([])
    del init.op[0]
    with pytest.raises(RuntimeError, match="lacks the weights 'w': it is truncated"):
        caffe_lite.load(write(tmp_path, (init, predict))).run({"x": X})


def test_damaged_files_load_or_are_refused(tmp_path):
    random = np.random.default_rng(0)
    write(tmp_path, linear())
    refused = 0
    for clean in (PREDICT, str(linear()[1]).encode()) * 150:
        damaged = bytearray(clean[: random.choice([len(clean), random.integers(1, len(clean))])])
        damaged[random.integers(len(damaged))] = random.integers(256)
        (tmp_path / "predict_net.pb").write_bytes(damaged)
        try:
            caffe_lite.load(tmp_path).run([X])
        except (ValueError, RuntimeError):
            refused += 1
    assert 200 < refused < 300


def test_a_model_saved_for_a_gpu(tmp_path):
    init, predict = linear()
    predict.op.insert(0, make_operator("CopyCPUToGPU", ["x"], ["x_gpu"]))
    predict.op[1].input[0] = "x_gpu"
    for holder in (init.op[0], predict, predict.op[1]):
        holder.device_option.device_type, holder.device_option.device_id = caffe2_pb2.CUDA, 1
    write(tmp_path, (init, predict))
    with pytest.raises(RuntimeError, match="device='cpu'"):
        caffe_lite.load(tmp_path)
    with pytest.raises(ValueError, match="unknown device"):
        caffe_lite.load(tmp_path, device="tpu")
    check(caffe_lite.load(tmp_path, device="cpu"))


@pytest.mark.parametrize("inputs", [["x", "w", "b"], ["w", "b", "x"], ["w", "unused", "b", "x"]])
@pytest.mark.parametrize("filled", [False, True])
def test_finds_the_input_among_the_weights(tmp_path, inputs, filled):
    init, predict = linear()
    predict.external_input[:] = inputs
    init.op.extend([stand_in("x", [1])] * filled)
    check(caffe_lite.load(write(tmp_path, (init, predict))))


def test_a_predict_net_with_its_own_weights_and_no_declared_output(tmp_path):
    init, predict = linear()
    pair = nets(init.op[1:], [init.op[0], *predict.op], ["x", "b"], [])
    check(caffe_lite.load(write(tmp_path, pair)))


@pytest.mark.parametrize(
    ("kind", "arguments"), [("Save", {}), ("Load", {}), ("Print", {"to_file": 1}), ("Summarize", {"to_file": 1.0})]
)
def test_a_model_may_not_touch_files(tmp_path, kind, arguments):
    init, predict = linear()
    inner = caffe2_pb2.NetDef(op=[make_operator(kind, ["y"], [], {"db": str(tmp_path / "db"), **arguments})])
    predict.op.append(make_operator("If", ["y"], [], {"then_net": inner}))
    with pytest.raises(ValueError, match=f"uses {kind}, but a loaded model may not read or write files"):
        caffe_lite.load(write(tmp_path, (init, predict)))


def test_converts_inputs_where_that_is_unambiguous(tmp_path):
    model = caffe_lite.load(write(tmp_path, linear()))
    assert_same(model.run(X.astype(np.float64))[0], Y)
    assert_same(model.run(caffe_lite.Tensor.from_numpy(X))[0], Y)
    assert_same(model.run([X[0].tolist()])[0], Y[:1])
    for order, shape in (("NCHW", (3, 4, 5)), ("NHWC", (4, 5, 3))):
        image = np.arange(60, dtype=np.uint8).reshape(shape)
        model = caffe_lite.load(write(tmp_path, pass_through(3, order)))
        assert_same(model.run([image])[0], image[None].astype(np.float32))
    with pytest.raises(RuntimeError, match=r"'data' is float32\[3, 4, 5\], but should be float32\[\?, \?, \?, 3\]"):
        model.run([floats(3, 4, 5)])


def test_a_list_of_rows_is_told_to_be_one_array(tmp_path):
    with pytest.raises(RuntimeError, match="a batch must be one array"):
        caffe_lite.load(write(tmp_path, linear())).run(list(X))


def test_float64_stays_where_nothing_calls_for_float32(tmp_path):
    pair = nets([], [make_operator("Add", ["x", "x"], ["y"])], ["x"], ["y"])
    assert_same(caffe_lite.load(write(tmp_path, pair)).run([np.float64([0.1])])[0], np.float64([0.2]), 0)


def test_the_file_is_not_kept(tmp_path):
    pair = nets([fill("w", floats(1 << 19))], [make_operator("Add", ["x", "w"], ["y"])], ["x", "w"], ["y"])
    caffe_lite.load(write(tmp_path, pair))  # imports the operators
    tracemalloc.start()
    model = caffe_lite.load(tmp_path)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    size = (tmp_path / "init_net.pb").stat().st_size
    assert held < size / 10
    assert peak < size * 1.3
    assert list(model.expected) == ["x"]


@pytest.mark.parametrize("name", ["ankle_boot", "pullover", "sneaker", "trouser"])
def test_the_bundled_model_knows_its_samples(name):
    image = np.load(EXAMPLE / f"{name}.npy")
    (scores,) = caffe_lite.load(EXAMPLE).run([image[0, 0]])
    assert (EXAMPLE / "labels.txt").read_text().splitlines()[scores.argmax()] == name.replace("_", " ").capitalize()


def test_a_misspelt_input_does_not_run_on_the_stand_in():
    with pytest.raises(RuntimeError, match="has no input 'date'; it takes 'data'"):
        caffe_lite.load(EXAMPLE).run({"date": floats(1, 1, 28, 28)})


def test_importing_the_package_leaves_protobuf_alone(python):
    code = "import sys, caffe_lite; print('google.protobuf' in sys.modules, callable(caffe_lite.load))"
    assert python(code).split() == ["False", "True"]


def test_importing_the_workspace_leaves_the_databases_alone(python):
    code = "import sys, caffe_lite.python.workspace; print(*(name for name in sys.modules if '.proto.' in name))"
    assert not {"caffe_lite.proto.atomic", "caffe_lite.proto.tensors"} & set(python(code).split())
