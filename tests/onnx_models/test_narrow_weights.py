"""Products whose weights alone are quantized, to 8 bits or fewer."""

import gc

import numpy as np
import pytest
from harness import assert_alike, floats
from identical import assert_identical
from nets import label
from onnx_tools import in_onnx_runtime, onnx, saved

import caffe_lite
from caffe_lite import flags as limits
from caffe_lite._ext.ops.layers import HAS_SMALL_QUADS, WORD_ITEMS
from caffe_lite.onnx import UnsupportedError

helper, types = onnx.helper, onnx.TensorProto


def model_of(nodes, weights, depth):
    x = helper.make_tensor_value_info("x", types.FLOAT, ["rows", depth])
    graph = helper.make_graph(nodes, "graph", [x], [helper.make_empty_tensor_value_info("y")], weights)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def arrays(**named):
    return [onnx.numpy_helper.from_array(array, name) for name, array in named.items()]


def integers(name, code, values):
    return helper.make_tensor(name, code, values.shape, values.ravel().tolist())


RANGES = {types.INT8: (-128, 128), types.UINT8: (0, 256), types.INT4: (-8, 8), types.UINT4: (0, 16)}


def dequantizing(code, depth, columns, block, axis):
    """The model, and its weights in float64. `axis` is None for one scale."""
    rng = np.random.default_rng(depth)
    shape = () if axis is None else (-(-depth // block), columns) if block else ((depth, columns)[axis],)
    codes, zeros = (rng.integers(*RANGES[code], size) for size in [(depth, columns), shape])
    scales = np.float32(rng.uniform(0.5, 1, shape) / 100)
    spread = (lambda x: x.repeat(block, 0)[:depth]) if block else (lambda x: x[:, None] if axis == 0 else x)
    nodes = [
        helper.make_node("DequantizeLinear", ["codes", "scales", "zeros"], ["w"], axis=axis, block_size=block),
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Relu", ["product"], ["y"]),
    ]
    weights = [integers("codes", code, codes), integers("zeros", code, zeros), *arrays(scales=np.asarray(scales))]
    return model_of(nodes, weights, depth), (codes - spread(zeros)) * spread(scales).astype(float)


@pytest.mark.parametrize(("block", "axis"), [(0, None), (0, 1), (0, 0), (16, 0), (5, 0), (512, 0)])
@pytest.mark.parametrize(("depth", "columns"), [(128, 64), (77, 151)])
@pytest.mark.parametrize("code", RANGES)
def test_dequantized_weights(code, depth, columns, block, axis, tmp_path, flags):
    model, w = dequantizing(code, depth, columns, block, axis)
    loaded = caffe_lite.load(saved(model, tmp_path))
    before = {name: array.copy() for name, array in loaded.weights().items()}
    for rows in (1, 2, 3, 4, 5, 7, 8, 9, 31):
        caffe_lite.set_num_threads(1)
        (y,) = loaded.run([x := floats(rows, depth)])
        assert np.abs(y - np.maximum(x @ w, 0)).max() < 1e-5 * np.abs(w).max() * np.sqrt(depth)
        caffe_lite.set_num_threads(3)
        np.testing.assert_array_equal(loaded.run([x])[0], y)
    assert list(map(label, loaded.stages()[0].graph.nodes)) == ["Narrow" * ((block, axis) != (0, 0)) + "FCTransposed"]
    for name, array in loaded.weights().items():
        assert_identical(array, before[name])


@pytest.mark.parametrize("code", [types.INT8, types.UINT4])
def test_a_few_rows_give_what_they_do_among_many(code, tmp_path):
    loaded, x = caffe_lite.load(saved(dequantizing(code, 77, 151, 16, 0)[0], tmp_path)), floats(20, 77)
    for rows in range(2, 9):
        np.testing.assert_array_equal(loaded.run([x[:rows]])[0], loaded.run([x])[0][:rows])


@pytest.mark.parametrize("item", [np.inf, 1e37])
def test_a_huge_item_gives_what_float_weights_give(item, tmp_path):
    model, _ = dequantizing(types.UINT8, 64, 64, 16, 0)
    path, x = saved(model, tmp_path), floats(1, 64)
    x[0, 3] = item
    assert_alike(caffe_lite.load(path).run([x])[0], caffe_lite.load(path, optimize=False).run([x])[0])


@pytest.mark.parametrize(("code", "share"), [(types.INT8, 1), (types.UINT4, 0.5)])
def test_the_weights_stay_narrow(code, share, tmp_path):
    path = saved(dequantizing(code, 512, 1024, 128, 0)[0], tmp_path)
    caffe_lite.load(path).run([floats(1, 512)])  # so that the working memory is there
    gc.collect()
    before, loaded = limits.memory_in_use, caffe_lite.load(path)
    loaded.run([floats(1, 512)])
    gc.collect()
    assert limits.memory_in_use - before < (share + 0.2) * 512 * 1024


def test_nothing_else_reads_four_bits(tmp_path):
    weights = [integers("zero", types.INT4, np.array(1)), *arrays(scale=np.ones((), np.float32))]
    model = model_of([helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["y"])], weights, 3)
    with pytest.raises(UnsupportedError, match="only DequantizeLinear and GatherBlockQuantized can read 4-bit"):
        caffe_lite.load(saved(model, tmp_path))


@pytest.mark.parametrize("with_zeros", [False, True])
@pytest.mark.parametrize("depth", [96, 80])
@pytest.mark.parametrize("bits", [4, 8])
def test_onnx_runtimes_form(bits, depth, with_zeros, tmp_path):
    rng = np.random.default_rng(0)
    w, zeros = (
        rng.integers(256, size=shape, dtype=np.uint8) for shape in [(70, 3, 4 * bits), 70 * (3 * bits + 7 >> 3)]
    )
    inputs = ["x", "w", "scales", "zeros" * with_zeros, "", "bias"]
    sizes = {"K": depth, "N": 70, "bits": bits, "block_size": 32}
    node = helper.make_node("MatMulNBits", inputs, ["y"], domain="com.microsoft", **sizes)
    model = model_of([node], arrays(w=w, scales=floats(210) / 50, zeros=zeros, bias=floats(70)), depth)
    loaded = caffe_lite.load(saved(model, tmp_path))
    for x in (floats(1, depth), floats(9, depth)):
        assert_alike(loaded.run([x])[0], in_onnx_runtime(model, {"x": x})[0], 1e-4)
    assert list(map(label, loaded.stages()[0].graph.nodes)) == ["NarrowFC"]


def rounded_by_blocks(x, block):
    parts = np.split(x, range(block, x.shape[1], block), 1)
    steps = [np.maximum(abs(part).max(1, keepdims=True), 1e-30) / np.float32(127) for part in parts]
    return np.concatenate([np.rint(part / step) * step.astype(float) for part, step in zip(parts, steps)], 1)


@pytest.mark.parametrize(("depth", "block"), [(96, 32), (40, 16), (200, 128), (64, 256), (36, 16)])
@pytest.mark.parametrize("columns", [5, 151])
def test_the_lowest_accuracy_level_multiplies_rounded_rows(depth, block, columns, tmp_path, flags):
    rng, blocks = np.random.default_rng(depth), -(-depth // block)
    w, zeros = (rng.integers(0, 256, (columns, count), np.uint8) for count in (blocks * block // 2, -(-blocks // 2)))
    scales, bias = floats(columns, blocks) / 50, floats(columns)
    codes, points = (np.stack([each & 15, each >> 4], -1).reshape(columns, -1).astype(float) for each in (w, zeros))
    matrix = ((codes - points[:, :blocks].repeat(block, 1)) * scales.repeat(block, 1))[:, :depth].T
    sizes = {"K": depth, "N": columns, "block_size": block, "accuracy_level": 4, "domain": "com.microsoft"}
    nodes = [
        helper.make_node("MatMulNBits", ["x", "w", "scales", "zeros", "", "bias"], ["product"], **sizes),
        helper.make_node("Relu", ["product"], ["y"]),
    ]
    model = model_of(nodes, arrays(w=w.reshape(columns, blocks, -1), scales=scales, zeros=zeros, bias=bias), depth)
    loaded, x = caffe_lite.load(saved(model, tmp_path)), floats(400, depth).copy()
    before = {name: array.copy() for name, array in loaded.weights().items()}
    x[1], x[2, :block] = 0, 1e4 * x[2, :block]
    in_integers = depth % 8 == 0 and (WORD_ITEMS == 4 or HAS_SMALL_QUADS)
    expected = np.maximum((rounded_by_blocks(x, block) if in_integers else x) @ matrix + bias, 0)
    (whole,) = loaded.run([x])
    assert (abs(whole - expected) <= 1e-5 * (1 + abs(x) @ abs(matrix))).all()
    for rows in range(1 if in_integers else 2, 15):
        caffe_lite.set_num_threads(1 + rows % 3)
        np.testing.assert_array_equal(loaded.run([x[:rows]])[0], whole[:rows])
    x[4, 3] = np.nan
    np.testing.assert_array_equal(np.isnan(loaded.run([x[:6]])[0]).sum(1), [0, 0, 0, 0, columns, 0])
    for name, array in loaded.weights().items():
        assert_identical(array, before[name])


def looking_up(weights, **attributes):
    names = [each.name for each in weights]
    node = helper.make_node(
        "GatherBlockQuantized", [names[0], "x", *names[1:]], ["y"], domain="com.microsoft", **attributes
    )
    model = model_of([node], weights, 3)
    model.graph.input[0].type.tensor_type.elem_type = types.INT64
    return model


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("code", "bits", "axis"), [(types.INT4, 4, 0), (types.UINT4, 4, 1), (types.UINT8, 4, 0), (types.UINT8, 8, 0)]
)
def test_a_lookup_in_blocks(code, bits, axis, has_zeros, tmp_path):
    rng, packing = np.random.default_rng(0), 8 // bits if code == types.UINT8 else 1

    def table(width):
        return rng.integers(*RANGES[code], (20, -(-width // packing))).swapaxes(0, axis)

    weights = [integers("table", code, table(48)), *arrays(scales=floats(20, 3).swapaxes(0, axis))]
    weights += [integers("zeros", code, table(3))] * has_zeros
    model = looking_up(weights, bits=bits, block_size=16, gather_axis=axis, quantize_axis=1 - axis)
    loaded = caffe_lite.load(saved(model, tmp_path))
    for rows in (1, 5):
        feed = {"x": rng.integers(-20, 20, (rows, 3))}
        assert_alike(loaded.run(feed)[0], in_onnx_runtime(model, feed)[0], 1e-6)


@pytest.mark.parametrize(
    ("attributes", "words"),
    [({"block_size": 32}, "need scales of"), ({"quantize_axis": 0}, "cannot lie along"), ({"bits": 3}, "3 bits")],
)
def test_a_lookup_that_does_not_fit_is_refused(attributes, words, tmp_path):
    model = looking_up(
        arrays(table=np.zeros((20, 24), np.uint8), scales=floats(20, 3)), **{"block_size": 16} | attributes
    )
    with pytest.raises(UnsupportedError, match=f"GatherBlockQuantized: .*{words}"):
        caffe_lite.load(saved(model, tmp_path))
