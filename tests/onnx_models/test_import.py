"""Models as other tools write them, against ONNX Runtime; and files that are wrong."""

import contextlib
import re

import numpy as np
import pytest
from harness import assert_alike, assert_same, f32, floats, i64
from nets import label
from onnx_tools import in_onnx_runtime, onnx, parse, saved

import caffe_lite
from caffe_lite.onnx import UnsupportedError, backend
from caffe_lite.python import workspace
from caffe_lite.python.predictor import mobile_exporter

W, X = floats(3, 4), floats(2, 4)
LINEAR = "(float[N, 4] x) => (float[N, 3] y) { y = Gemm<transB = 1>(x, w) }"


def agree(model, tmp_path, *feeds):
    """Gives the steps of the last plan."""
    path = saved(model, tmp_path)
    for loaded in (caffe_lite.load(path, optimize=False), planned := caffe_lite.load(path)):
        for each in feeds:
            for got, want in zip(loaded.run(each), in_onnx_runtime(model, each), strict=True):
                assert_alike(got, want, 2e-5)
    return [label(node) for node in planned.stages()[-1].graph.nodes]


def test_a_net_with_computed_shapes_reaches_the_fused_layers(tmp_path):
    graph = """(float[N, 8, H, W] x) => (float[N, 3] y) {
        a = Conv(x, w1)  b = Clip(a, low, high)  c = Add(b, x)
        shape = Shape(c)  n = Gather(shape, zero)  batch = Unsqueeze(n, first)  sizes = Concat<axis = 0>(batch, groups)
        d = Reshape(c, sizes)  e = Transpose<perm = [0, 2, 1, 3]>(d)  f = Reshape(e, shape)
        g = Conv(f, w1)  h = Pad(g, pads)  i = Conv<group = 8>(h, w2)  j = ReduceMean<keepdims = 0>(i, pixels)
        k = MatMul(j, w3)  l = Add(k, bias)  y = Relu(l) }"""
    weights = {"w1": floats(8, 8, 1, 1), "w2": floats(8, 1, 3, 3), "w3": floats(8, 3), "bias": floats(3)}
    numbers = {"zero": 0, "first": [0], "groups": [2, 4, -1], "pads": [0, 0, 0, 1, 0, 0, 2, 1], "pixels": [-1, -2]}
    model = parse(graph, low=f32(0), high=f32(0.5), **weights, **{name: i64(value) for name, value in numbers.items()})
    steps = agree(model, tmp_path, {"x": floats(1, 8, 5, 6)}, {"x": floats(3, 8, 4, 4)})
    assert {layer for step in steps for layer in step.split("+")} <= {
        "Transpose",
        "Convolution",
        "ChannelMap",
        "ChannelShuffle",
        "Pooling",
        "Flatten",
        "FCTransposed",
    }
    assert steps.count("Transpose") == 2


OLD_FORMS = {
    9: """a = Slice<starts = [1], ends = [-1], axes = [3]>(x)  b = Pad<pads = [0, 1, 0, 0, 0, 0, 1, 0], value = 2.0>(a)
        c = Clip<min = -0.5>(b)  d = Upsample<mode = "linear">(c, scales)  e = Softmax(d)  f, g = TopK<k = 2>(e)
        h, i = Split<axis = 1, split = [1, 3]>(f)  j = Squeeze<axes = [1]>(h)  y = Unsqueeze<axes = [0]>(j)""",
    10: "a = Resize(x, scales)  b, c = Dropout(a)  d = LogSoftmax<axis = 2>(b)  y = ReduceSum<axes = [1]>(d)",
    11: 'a = Resize<mode = "linear">(x, empty, scales)  b = Hardmax<axis = 2>(a)  y = ReduceL2<axes = [-1]>(b)',
    13: 'a = Softmax<axis = 1>(x)  y = Resize<mode = "cubic">(a, "", scales)',
}


@pytest.mark.parametrize("opset", OLD_FORMS)
def test_the_forms_of_older_opsets(opset, tmp_path):
    graph = f"(float[N, 3, H, W] x) => (float[?, ?, ?, ?] y) {{ {OLD_FORMS[opset]} }}"
    agree(parse(graph, opset, scales=f32([1, 1, 2, 3]), empty=f32([])), tmp_path, {"x": floats(2, 3, 4, 5)})


@pytest.mark.parametrize("seed", range(90))
def test_random_windows(seed, tmp_path):
    rng, kind = np.random.default_rng(seed), ["MaxPool", "AveragePool", "Conv", "ConvTranspose", "LpPool"][seed % 5]
    kernels, strides = rng.integers(2, 5, 2), rng.integers(1, 3, 2)
    settings = [f"kernel_shape = {kernels.tolist()}", f"strides = {strides.tolist()}"]
    if seed % 3:
        settings.append(f"pads = {np.resize(rng.integers(0, [*kernels] * 2)[: rng.choice([2, 4])], 4).tolist()}")
        settings += ["ceil_mode = 1"] * (kind in ("MaxPool", "AveragePool") and seed % 3 == 1)
    else:
        settings.append(f'auto_pad = "{rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}"')
    settings += ["count_include_pad = 1"] * (kind == "AveragePool" and seed % 2)
    node, x = f"{kind}<{', '.join(settings)}>(x{', w' * ('Conv' in kind)})", floats(2, 2, *rng.integers(5, 10, 2))
    for sizes in ("{}, {}".format(*x.shape[2:]), "H, W"):
        model = parse(
            f"(float[N, 2, {sizes}] x) => (float[N, 2, ?, ?] y) {{ y = {node} }}", 22, w=floats(2, 2, *kernels)
        )
        agree(model, tmp_path, {"x": x})


def test_branches_see_outer_values_and_functions_are_inlined(tmp_path):
    graph = """(float[N, 4] x, bool flag) => (float[N, ?] y) { y = If<
        then_branch = yes () => (float[N, ?] a) { a = own.Leak<slope = 0.5>(x) },
        else_branch = no () => (float[N, ?] b) { b = Gemm<transB = 1>(x, w) }>(flag) }"""
    function = (
        '<domain: "own", opset_import: ["": 18]> Leak<slope>(p) => (q) { q = LeakyRelu<alpha: float = @slope>(p) }'
    )
    agree(
        parse(graph, functions=function, w=W), tmp_path, *({"x": X, "flag": np.array(flag)} for flag in (True, False))
    )


@pytest.mark.parametrize("equation", ["bij,bjk,bk->ib", "...ij,...kj", "iij,ijk->k"])
def test_einsum_on_free_sizes(equation, tmp_path):
    shapes = [(3,) * len(part.replace("...", "b")) for part in equation.partition("->")[0].split(",")]
    feeds = {f"x{at}": floats(*shape, seed=at) for at, shape in enumerate(shapes)}
    inputs = ", ".join(f"float[{', '.join('?' * x.ndim)}] {name}" for name, x in feeds.items())
    model = parse(f'({inputs}) => (float[] y) {{ y = Einsum<equation = "{equation}">({", ".join(feeds)}) }}')
    assert_same(caffe_lite.load(saved(model, tmp_path)).run(feeds)[0], np.einsum(equation, *feeds.values()))


@pytest.mark.parametrize(
    ("node", "shape", "weights"),
    [
        ("Reshape(x, w)", (0, 3, 4), i64([0, 0, 2, 2])),
        ("Reshape(x, w)", (2, 3, 4), i64([0, 0, -1, 2])),
        ("Gather(x, w)", (0, 3), np.zeros((2, 0), np.int64)),
        ("Gather<axis = -1>(x, w)", (2, 3), i64([[2, 0], [-1, 1]])),
        ("BatchNormalization(x, w, w, w, w)", (4,), f32([2])),
    ],
)
def test_unusual_shapes_with_fixed_and_free_sizes(node, shape, weights, tmp_path):
    for sizes in (map(str, shape), "?" * len(shape)):
        model = parse(f"(float[{', '.join(sizes)}] x) => (float[] y) {{ y = {node} }}", w=weights)
        agree(model, tmp_path, {"x": floats(*shape)})


def test_top_k_refuses_a_free_axis_that_is_too_short(tmp_path):
    model = parse("(float[2, N] x) => (float[2, 3] y, int64[2, 3] at) { y, at = TopK(x, k) }", k=i64([3]))
    agree(model, tmp_path, {"x": X}, {"x": floats(2, 3)})
    with pytest.raises(RuntimeError, match="k is 3"):
        caffe_lite.load(saved(model, tmp_path)).run([floats(2, 2)])


def test_an_operator_that_onnx_defines_by_others_rounds_float16_once():
    x = floats(200, dtype=np.float16)
    (y,) = backend.run_node(onnx.helper.make_node("Celu", ["x"], ["y"], alpha=3.0), [x])
    assert_same(y, np.where(x > 0, x, 3 * np.expm1(x.astype(float) / 3)).astype(np.float16), 0)


def test_outputs_may_be_inputs_weights_or_each_other(tmp_path):
    graph = """(float[N, 4] x) => (float[N, 4] a, float[N, 4] b, float[3, 4] c, float[N, 4] x) {
        a = Identity(x)  b = Dropout(a)  c = Identity(w) }"""
    model = caffe_lite.load(saved(parse(graph, w=W), tmp_path))
    assert model.output_names == ["a", "b", "c", "x"]
    for got, want in zip(model.run([X]), [X, X, W, X], strict=True):
        assert_same(got, want, 0)


def test_inputs_are_converted_or_refused_by_their_declaration(tmp_path):
    model = caffe_lite.load(saved(parse(LINEAR.replace("N", "1"), w=W), tmp_path))
    assert_same(model.run([X[0].astype(float)])[0], X[:1] @ W.T)
    with pytest.raises(RuntimeError, match=r"input 'x' is float32\[2, 4\], but should be float32\[1, 4\]"):
        model.run([X])
    with pytest.raises(RuntimeError, match="has no input 'w'"):
        model.run({"x": X[:1], "w": W})
    with pytest.raises(RuntimeError, match="2 inputs were given"):
        model.run([X[:1], W])


def test_everything_unsupported_is_named_at_once(tmp_path):
    graph = """(float[N, 4, 4] x, int64[?] axes, uint64[2] wide) => (float[?] y) {
        a = ImageDecoder(x)  b = ImageDecoder(x)  c = own.Thing(a)  d = Relu<colour = 1>(c)
        e = Unsqueeze(x, axes)
        f = Cast<to = 11>(x)  g = Conv(f, f)  h = Gelu<approximate = "guess">(x)
        y = Concat<axis = 0>(b, d, e, g, h) }"""
    with pytest.raises(UnsupportedError, match=r"model\.onnx") as caught:
        caffe_lite.load(saved(parse(graph, 20), tmp_path))
    for words in [
        r"ImageDecoder: unsupported operator \(writing 'a', and 1 more\)",
        "own.Thing: unsupported operator",
        "Relu: unsupported attribute 'colour'",
        "Unsqueeze: the number of its axes",
        "Conv: dtype float64",
        "Gelu: unsupported approximate 'guess'",
        "dtype uint64 is unsupported",
    ]:
        assert re.search(words, str(caught.value))


@pytest.mark.parametrize(("opset", "words"), [(6, "Gemm: its form in opset 6"), (99, "opset 99 is unsupported")])
def test_other_opsets_are_refused(opset, words, tmp_path):
    with pytest.raises(UnsupportedError, match=words):
        caffe_lite.load(saved(parse(LINEAR, opset, w=W), tmp_path))


@pytest.mark.parametrize(("last", "words"), [("own.F0", "call themselves"), ("Relu", "more than 500,000 nodes")])
def test_functions_that_never_end_are_refused(last, words, tmp_path):
    head = '<domain: "own", opset_import: ["": 18, "own": 1]>'
    callees = [f"own.F{at}" for at in range(1, 30)] + [last]
    functions = " ".join(f"{head} F{at}(p) => (r) {{ q = {each}(p) r = {each}(q) }}" for at, each in enumerate(callees))
    with pytest.raises(ValueError, match=words):
        caffe_lite.load(saved(parse("(float[1] x) => (float[1] y) { y = own.F0(x) }", functions=functions), tmp_path))


def with_external_weight(folder, location, offset=8):
    model = parse(LINEAR, w=W)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "w.bin", offset, W.nbytes)
    model.graph.initializer[0].external_data[0].value = str(location)
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "inner").mkdir(parents=True)
    for place in (folder.parent, folder / "inner"):
        (place / "w.bin").write_bytes(bytes(8) + W.tobytes())
    return saved(model, folder)


def test_external_data_comes_from_the_models_folder(tmp_path):
    path = with_external_weight(tmp_path / "model", "inner/w.bin")
    assert_same(caffe_lite.load(path).run([X])[0], X @ W.T)
    with pytest.raises(ValueError, match="folder is not known"):
        backend.prepare(onnx.load(path, load_external_data=False))
    (path.parent / "inner" / "w.bin").write_bytes(W.tobytes())
    with pytest.raises(ValueError, match=r"tensor 'w': .* doesn't have its 48 bytes at offset 8"):
        caffe_lite.load(path)
    (path.parent / "inner" / "w.bin").unlink()
    with pytest.raises(FileNotFoundError, match=r"w\.bin"):
        caffe_lite.load(path)


@pytest.mark.parametrize("location", ["../w.bin", "inner/../../w.bin", "absolute", "link", "up/w.bin"])
def test_external_data_never_comes_from_outside(location, tmp_path):
    path = with_external_weight(tmp_path / "model", tmp_path / "w.bin" if location == "absolute" else location)
    if location in ("link", "up/w.bin"):
        try:
            (path.parent / "link").symlink_to(tmp_path / "w.bin")
            (path.parent / "up").symlink_to(tmp_path, target_is_directory=True)
        except OSError:
            pytest.skip("this account cannot make symbolic links")
    with pytest.raises(ValueError, match="lies outside the model's folder"):
        caffe_lite.load(path)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:60], "is truncated"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (lambda data: b"\x0a\x03net", "not an ONNX model"),
        (lambda data: data.replace(b"\x08\x03\x08\x04", b"\x08\x03\x08\x05"), "needs 60 bytes, but it has 48"),
    ],
)
def test_a_bad_file_is_named(spoil, words, tmp_path):
    (tmp_path / "m.onnx").write_bytes(spoil(parse(LINEAR, w=W).SerializeToString()))
    with pytest.raises(ValueError, match=rf"m\.onnx.*{words}"):
        caffe_lite.load(tmp_path / "m.onnx")


def test_spoilt_bytes_give_a_result_or_a_clear_error(tmp_path):
    graph = f"""(float[N, 3, 4, 5] x) => (float[?, ?, ?, ?] z) {{ {OLD_FORMS[9]}
        p = Conv<pads = [1, 1, 1, 1]>(y, w)  z = MaxPool<kernel_shape = [2, 1]>(p) }}"""
    data = parse(graph, 9, scales=f32([1, 1, 1, 1]), w=floats(1, 2, 1, 1)).SerializeToString()
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(300):
        spoilt = bytearray(data)
        spoilt[rng.integers(len(data))] = rng.choice([0, 1, 2, 7, 127, 255, rng.integers(256)])
        (tmp_path / "m.onnx").write_bytes(spoilt)
        with contextlib.suppress(ValueError, RuntimeError, MemoryError):
            outcomes.add(caffe_lite.load(tmp_path / "m.onnx").run([floats(2, 3, 4, 5)])[0].ndim)
    assert 4 in outcomes


def test_the_backend_takes_inputs_in_every_form_and_replaces_defaults():
    prepared = backend.prepare(parse(LINEAR.replace("] x", "] x, float[3, 4] w"), w=W))
    assert prepared.uninitialized == ["x"]
    for inputs in (X, [X], {"x": X}):
        assert_same(prepared.run(inputs)["y"], X @ W.T)
    assert_same(prepared.run({"x": X, "w": 2 * W}).y, 2 * X @ W.T)
    assert_same(prepared.run([X])[0], X @ W.T)
    assert_same(prepared.workspace.FetchBlob("w"), W)
    with pytest.raises(RuntimeError, match="input 'x' was not given"):
        prepared.run({})


def test_a_prepared_model_is_exported_with_all_of_its_external_inputs():
    prepared = backend.prepare(parse(LINEAR, w=W))
    nets = mobile_exporter.Export(prepared.workspace, prepared.predict_net, prepared.predict_net.external_input)
    assert_same(workspace.Predictor(*nets).run([X])[0], X @ W.T)


def test_the_backend_runs_nodes_of_any_opset():
    assert_same(backend.run_node(onnx.helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0]), [X])[0], X[None])
    node = onnx.helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)
    assert_same(backend.run_node(node, {"x": X, "axes": i64([1])})[0], X.sum(1))
    assert backend.supports_device("CPU")
    assert not backend.supports_device("TPU")
    assert not backend.is_compatible(parse("(float[2, 2] x) => (float y) { y = own.Thing(x) }"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int64, np.uint8])
def test_the_nets_of_a_model_hold_its_weights_exactly(dtype):
    w, kind = floats(5, low=0, high=99, dtype=dtype), onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    name = onnx.TensorProto.DataType.Name(kind).lower()
    model = parse(f"(int64[N] at) => ({name}[N] y) {{ y = Gather(w, at) }}", w=w)
    nets = backend.Caffe2Backend.onnx_graph_to_caffe2_net(model)
    assert_same(workspace.Predictor(*nets).run([i64([4, -2, 0])])[0], w[[4, -2, 0]], 0)


def test_programs_reach_it_by_caffe2s_names(python):
    code = """
        import caffe_lite.compat
        caffe_lite.compat.install()
        import caffe2.python.onnx.backend as backend
        from caffe2.python.onnx.frontend import Caffe2Frontend
        print(backend.Caffe2Backend.__module__, Caffe2Frontend.__module__)"""
    assert python(code) == "caffe_lite.onnx.backend caffe_lite.onnx.frontend"
