"""What loading reads, and that it needs none of it afterwards."""

import numpy as np
import pytest
from harness import assert_alike, assert_same, floats
from onnx_tools import onnx, parse, saved

import caffe_lite

W, X = floats(300, 40), floats(2, 40)
LINEAR = "(float[N, 40] x) => (float[N, 300] y) { y = Gemm<transB = 1>(x, w) }"


def save_apart(folder):
    folder.mkdir(exist_ok=True)
    onnx.save(parse(LINEAR, w=W), folder / "model.onnx", save_as_external_data=True, location="model.onnx_data")
    return folder / "model.onnx", folder / "model.onnx_data"


def move_and_link(path, target):
    target.parent.mkdir(exist_ok=True)
    path.rename(target)
    try:
        path.symlink_to(f"../{target.parent.name}/{target.name}")
    except OSError:
        pytest.skip("this user may not make symbolic links")


def test_a_model_and_its_data_may_be_links_as_in_the_hugging_face_cache(tmp_path):
    model, data = save_apart(tmp_path / "snapshot")
    move_and_link(model, tmp_path / "blobs" / "1a")
    move_and_link(data, tmp_path / "blobs" / "2b")
    assert_alike(caffe_lite.load(model).run(X)[0], X @ W.T, 1e-5)


@pytest.mark.parametrize("model_is_link", [False, True])
def test_a_link_to_data_in_any_other_folder_is_refused(model_is_link, tmp_path):
    model, data = save_apart(tmp_path / "snapshot")
    move_and_link(data, tmp_path / "private" / "2b")
    if model_is_link:
        move_and_link(model, tmp_path / "blobs" / "1a")
    with pytest.raises(ValueError, match="lies outside the model's folder"):
        caffe_lite.load(model)


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("runs_first", [False, True])
@pytest.mark.parametrize("kept", [0, 1])
def test_files_may_be_cut_or_rewritten_after_loading(apart, runs_first, kept, tmp_path):
    paths = save_apart(tmp_path) if apart else [saved(parse(LINEAR, w=W), tmp_path)]
    want = caffe_lite.load(paths[0]).run(X)[0]
    model = caffe_lite.load(paths[0])
    if runs_first:
        model.run(X[:1])
    for path in paths:
        with path.open("r+b") as file:
            file.write(b"\x7f" * path.stat().st_size)
            file.truncate(kept * file.tell())
    assert_same(model.run(X)[0], want)


@pytest.mark.parametrize(
    "dtype", ["float16", "float32", "float64", "int8", "uint8", "int16", "uint16", "int32", "int64", "bool"]
)
def test_a_weight_may_list_its_items(dtype, tmp_path):
    want = (np.arange(-3, 3).reshape(2, 3) * 41).astype(dtype)
    code = onnx.helper.np_dtype_to_tensor_dtype(want.dtype)
    model = parse(f"(float[1] x) => ({onnx.TensorProto.DataType.Name(code).lower()}[2, 3] y) {{ y = Identity(w) }}")
    model.graph.initializer.append(onnx.helper.make_tensor("w", code, want.shape, want.ravel().tolist()))
    assert_same(caffe_lite.load(saved(model, tmp_path)).run(X[0, :1])[0], want)


def test_a_table_that_is_also_the_last_layer_is_imported_once(tmp_path):
    graph = """(int64[N] ids) => (float[N, 4000] y, float[N, 4000] z) {
        e = Gather(w, ids)  t = Transpose(w)  y = MatMul(e, t)  z = Gemm(e, t) }"""
    w = floats(4000, 40)
    model = caffe_lite.load(saved(parse(graph, w=w), tmp_path))
    assert [name for name, array in model.weights().items() if array.ndim == 2] == ["w"]
    for got in model.run([[7, 3999]]):
        assert_alike(got, w[[7, 3999]] @ w.T, 1e-4)


def test_the_command_imports_only_what_the_model_needs(python, tmp_path):
    path = saved(parse(LINEAR, w=W), tmp_path)
    np.save(tmp_path / "x.npy", np.ones((1, 40), "f"))
    words = ["run", str(path), "-i", "x.npy"]
    code = f"import sys; from caffe_lite.cli import main; main({words}); print(*sys.modules)"
    loaded = {name.removeprefix("caffe_lite.") for name in python(code, FORCE_COLOR="").splitlines()[-1].split()}
    assert "graph.compiler" in loaded
    assert not loaded & {"rich", "onnx.session", "onnx.importing.microsoft", "graph.lowering.cpu.rotary"}


def test_loading_leaves_the_onnx_package_for_later(python, tmp_path):
    path = saved(parse(LINEAR, w=W), tmp_path)
    python(f"""
        import sys, numpy, caffe_lite
        caffe_lite.load({str(path)!r}).run(numpy.ones((1, 40), "f"))
        assert "onnx" not in sys.modules
        import onnx.checker
        from caffe_lite.onnx import standard
        onnx.checker.check_model(onnx.load({str(path)!r}))
        assert onnx.onnx_cpp2py_export.defs is standard.schemas and onnx.ModelProto is standard.protos.ModelProto
    """)
