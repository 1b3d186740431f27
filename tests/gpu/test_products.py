"""Matrix products and convolutions that cross the edges of tiles, panels and splits, against the CPU."""

import numpy as np
import pytest
from cards import net_on
from harness import assert_same, floats
from on_device import assert_as_on_cpu

from caffe_lite import gpu
from caffe_lite.ops.execution import gpu_arguments
from caffe_lite.ops.nn.gpu import product
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.predictor import Predictor

FORMS = [(tile, panels) for tile in product.TILES for panels in (3, 10**6)]


@pytest.fixture(params=FORMS, ids=lambda form: f"{form[0].side}-{'split' if form[1] == 3 else 'whole'}")
def tiled(request, monkeypatch, device):
    """The device, with every product in our own kernel, in one kind of tile."""
    monkeypatch.setattr(gpu.get(device), "cublas", "it is off")
    tile, panels = request.param
    monkeypatch.setattr(product, "choose_tile", lambda *sizes: (tile, panels * tile.depth))
    return device


def image(order, batch, channels, *sizes, seed=0):
    return floats(*((batch, channels, *sizes) if order == "NCHW" else (batch, *sizes, channels)), seed=seed)


def assert_trains_as_on_cpu(device, kind, x, w, channels, **arguments):
    (y,) = assert_as_on_cpu(device, kind, [x, w, floats(channels)], **arguments)
    assert_as_on_cpu(device, f"{kind}Gradient", [x, w, floats(*y.shape)], 3, **arguments)


@pytest.mark.parametrize("trans_a", [False, True])
@pytest.mark.parametrize("trans_b", [False, True])
@pytest.mark.parametrize("rows, columns, depth", [(132, 136, 100), (131, 5, 67), (1, 257, 50), (70, 1, 1)])
def test_matrices(tiled, trans_a, trans_b, rows, columns, depth):
    a, b = floats(*(rows, depth)[:: -1 if trans_a else 1]), floats(*(depth, columns)[:: -1 if trans_b else 1], seed=1)
    assert_as_on_cpu(tiled, "MatMul", [a, b], trans_a=trans_a, trans_b=trans_b)


def test_broadcast_stacks(tiled):
    assert_as_on_cpu(tiled, "BatchMatMul", [floats(2, 1, 35, 61), floats(3, 61, 34)], broadcast=True)


@pytest.mark.parametrize("rows", [1, 3, 4, 5])
@pytest.mark.parametrize("depth", [3, 1000, 4099])
def test_few_rows(device, rows, depth):
    x, w = floats(rows, depth), floats(70, depth)
    assert_as_on_cpu(device, "FC", [x, w, floats(70)])
    assert_as_on_cpu(device, "FCGradient", [x, w, floats(rows, 70)], 3)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    "batch, inputs, outputs, sizes, kernel, arguments",
    [
        (2, 9, 130, (9, 11), 3, {"pad": 1}),
        (1, 70, 66, (12, 12), 1, {}),
        (3, 68, 36, (7, 7), 1, {"stride": 2}),
        (1, 3, 8, (31, 30), 7, {"stride": 2, "pad": 3}),
        (2, 12, 18, (10, 13), 3, {"group": 3, "dilation": 2, "stride": 2, "pad": 2}),
    ],
)
def test_convolutions(tiled, order, batch, inputs, outputs, sizes, kernel, arguments):
    w = image(order, outputs, inputs // arguments.get("group", 1), kernel, kernel)
    assert_trains_as_on_cpu(tiled, "Conv", image(order, batch, inputs, *sizes), w, outputs, order=order, **arguments)


@pytest.mark.parametrize("seed", range(60))
def test_random_windows(device, seed):
    draw = np.random.default_rng(seed)
    count, order = int(draw.integers(1, 4)), ["NCHW", "NHWC"][seed % 2]
    group = int(draw.integers(1, 4))
    inputs, outputs = (1, 1) if seed % 3 == 0 else draw.integers(1, 6, 2).tolist()
    kernels, strides, dilations = (draw.integers(1, 4, count) for _ in range(3))
    pads = np.minimum(draw.integers(0, 4, 2 * count), np.tile(kernels, 2) - 1)
    sizes = (kernels - 1) * dilations + draw.integers(1, 7, count)
    arguments = {"order": order, "group": group, "strides": strides, "dilations": dilations, "pads": pads}
    arguments = {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in arguments.items()}
    w = image(order, group * outputs, inputs, *kernels)
    assert_trains_as_on_cpu(device, "Conv", image(order, 2, group * inputs, *sizes), w, group * outputs, **arguments)
    x = image(order, 2, group * outputs, *sizes)
    assert_trains_as_on_cpu(device, "ConvTranspose", x, w, group * inputs, **arguments)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize("kernel, stride", [(3, 1), (3, 2), (5, 1), (5, 2), (4, 1)])
def test_depthwise(device, order, kernel, stride):
    x, w = image(order, 2, 7, 29, 35), image(order, 7, 1, kernel, kernel)
    assert_trains_as_on_cpu(device, "Conv", x, w, 7, order=order, group=7, stride=stride, pad=kernel // 2)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize("group, side", [(1, 9), (2, 8), (70, 9), (1, 1)])
@pytest.mark.parametrize("activation", ["Relu", "PRelu", "Clip"])
def test_fused_epilogues(tiled, order, group, side, activation):
    kernel = min(side, 3)
    x, residual = (image(order, 2, 70, side, side, seed=seed) for seed in (0, 1))
    x.flat[5] = np.nan
    weights = {"w": image(order, 70, 70 // group, kernel, kernel), "b": floats(70), "slopes": floats(70, seed=1)}
    init = [
        make_operator("GivenTensorFill", [], [name], {"shape": array.shape, "values": array.ravel().tolist()})
        for name, array in weights.items()
    ]
    operators = [
        make_operator("Negative", ["r"], ["n"], {}),
        make_operator("Conv", ["x", "w", "b"], ["c"], {"order": order, "group": group, "pad": kernel // 2}),
        make_operator("Sum", ["c", "n"], ["s"], {}),
        make_operator(activation, ["s", "slopes"][: 1 + (activation == "PRelu")], ["y"], {"order": order, "max": 0.5}),
    ]
    results = []
    for device in (tiled, "cpu"):
        net = net_on(device, *operators)
        net.external_input.extend(["x", "r", *weights])
        net.external_output.append("y")
        results += Predictor(net_on(device, *init), net).run([x, residual])
    assert_same(*results, scale=np.sqrt(weights["w"][0].size))  # of the terms, before the activation


@pytest.mark.parametrize("rows, columns, depth", [(64, 3136, 576), (256, 196, 2304), (512, 49, 4608), (2048, 49, 512)])
def test_resnet_layers_on_one_image_fill_a_large_card(rows, columns, depth):
    tile, chunk = product.choose_tile(132, 1, rows, columns, depth)
    assert -(-rows // tile.side) * -(-columns // tile.side) * -(-depth // chunk) >= 120


def test_a_large_product_takes_the_largest_tile_whole():
    assert product.choose_tile(132, 1, 4096, 4096, 4096) == (product.TILES[0], 4096)


def test_magic_numbers_divide_exactly():
    draw = np.random.default_rng(0)
    for size in [1, 2, 3, 7, 641, 2**16 + 1, 2**30, 2**31 - 1, 2**31, 2**40, *draw.integers(1, 2**31, 50).tolist()]:
        multiplier, shift = map(int, gpu_arguments.magic(size))
        last = (2**31 - 1) // size * size
        for n in {0, 1, min(size, 2**31) - 1, max(last - 1, 0), last, 2**31 - 1}:
            assert ((n * multiplier >> 32) + n) % 2**32 >> shift == n // size
