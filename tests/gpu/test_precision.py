"""Products and convolutions on 16-bit operands."""

import numpy as np
import pytest
from harness import assert_alike, floats, run
from nets import Model, label
from on_device import assert_as_on_cpu

from caffe_lite.gpu import FallbackWarning
from caffe_lite.ops.execution.devices import move_net
from caffe_lite.ops.nn.gpu import product

HALF_STEP = 2.0**-10  # two float32 sums that nearly agree may round to neighbouring float16s


def rounded(x, precision):
    if precision == "float16":
        return x.astype(np.float16).astype(np.float32)
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(fraction * 256) / 256, exponent).astype(np.float32)


def halves(*shape, seed=0):
    return floats(*shape, seed=seed).astype(np.float16)


@pytest.mark.parametrize("panels", [3, 10**6], ids=["split", "whole"])
@pytest.mark.parametrize("tile", product.TILES, ids=lambda tile: tile.side)
@pytest.mark.parametrize(
    "kind, shapes, arguments",
    [
        ("FC", [(33, 101), (70, 101), (70,)], {}),
        ("FC", [(2, 101), (7, 101), (7,)], {}),
        ("Conv", [(2, 6, 7, 9), (10, 3, 3, 3), (10,)], {"pad": 1, "group": 2}),
        ("Conv", [(1, 5, 6, 4), (4, 3, 3, 1), (4,)], {"group": 4, "order": "NHWC"}),
        ("ConvTranspose", [(2, 6, 4, 5), (6, 5, 3, 3), (5,)], {"stride": 2}),
    ],
)
def test_float16_tensors_train_as_on_the_cpu(device, monkeypatch, tile, panels, kind, shapes, arguments):
    monkeypatch.setattr(product, "choose_tile", lambda *sizes: (tile, panels * tile.depth))
    x, w, b = (halves(*shape, seed=seed) for seed, shape in enumerate(shapes))
    (y,) = assert_as_on_cpu(device, kind, [x, w, b], tolerance=HALF_STEP, **arguments)
    assert_as_on_cpu(device, f"{kind}Gradient", [x, w, halves(*y.shape)], 3, tolerance=HALF_STEP, **arguments)


def test_float16_sums_do_not_stall(device):
    """In float16, 2,048 + 1 is 2,048."""
    ones = np.ones((2, 5, 5000), np.float16)
    (y,) = assert_as_on_cpu(device, "BatchMatMul", [ones, ones], trans_b=1)
    assert y.dtype == np.float16
    assert (y == 5000).all()


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_a_predictor_rounds_each_products_operands_and_nothing_else(device, precision):
    m = Model()
    x = m.input(2, 3, 6, 6)
    first = m.Relu(m.conv(x, 3, 8, 3))
    depthwise = m.conv(first, 8, 8, 3, group=8)
    hidden = m.Relu(m.Add(m.conv(depthwise, 8, 8, 1), first))
    wide = m.Relu(m.FC(hidden, m.weight(12, 288), m.weight(12)))
    y = m.FC(m.Reshape(wide, shape=[-1, 6]), m.weight(5, 6), m.weight(5))
    move_net(m.net, device)
    predictor = m.predictor(y, precision=precision)
    (got,) = predictor.run(m.feeds)

    blobs = {**m.feeds, **m.predictor(y).weights()}
    for op in m.net.op:
        arguments = {given.name: list(given.ints) or given.s or given.i for given in op.arg}
        arrays = [blobs[name] for name in op.input]
        if op.type in ("FC", "Conv") and op.output[0] != depthwise:
            arrays[:2] = [rounded(array, precision) for array in arrays[:2]]
        blobs.update(zip(op.output, run(op.type, arrays, len(op.output), **arguments)))
    assert_alike(got, blobs[y], 1e-4)
    steps = [label(node) for node in predictor.stages()[0].graph.nodes]
    assert steps.count("Narrow") == 3  # the first FC writes the second one's operand itself


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_every_kind_of_product_takes_a_precision(device, precision):
    """Small whole numbers are exact in both formats. A stack of ten axes has no kernel, and falls back."""
    m = Model()
    image, matrix, stack = m.input(2, 3, 4, 4), m.input(5, 5, name="matrix"), m.input(*[2, 1] * 5, 2, 2, name="stack")
    filters, other = m.input(3, 3, 2, 2, name="filters"), m.input(*[1, 2] * 5, 2, 2, name="other")
    outputs = [m.Conv(image, filters), m.ConvTranspose(image, filters), m.MatMul(matrix, matrix)]
    outputs.append(m.BatchMatMul(stack, other, broadcast=1))
    feeds = {name: np.round(4 * array) for name, array in m.feeds.items()}
    expected = m.predictor(*outputs).run(feeds)
    move_net(m.net, device)
    with pytest.warns(FallbackWarning, match="BatchMatMul has no GPU kernel for more than 8 dimensions"):
        found = m.predictor(*outputs, precision=precision).run(feeds)
    for got, want in zip(found, expected, strict=True):
        assert_alike(got, want)
