"""Each layer against NumPy, by Caffe's rules, and against OpenCV's reader if that is installed."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
from caffe_models import inputs, layer, run_opencv, trained, write

import caffe_lite

random = np.random.default_rng(0)


def floats(*shape):
    return random.standard_normal(shape, np.float32)


X, OTHER, SMALL = floats(2, 4, 5, 6), floats(2, 4, 5, 6), floats(2, 3, 2, 3)
A, B, C = floats(4), floats(4), np.abs(floats(4))
FILTERS, MATRIX = floats(4, 2, 3, 2), floats(4, 120)


def channels(vector):
    return vector[:, None, None]


def convolve(x, w, strides, pads, dilations, groups):
    x = np.pad(x, [(0, 0), (0, 0), *((pad, pad) for pad in pads)])
    spans = [(size - 1) * step + 1 for size, step in zip(w.shape[2:], dilations)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    parts = zip(np.split(windows, groups, 1), np.split(w, groups))
    return np.concatenate([np.einsum("nchwij,mcij->nmhw", *pair) for pair in parts], 1)


def spread(x, w, stride, pad, groups):
    y = np.zeros((len(x), w.shape[1] * groups, *((n - 1) * stride + k for n, k in zip(x.shape[2:], w.shape[2:]))))
    for channel, i, j in np.ndindex(len(w), *w.shape[2:]):
        first = channel // (len(w) // groups) * w.shape[1]
        part = y[:, first : first + w.shape[1], i::stride, j::stride][..., : x.shape[2], : x.shape[3]]
        part += x[:, channel, None] * channels(w[channel, :, i, j])
    return y[..., pad:-pad, pad:-pad]


def pool(x, is_mean, kernels, strides, pads, rounding=math.ceil):
    def windows(size, kernel, stride, pad):
        count = rounding((size + 2 * pad - kernel) / stride) + 1
        count -= any(pads) and (count - 1) * stride >= size + pad
        return [(at * stride - pad, min(at * stride - pad + kernel, size + pad)) for at in range(count)]

    def pooled(rows, columns):
        part = x[:, :, max(rows[0], 0) : rows[1], max(columns[0], 0) : columns[1]]
        if is_mean:
            return part.sum(axis=(2, 3)) / ((rows[1] - rows[0]) * (columns[1] - columns[0]))
        return part.max(axis=(2, 3), initial=np.finfo(np.float32).min)

    down, across = map(windows, x.shape[2:], kernels, strides, pads)
    return np.transpose([[pooled(rows, columns) for columns in across] for rows in down], (2, 3, 0, 1))


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def standardized(x, axes, inside=0, outside=0):
    return (x - x.mean(axes, keepdims=True)) / (np.sqrt(x.var(axes, keepdims=True) + inside) + outside)


def stretched(x, height, width):
    for axis, size in ((2, height), (3, width)):
        places = np.linspace(0, x.shape[axis] - 1, size)
        x = np.apply_along_axis(lambda line, at=places: np.interp(at, range(len(line)), line), axis, x)
    return x


def neighbours(x):
    return sum(np.pad(x, [(0, 0), (1, 1), (0, 0), (0, 0)])[:, at : at + 4] for at in range(3))


class Case(NamedTuple):
    kind: str
    settings: str
    expected: object
    blobs: tuple = ()
    bottoms: tuple = (X,)
    in_opencv: bool = True

    def text(self):
        tops = " ".join("yzw"[: len(self.outputs())])
        return inputs(**self.fed()) + layer(self.kind, self.settings, " ".join(self.fed()), tops, "it")

    def fed(self):
        return dict(zip("abc", self.bottoms))

    def outputs(self):
        return self.expected if isinstance(self.expected, list) else [self.expected]


TIES, IDS = np.float32([[[1, 7, 7], [3, 2, 3]]]), np.float32([[3, 0], [1, 3]])
LABELS = random.integers(4, size=(2, 1, 5, 6)).astype(np.float32)
LOSSES = -np.log(np.take_along_axis(softmax(X, 1), LABELS.astype(int), 1))
CASES = [
    Case(
        "Convolution",
        "convolution_param { num_output: 4 group: 2 kernel_size: [3, 2] stride: [1, 2] pad_h: 2 dilation: 2 }",
        convolve(X, FILTERS, (1, 2), (2, 0), (2, 2), 2) + channels(A),
        (FILTERS, A),
        in_opencv=False,  # it needs pad_w too
    ),
    Case(
        "Convolution",
        "convolution_param { num_output: 4 group: 2 kernel_h: 3 kernel_w: 2 stride: 2 pad: 1 bias_term: false }",
        convolve(X, FILTERS, (2, 2), (1, 1), (1, 1), 2),
        (FILTERS,),
    ),
    Case(
        "Convolution",
        "convolution_param { num_output: 1 kernel_size: 1 bias_term: false }",
        (X[..., None] * channels(A)[..., None]).sum(1, keepdims=True),
        (A.reshape(1, 4, 1, 1, 1),),
        (X[..., None],),
        False,
    ),
    Case(
        "ConvolutionDepthwise",
        "convolution_param { num_output: 4 kernel_h: 3 kernel_w: 2 bias_term: false }",
        convolve(X, FILTERS[:, :1], (1, 1), (0, 0), (1, 1), 4),
        (FILTERS[:, :1],),
        in_opencv=False,
    ),
    Case(
        "Deconvolution",
        "convolution_param { num_output: 4 group: 2 kernel_h: 3 kernel_w: 2 stride: 2 pad: 1 }",
        spread(X, FILTERS, 2, 1, 2) + channels(A),
        (FILTERS, A),
    ),
    Case("InnerProduct", "inner_product_param { num_output: 4 }", X.reshape(2, -1) @ MATRIX.T + A, (MATRIX, A)),
    Case(
        "InnerProduct",
        "inner_product_param { num_output: 4 axis: -1 transpose: true bias_term: false }",
        X @ MATRIX[:, :6].T,
        (MATRIX[:, :6].T,),
        in_opencv=False,
    ),
    Case(
        "Embed",
        "embed_param { num_output: 120 input_dim: 4 }",
        MATRIX[IDS.astype(int)] + MATRIX[0],
        (MATRIX, MATRIX[0]),
        (IDS,),
        False,
    ),
    Case(
        "BatchNorm", "batch_norm_param { eps: 0.5 }", (X - channels(A / 4)) / channels(C / 4 + 0.5) ** 0.5, (A, C, [4])
    ),
    Case("BatchNorm", "batch_norm_param { eps: 4 }", X[..., 0, 0] / 2, (A, C, [0]), (X[..., 0, 0],), False),
    Case(
        "BatchNorm",
        "batch_norm_param { use_global_stats: false }",
        standardized(X, (0, 2, 3), 1e-5),
        (A, C, [1]),
        in_opencv=False,
    ),
    Case("InstanceNorm", "", standardized(X, (2, 3), 1e-5) * channels(A) + channels(B), (A, B), in_opencv=False),
    Case("Scale", "scale_param { bias_term: true }", X * channels(A) + channels(B), (A, B)),
    Case("Scale", "scale_param { axis: 2 num_axes: -1 }", X * OTHER[0, 0], (OTHER[0, 0],)),
    Case("Scale", "scale_param { num_axes: 0 }", X * 3, (3,), in_opencv=False),
    Case("Scale", "scale_param { axis: 0 }", X * OTHER[..., :1, :1], (), (X, OTHER[..., 0, 0])),
    Case("Bias", "", X + channels(A), (A,), in_opencv=False),
    Case("Bias", "bias_param { axis: -2 }", X + OTHER[0, 0], (), (X, OTHER[0, 0]), False),
    Case("Axpy", "", OTHER[..., :1, :1] * X + OTHER, (), (OTHER[..., :1, :1], X, OTHER), False),
    Case("PReLU", "", np.where(X > 0, X, X * channels(A)), (A,)),
    Case("PReLU", "prelu_param { channel_shared: true }", np.where(X > 0, X, X * 2), (2,), in_opencv=False),
    Case(
        "Normalize",
        "norm_param { across_spatial: false channel_shared: false eps: 1 }",
        X / np.sqrt((X**2).sum(1, keepdims=True) + 1) * channels(A),
        (A,),
    ),
    Case("Normalize", "", X / np.sqrt((X**2).sum((1, 2, 3), keepdims=True)) * 2, ([2],)),
    Case("Pooling", "pooling_param { pool: AVE global_pooling: true }", X.mean((2, 3), keepdims=True)),
    Case("Pooling", "pooling_param { kernel_size: 3 stride: 2 }", pool(X, False, (3, 3), (2, 2), (0, 0))),
    Case(
        "Pooling", "pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 }", pool(X, True, (3, 3), (2, 2), (1, 1))
    ),
    Case(
        "Pooling", "pooling_param { pool: AVE kernel_size: 2 stride: 2 pad: 1 }", pool(X, True, (2, 2), (2, 2), (1, 1))
    ),
    Case(
        "Pooling",
        "pooling_param { kernel_size: 3 stride: 2 ceil_mode: false }",
        pool(X, False, (3, 3), (2, 2), (0, 0), math.floor),
    ),
    Case("LRN", "lrn_param { local_size: 3 alpha: 0.6 }", X * (1 + 0.2 * neighbours(X**2)) ** -0.75),
    Case("LRN", "lrn_param { local_size: 3 k: 2 beta: 1 }", X / (2 + neighbours(X**2) / 3), in_opencv=False),
    Case(
        "LRN",
        "lrn_param { local_size: 3 alpha: 2 norm_region: WITHIN_CHANNEL }",
        X * (1 + 2 * pool(X**2, True, (3, 3), (1, 1), (1, 1))) ** -0.75,
    ),
    Case("MVN", "mvn_param { eps: 0.5 }", standardized(X, (2, 3), outside=0.5), in_opencv=False),
    Case("MVN", "", standardized(X, (2, 3))),
    Case("MVN", "mvn_param { across_channels: true normalize_variance: false }", X - X.mean((1, 2, 3), keepdims=True)),
    Case("Interp", "interp_param { height: 7 width: 4 }", stretched(X, 7, 4)),
    Case("Interp", "interp_param { shrink_factor: 2 zoom_factor: 3 }", stretched(X, 7, 7), in_opencv=False),
    Case("Interp", "", stretched(X, 2, 3), (), (X, SMALL), False),
    Case("ReLU", "", X.clip(0)),
    Case("ReLU", "relu_param { negative_slope: 0.1 }", np.maximum(X, X / 10)),
    Case("ReLU6", "", (X * 5).clip(0, 6), (), (X * 5,)),
    Case("Clip", "clip_param { min: -1 max: 0.5 }", X.clip(-1, 0.5), in_opencv=False),
    Case("ELU", "elu_param { alpha: 2 }", np.where(X > 0, X, 2 * np.expm1(X))),
    Case("Swish", "swish_param { beta: 2 }", X / (1 + np.exp(-2 * X)), in_opencv=False),
    Case("Sigmoid", "", 1 / (1 + np.exp(-X))),
    Case("TanH", "", np.tanh(X)),
    Case("AbsVal", "", np.abs(X)),
    Case("BNLL", "", np.log1p(np.exp(X))),
    Case("Threshold", "threshold_param { threshold: 0.5 }", X > 0.5, in_opencv=False),
    Case("Power", "", X),
    Case("Power", "power_param { power: 2 scale: 3 shift: 1 }", (3 * X + 1) ** 2),
    Case("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }", 2 ** (X / 2 + 1)),
    Case("Log", "log_param { base: 10 scale: 2 shift: 20 }", np.log10(2 * X + 20), in_opencv=False),
    Case("Dropout", "", X),
    Case("Dropout", "dropout_param { dropout_ratio: 0.25 scale_train: false }", X * 0.75),
    Case("Eltwise", "eltwise_param { coeff: [1, -2] }", X - 2 * OTHER, (), (X, OTHER)),
    Case("Eltwise", "eltwise_param { operation: PROD }", X * OTHER * X, (), (X, OTHER, X)),
    Case("Eltwise", "eltwise_param { operation: MAX }", np.maximum(X, OTHER), (), (X, OTHER)),
    Case("Concat", "concat_param { axis: -1 }", np.concatenate([X, OTHER], 3), (), (X, OTHER)),
    Case("Concat", "concat_param { concat_dim: 0 }", np.concatenate([X, OTHER]), (), (X, OTHER), False),
    Case("Split", "", [X, X], in_opencv=False),
    Case("Slice", "", np.split(X, 2, 1), in_opencv=False),
    Case("Slice", "slice_param { axis: 3 slice_point: [1, 4] }", np.split(X, [1, 4], 3)),
    Case("Crop", "crop_param { axis: 2 offset: 2 }", X[:, :, 2:4, 2:5], (), (X, SMALL)),
    Case("Crop", "crop_param { axis: 1 offset: [1, 0, 3] }", X[:, 1:, :2, 3:], (), (X, SMALL)),
    Case("Crop", "crop_param { axis: 0 }", X[:, :3, :2, :3], (), (X, SMALL)),
    Case("Flatten", "", X.reshape(2, -1)),
    Case("Flatten", "flatten_param { axis: 1 end_axis: -2 }", X.reshape(2, 20, 6)),
    Case("Reshape", "reshape_param { shape { dim: [0, -1, 3] } }", X.reshape(2, -1, 3)),
    Case("Reshape", "reshape_param { shape { dim: [2, -1] } axis: 1 num_axes: 1 }", X.reshape(2, 2, 2, 5, 6)),
    Case("Reshape", "reshape_param { shape { dim: 1 } axis: -1 }", X[..., None], in_opencv=False),
    Case("Permute", "permute_param { order: [0, 3] }", X.transpose(0, 3, 1, 2), in_opencv=False),
    Case("Permute", "permute_param { order: [0, 2, 3, 1] }", X.transpose(0, 2, 3, 1)),
    Case("ShuffleChannel", "shuffle_channel_param { group: 2 }", X[:, [0, 2, 1, 3]]),
    Case("Tile", "tile_param { axis: 2 tiles: 2 }", np.tile(X, (2, 1)), in_opencv=False),
    Case("Reduction", "reduction_param { axis: 2 coeff: 2 }", 2 * X.sum((2, 3)), in_opencv=False),
    Case("Reduction", "reduction_param { axis: -1 operation: ASUM }", np.abs(X).sum(3), in_opencv=False),
    Case("Reduction", "reduction_param { operation: SUMSQ }", (X**2).sum(), in_opencv=False),
    Case("Reduction", "reduction_param { axis: 1 operation: MEAN }", X.mean((1, 2, 3)), in_opencv=False),
    Case("Softmax", "", softmax(X, 1)),
    Case("Softmax", "softmax_param { axis: -1 }", softmax(X, 3)),
    Case("ArgMax", "argmax_param { axis: 2 }", np.float32([[[2], [2]]]), (), (TIES,), False),
    Case("ArgMax", "argmax_param { axis: 1 out_max_val: true }", X.max(1, keepdims=True), in_opencv=False),
    Case(
        "ArgMax",
        "argmax_param { top_k: 3 out_max_val: true }",
        np.float32([[[2, 1, 5], [7, 7, 3]]]),
        (),
        (TIES,),
        False,
    ),
    Case("ArgMax", "", X.reshape(2, -1).argmax(1).reshape(2, 1, 1, 1), in_opencv=False),
    Case(
        "ROIPooling",
        "roi_pooling_param { pooled_h: 1 pooled_w: 1 spatial_scale: 0.5 }",
        X[1:, :, 1:4, 2:5].max((2, 3), keepdims=True),
        (),
        (X, np.float32([[1, 4, 2, 8, 6]])),
    ),
    *(
        Case("SoftmaxWithLoss", f"loss_param {{ {settings} }}", expected, (), (X, LABELS), False)
        for settings, expected in [
            ("", LOSSES.mean()),
            ("ignore_label: 3", LOSSES[LABELS != 3].mean()),
            ("ignore_label: 3 normalize: false", LOSSES[LABELS != 3].sum() / 2),
            ("ignore_label: 3 normalization: FULL", LOSSES[LABELS != 3].sum() / LABELS.size),
            ("normalization: NONE", LOSSES.sum()),
        ]
    ),
    Case("EuclideanLoss", "", ((X - OTHER) ** 2).sum() / 4, (), (X, OTHER), False),
    Case("Accuracy", "", (X.argmax(1) == LABELS[:, 0]).mean(), (), (X, LABELS), False),
]


def load(text, optimize=True, **blobs):
    return caffe_lite.load(text.encode(), trained(**blobs).SerializeToString(), optimize=optimize)


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected) and found.dtype == np.float32
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.kind)
def test_a_layer_follows_caffes_rule(case):
    for optimize in (True, False):
        for pair in zip(load(case.text(), optimize, it=case.blobs)(case.fed()), case.outputs(), strict=True):
            assert_close(*pair)


@pytest.mark.parametrize("case", [case for case in CASES if case.in_opencv], ids=lambda case: case.kind)
def test_opencv_agrees(case, tmp_path):
    found = run_opencv(write(tmp_path, case.text(), it=case.blobs), case.fed())
    for pair in zip(found[: len(case.outputs())], case.outputs(), strict=True):  # it adds a pool's mask
        assert_close(*pair)


@pytest.mark.parametrize("seed", range(30))
def test_pools_round_up_and_count_the_padding_at_any_size(seed):
    draw = np.random.default_rng(seed)
    kernels, is_mean, floors = draw.integers(1, 5, 2), seed % 2, seed % 5 == 0
    pads = draw.integers(kernels)
    strides = draw.integers(1, kernels + 1 if is_mean and not any(pads) else 5, 2)  # or a mean would be of nothing
    window = {"kernel": kernels, "stride": strides, "pad": pads}
    settings = " ".join(f"{name}_h: {values[0]} {name}_w: {values[1]}" for name, values in window.items())
    settings += " pool: AVE" * is_mean + " round_mode: FLOOR" * floors
    model = load(inputs(x=X) + layer("Pooling", f"pooling_param {{ {settings} }}"))
    for size in range(4, 9):
        x = draw.standard_normal((1, 2, size, 12 - size), np.float32)
        assert_close(model(x)[0], pool(x, is_mean, kernels, strides, pads, math.floor if floors else math.ceil))


def test_a_crop_beyond_its_bottom_is_refused():
    model = load(inputs(a=X, b=SMALL) + layer("Crop", "crop_param { offset: 4 }", "a b"))
    with pytest.raises(RuntimeError, match="named 'y'"):
        model([X, SMALL])


def priors(rows, columns, image, steps, sizes):
    cells = itertools.product(range(rows), range(columns), sizes)
    centred = [([(x + 0.5) * steps[0], (y + 0.5) * steps[1]], np.divide(size, 2)) for y, x, size in cells]
    return np.array([[*(centre - half), *(centre + half)] for centre, half in centred]) / (image * 2)


@pytest.mark.parametrize(
    ("settings", "steps", "clips", "variances"),
    [
        ("", (30 / 3, 40 / 2), False, [0.1] * 4),
        ("step: 8 clip: true variance: [1, 2, 3, 4]", (8, 8), True, [1, 2, 3, 4]),
    ],
)
def test_prior_boxes(settings, steps, clips, variances):
    fed = {"a": SMALL, "b": np.zeros((2, 3, 40, 30), np.float32)}
    text = inputs(**fed) + layer(
        "PriorBox", f"prior_box_param {{ min_size: 9 max_size: 16 aspect_ratio: 4 {settings} }}", "a b"
    )
    boxes = priors(2, 3, [30, 40], steps, [(9, 9), (12, 12), (18, 4.5), (4.5, 18)])
    expected = np.reshape([boxes.clip(0, 1) if clips else boxes, np.broadcast_to(variances, boxes.shape)], (1, 2, -1))
    assert_close(load(text)(fed)[0], expected)


def overlap(a, b):
    shared = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def decode(offsets, anchors, variances, code):
    offsets, sizes = offsets * variances, anchors[:, 2:] - anchors[:, :2]
    if code != "CENTER_SIZE":
        return anchors + offsets * (1 if code == "CORNER" else np.tile(sizes, 2))
    centres, halves = anchors[:, :2] + sizes * (0.5 + offsets[:, :2]), sizes * np.exp(offsets[:, 2:]) / 2
    return np.hstack([centres - halves, centres + halves])


@pytest.mark.parametrize(
    ("code", "background", "is_shared"),
    [("CENTER_SIZE", 0, True), ("CENTER_SIZE", 2, False), ("CORNER", -1, True), ("CORNER_SIZE", 0, False)],
)
def test_detections(code, background, is_shared):
    draw, anchors = np.random.default_rng(1), priors(4, 4, [40, 40], (5, 5), [(20, 20), (30, 15)])
    variances = np.broadcast_to([0.1, 0.1, 0.05, 0.05], anchors.shape)
    offsets, scores = draw.uniform(-1, 1, (3, 32, 1 if is_shared else 3, 4)), draw.random((3, 32, 3))
    scores[1] *= 0.2
    expected = []
    for image in range(3):
        found = []
        for label in {0, 1, 2} - {background}:
            boxes, kept = decode(offsets[image, :, 0 if is_shared else label], anchors, variances, code), []
            for at in np.argsort(-scores[image, :, label])[:6]:
                if scores[image, at, label] > 0.3 and all(overlap(boxes[at], boxes[other]) <= 0.4 for other in kept):
                    kept.append(at)
            found += [[image, label, scores[image, at, label], *boxes[at]] for at in kept]
        best = sorted(found, key=lambda row: -row[2])[:7]
        expected += [row for row in found if row in best]
    fed = {"a": offsets.reshape(3, -1), "b": scores.reshape(3, -1), "c": np.reshape([anchors, variances], (1, 2, -1))}
    settings = f"""num_classes: 3 code_type: {code} background_label_id: {background} share_location: {is_shared}
        confidence_threshold: 0.3 keep_top_k: 7 nms_param {{ nms_threshold: 0.4 top_k: 6 }}"""
    model = load(inputs(**fed) + layer("DetectionOutput", f"detection_output_param {{ {settings} }}", "a b c"))
    assert_close(model(fed)[0], [[expected]])
    assert model({**fed, "b": fed["b"] * 0})[0].shape == (1, 1, 0, 7)
