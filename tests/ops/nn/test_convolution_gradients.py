import numpy as np
import pytest
from harness import Refusal, assert_same, floats, prepared, run, run_all
from windows import last

import caffe_lite
from caffe_lite.ops.execution.binding import OperatorBinder
from caffe_lite.proto.arguments import make_operator


def gradients(x, w, dy, *, strides, dilations, pads, group):
    """dw, dbias and dx, a tap at a time."""
    count = x.ndim - 2
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *zip(pads[:count], pads[count:])])
    dw, dx = np.zeros(w.shape), np.zeros(padded.shape)
    errors = dy.astype(float).reshape(len(x), group, len(w) // group, -1)
    for tap in np.ndindex(w.shape[2:]):
        ends = zip(tap, dilations, strides, dy.shape[2:])
        seen = (..., *(slice(at * gap, at * gap + (steps - 1) * step + 1, step) for at, gap, step, steps in ends))
        patches = padded[seen].reshape(len(x), group, w.shape[1], -1)
        dw[(..., *tap)] = (errors @ patches.swapaxes(2, 3)).sum(0).reshape(w.shape[:2])
        dx[seen] += (w[(..., *tap)].reshape(group, -1, w.shape[1]).swapaxes(1, 2) @ errors).reshape(dx[seen].shape)
    inside = (..., *(slice(before, before + size) for before, size in zip(pads, x.shape[2:])))
    return dw, errors.sum((0, 3)).ravel(), dx[inside]


def check(x, w, tolerance=1e-5, **settings):
    count = x.ndim - 2
    settings = {"strides": [1] * count, "dilations": [1] * count, "pads": [0] * 2 * count, "group": 1} | settings
    dy = floats(*run("Conv", [x, w], **settings)[0].shape, seed=1)
    dw, dbias, dx = gradients(x, w, dy, **settings)
    of_dw, of_dbias, of_dx = gradients(abs(x), abs(w), abs(dy), **settings)  # the terms' sizes
    for order, move in (("NCHW", np.asarray), ("NHWC", last)):
        found = run("ConvGradient", [move(x), move(w), move(dy)], 3, order=order, **settings)
        for got, want, terms in zip(found, (move(dw), dbias, move(dx)), (move(of_dw), of_dbias, move(of_dx))):
            assert_same(got, want, tolerance, np.maximum(terms, terms.mean()))  # Winograd mixes the border in
    assert_same(run("ConvGradient", [x, w, dy], no_bias=1, **settings)[0], dw, tolerance, of_dw)


@pytest.mark.parametrize("seed", range(120))
def test_random_convolutions(seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return int(rng.choice(options))

    count, group = pick(1, 2, 2, 2, 2, 3), pick(1, 1, 1, 2, 3)
    inputs, outputs = pick(1, 3, 8, 20, 53), pick(1, 7, 16, 24, 40)
    if seed % 5 == 0:
        group, inputs, outputs = pick(3, 8, 20, 70), 1, 1
    kernels = [pick(1, 3, 3, 5)] * count if seed % 2 and count < 3 else [pick(1, 2, 3) for _ in range(count)]
    dilations = [pick(1, 1, 1, 1, 2, 3) for _ in kernels]
    extra = (1, 2, 7, 14, 23)[: 3 if count == 3 else None]
    sizes = [(kernel - 1) * dilation + pick(*extra) for kernel, dilation in zip(kernels, dilations)]
    check(
        floats(pick(1, 2, 5), group * inputs, *sizes),
        floats(group * outputs, inputs, *kernels),
        strides=[pick(1, 1, 1, 2, 2, 3, 4) for _ in kernels],
        dilations=dilations,
        pads=[pick(0, kernel // 2, kernel // 2, 3) for kernel in kernels * 2],
        group=group,
    )


@pytest.mark.parametrize(("kernel", "points"), [(3, 0), (3, 4), (3, 6), (5, 6), (5, 8)])
def test_every_form_of_the_filter_gradient(kernel, points, monkeypatch):
    monkeypatch.setattr("caffe_lite.ops.engines.layers.correlation.Correlation.points", points)
    check(floats(5, 106, 19, 26), floats(54, 53, kernel, kernel), pads=[2, 0, 1, 3], group=2)


@pytest.mark.parametrize(("sizes", "strides", "group"), [((7, 6), [2, 2], 1), ((5, 4), [1, 3], 2), ((9,), [2], 1)])
def test_a_strided_pointwise_convolution_of_many_channels(sizes, strides, group):
    check(floats(2, 256, *sizes), floats(6, 256 // group, *[1] * len(sizes)), strides=strides, group=group)


X, W, DY = floats(2, 3, 7, 6), floats(4, 3, 3, 3), floats(2, 4, 5, 4)

CASES = [
    Refusal("ConvGradient", [X, W, DY[:1]], r"'in2'.* must have shape \[2, 4, 5, 4\]", outputs=3),
    Refusal("ConvGradient", [X, W[:, :2], DY], "must have 2 channels", outputs=3),
    Refusal("ConvGradient", [X, W, DY], "2 or 3 outputs here, not 1"),
    Refusal("ConvGradient", [X, W, DY], "1 or 2 outputs here, not 3", outputs=3, no_bias=1),
    Refusal("ConvTransposeGradient", [DY, W, DY], r"'in2'.* must have shape \[2, 3, 7, 6\]", outputs=3),
]

test_case = run_all(CASES)

LARGE = [
    ("ConvGradient", [(6, 40, 20, 20), (50, 40, 3, 3), (6, 50, 18, 18)], 3, {}),
    ("ConvGradient", [(6, 40, 41, 41), (50, 40, 3, 3), (6, 50, 20, 20)], 3, {"stride": 2}),
    ("ConvGradient", [(6, 40, 41, 41), (40, 1, 3, 3), (6, 40, 39, 39)], 3, {"group": 40}),
    ("ConvGradient", [(16, 1, 28, 28), (20, 1, 5, 5), (16, 20, 24, 24)], 3, {}),
    ("FCGradient", [(300, 200), (150, 200), (300, 150)], 3, {}),
    ("SpatialBNGradient", [(8, 30, 30, 30), (30,), (8, 30, 30, 30), (30,), (30,)], 3, {}),
    ("SpatialBNGradient", [(8, 30, 30, 30), (30,), (8, 30, 30, 30), (30,), (30,)], 3, {"order": "NHWC"}),
    ("RMSNormGradient", [(900, 200), (900, 200), (200,), (900,)], 3, {}),
]


@pytest.mark.parametrize(("kind", "shapes", "outputs", "arguments"), LARGE)
def test_the_number_of_threads_changes_no_bit(kind, shapes, outputs, arguments):
    inputs, before, results = (
        [floats(*shape, seed=at) for at, shape in enumerate(shapes)],
        caffe_lite.get_num_threads(),
        [],
    )
    try:
        for threads in (1, 2, 5):
            caffe_lite.set_num_threads(threads)
            results.append([array.tobytes() for array in run(kind, inputs, outputs, **arguments)])
    finally:
        caffe_lite.set_num_threads(before)
    assert results[0] == results[1] == results[2]


LAYERS = [
    ("Conv", (2, 3, 40, 40), (24, 3, 7, 7), 24, {"stride": 2, "pad": 3}),
    ("Conv", (2, 20, 12, 12), (50, 20, 5, 5), 50, {}),
    ("Conv", (2, 9, 9, 40), (26, 3, 2, 20), 26, {"order": "NHWC", "group": 2}),
    ("Conv", (2, 70, 6, 6), (70, 1, 3, 3), 70, {"group": 70}),
    ("Conv", (1, 4, 5, 4, 6), (6, 4, 2, 3, 2), 6, {"pad": 1}),
    ("ConvTranspose", (2, 4, 5, 6), (4, 3, 3, 4), 6, {"strides": [2, 3], "dilations": [2, 1], "group": 2, "pad": 1}),
    ("ConvTranspose", (2, 3, 4, 5, 6), (6, 2, 3, 2, 7), 7, {"stride": 2, "order": "NHWC"}),
    ("FC", (2, 70), (33, 70), 33, {}),
    ("FC", (40, 170), (133, 170), 133, {}),
    ("FCTransposed", (40, 170), (170, 133), 133, {}),
]


@pytest.mark.parametrize(("kind", "x_shape", "w_shape", "channels", "arguments"), LAYERS)
def test_changing_weights_bind_once_more_and_change_no_bit(kind, x_shape, w_shape, channels, arguments, monkeypatch):
    def inputs(step):
        return [floats(*x_shape), floats(*w_shape, seed=step // 2), floats(channels, seed=step)]

    expected = [run(kind, inputs(step), **arguments)[0] for step in range(6)]
    bindings, bind = [], OperatorBinder.bind
    monkeypatch.setattr(OperatorBinder, "bind", lambda self, blobs: bindings.append(self) or bind(self, blobs))
    workspace, net = prepared(make_operator(kind, ["x", "w", "b"], ["y"], arguments), inputs(0))
    for step, want in enumerate(expected):
        if step % 2 == 0:
            workspace.feed("w", inputs(step)[1])
        workspace.feed("b", inputs(step)[2])
        net.run()
        assert_same(workspace.fetch("y"), want, 0)
    assert len(bindings) == 2


def test_changing_weights_may_move_to_other_memory_or_stop_being_finite():
    x, w, b = np.maximum(floats(100, 64), 0.8) - 0.8, floats(96, 64), floats(96)
    workspace, net = prepared(make_operator("FC", ["x", "w", "b"], ["y"]), [x, w, b])
    spoilt = w.copy()
    spoilt[5] = np.inf
    for weights in (w, 2 * w, spoilt, 3 * w, 4 * w):
        if weights[0, 0] == 3 * w[0, 0]:
            workspace.find_blob("w").reset()
        workspace.feed("w", weights)
        net.run()
        assert_same(workspace.fetch("y"), run("FC", [x, weights, b])[0], 0)


def test_few_channels_are_folded_some_images_at_a_time():
    check(floats(7, 3, 28, 28), floats(5, 3, 5, 5))
