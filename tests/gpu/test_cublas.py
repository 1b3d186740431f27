"""Dense products through cuBLASLt, and TF32."""

import numpy as np
import pytest
from cards import net_on, workspace_on
from harness import assert_alike, floats
from nets import Model
from on_device import assert_as_on_cpu

from caffe_lite import gpu
from caffe_lite.cli import main
from caffe_lite.gpu import cublas
from caffe_lite.ops.execution.devices import move_net
from caffe_lite.proto.arguments import make_operator


@pytest.fixture
def library(cuda, monkeypatch):
    """Lists the products that the library has agreed to."""
    if isinstance(found := gpu.get(cuda).cublas, str):
        pytest.skip(found)
    monkeypatch.delenv("CAFFE_LITE_GPU_TF32", raising=False)
    taken, matmul = [], found.matmul

    def noted(*arguments, **options):
        taken.extend(filter(None, [made := matmul(*arguments, **options)]))
        return made

    monkeypatch.setattr(found, "matmul", noted)
    return taken


@pytest.mark.parametrize("trans_a", [False, True])
@pytest.mark.parametrize("trans_b", [False, True])
@pytest.mark.parametrize("stack", [(), (3,)])
@pytest.mark.parametrize("rows, columns, depth", [(32, 16, 8), (7, 5, 67), (6, 1, 9), (5, 7, 1)])
def test_every_layout(cuda, library, trans_a, trans_b, stack, rows, columns, depth):
    a = floats(*stack, *(rows, depth)[:: -1 if trans_a else 1])
    b = floats(*stack, *(depth, columns)[:: -1 if trans_b else 1], seed=1)
    assert_as_on_cpu(cuda, "BatchMatMul", [a, b], trans_a=trans_a, trans_b=trans_b)
    assert library


@pytest.mark.parametrize("stacks, taken", [([(1,), (3,)], True), ([(2, 1), (3,)], False)])
def test_broadcast_stacks(cuda, library, stacks, taken):
    a, b = floats(*stacks[0], 9, 6), floats(*stacks[1], 6, 7, seed=1)
    assert_as_on_cpu(cuda, "BatchMatMul", [a, b], broadcast=True)
    assert bool(library) == taken


def test_a_layer_and_its_gradient(cuda, library):
    x, w = floats(9, 20), floats(11, 20, seed=1)
    assert_as_on_cpu(cuda, "FC", [x, w, floats(11)])
    assert_as_on_cpu(cuda, "FCGradient", [x, w, floats(9, 11)], 3)
    assert len(library) >= 3


def test_a_product_that_it_declines_runs_on_our_kernel(cuda, stand_in, library):
    assert_as_on_cpu(cuda, "MatMul", [floats(9, 13), floats(13, 9)])
    assert not library


def on_card(m, device, *outputs, **options):
    (expected,) = m.predictor(*outputs, optimize=False).run(m.feeds)
    move_net(m.net, device)
    return m.predictor(*outputs, **options), expected


@pytest.mark.parametrize(
    "precision, tolerance", [("float32", 2e-5), ("tf32", 5e-3), ("float16", 5e-3), ("bfloat16", 4e-2)]
)
def test_epilogues_follow_the_library_and_replay_with_it(cuda, library, precision, tolerance):
    m = Model()
    x = m.input(2, 3, 3, 1024)
    m.feeds["data"][1, 1, 1, 1] = np.nan
    y = m.PRelu(m.conv(x, 1024, 14, group=2, order="NHWC"), m.weight(14), order="NHWC")
    y = m.FC(m.FC(y, m.weight(520, 14), m.weight(520), axis=3), m.weight(7, 520), m.weight(7), axis=3)
    predictor, expected = on_card(m, cuda, m.Relu(y), precision=precision)
    results = [predictor.run(m.feeds)[0] for _ in range(3)]
    assert len(library) == 3
    np.testing.assert_allclose(results[0], expected, atol=tolerance * np.nanmax(expected))
    np.testing.assert_array_equal(results[2], results[0])


def is_rounded(y):
    """For 16 products of 1 + 2^-15 and 1."""
    assert set(y.flat) in ({16}, {16 + 2**-11})
    return y.flat[0] == 16


@pytest.mark.parametrize("choice", [None, "precision", "environment"])
def test_tf32_is_only_ever_chosen(cuda, stand_in, library, monkeypatch, choice):
    if choice == "environment":
        monkeypatch.setenv("CAFFE_LITE_GPU_TF32", "1")
    m, x, w = Model(), np.full((8, 16), 1 + 2**-15, np.float32), np.ones((16, 8), np.float32)
    y = m.MatMul(m.input(8, 16), m.given(w))
    predictor, _ = on_card(m, cuda, y, **{"precision": "tf32"} if choice == "precision" else {})
    assert is_rounded(predictor.run([x])[0]) == bool(choice)
    workspace = workspace_on(cuda, x=x, w=w)
    workspace.run_net_once(net_on(cuda, make_operator("MatMul", ["x", "w"], ["y"], {})))
    assert is_rounded(workspace.fetch("y")) == (choice == "environment")


def test_without_the_library_our_kernel_serves_and_info_says_so(cuda, monkeypatch, capsys):
    def absent():
        raise gpu.GpuError("cuBLASLt is absent")

    card = gpu.get(cuda)
    monkeypatch.delenv("CAFFE_LITE_CUBLAS", raising=False)
    monkeypatch.setitem(vars(card), "cublas", card.cublas)
    monkeypatch.setattr(cublas, "_library", absent)
    del card.cublas
    m = Model()
    predictor, expected = on_card(m, cuda, m.MatMul(m.input(9, 20), m.weight(20, 7)), precision="tf32")
    assert_alike(predictor.run(m.feeds)[0], expected)
    assert not main(["info"])
    assert "cuBLASLt is absent" in " ".join(capsys.readouterr().out.split())
