"""Operators on inputs that span many blocks, and on NaN and infinity, against the CPU."""

import itertools

import numpy as np
import pytest
from harness import f32, floats, i32, i64, integers, names, run
from on_device import assert_as_on_cpu, prepared_on, run_on

from caffe_lite import gpu
from caffe_lite.proto.arguments import make_operator

ODD = f32([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.3, -7.5, 50, -50, 1e-30])
DTYPES = [np.uint8, np.float16, np.float32, np.int64]


@pytest.fixture(params=[1, 132], ids=["strided", "split"])
def card(request, monkeypatch, device):
    """The device, planned for as a card so small that threads loop, or so large that blocks share a result."""
    monkeypatch.setattr(gpu.get(device).driver, "processors", request.param)
    return device


def items(dtype, *shape):
    return integers(*shape, below=200, dtype=dtype)


@pytest.mark.parametrize(
    "kind",
    [
        "Abs",
        "Sqr",
        "Sqrt",
        "Rsqrt",
        "Cube",
        "Cbrt",
        "Reciprocal",
        "Floor",
        "Ceil",
        "RoundToEven",
        "Sign",
        "Negative",
        "Exp",
        "Log",
        "Log1p",
        "Logit",
        "Erf",
        "Sin",
        "Cos",
        "Tan",
        "Asin",
        "Acos",
        "Atan",
        "Sinh",
        "Cosh",
        "Clip",
        "ReplaceNaN",
        "Relu",
        "LeakyRelu",
        "ReluN",
        "ThresholdedRelu",
        "HardSigmoid",
        "Sigmoid",
        "Tanh",
        "Elu",
        "Selu",
        "Softplus",
        "Softsign",
        "Swish",
        "Mish",
        "Gelu",
        "FloatToHalf",
    ],
)
def test_odd_values(device, kind):
    (expected,) = run(kind, [ODD])
    (got,) = run_on(device, make_operator(kind, ["x"], ["y"], {}), [ODD])
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-30)


def test_maxima_keep_nan(card):
    x = floats(2, 3, 40, 50)
    x[0, 1, 17, 23] = x[1, 2, 39, 49] = np.nan
    for kind in ("Max", "Min"):
        assert_as_on_cpu(card, kind, [x, x[::-1]])
        assert_as_on_cpu(card, f"Reduce{kind}", [x], axes=[2, 3])
        assert_as_on_cpu(card, f"Arg{kind}", [x.reshape(6, -1)])
    assert_as_on_cpu(card, "MaxPool", [x], kernel=3, stride=2, pad=1)
    assert_as_on_cpu(card, "Softmax", [x], axis=2)
    assert_as_on_cpu(card, "LengthsMax", [x.reshape(-1, 50), i32([100, 0, 140])])


@pytest.mark.parametrize(
    "a, b",
    [((40003,), (40003,)), ((3, 37, 49), (37, 1)), ((3, 37, 48), (3, 1, 48)), ((50, 1, 3), (70, 1)), ((), (9, 1001))],
)
def test_broadcasting(card, a, b):
    first, second = floats(*a), floats(*b, low=0.5, high=2, seed=1)
    for kind in ("Sub", "Mul", "Div"):
        (c,) = assert_as_on_cpu(card, kind, [first, second])
        assert_as_on_cpu(card, f"{kind}Gradient", [floats(*c.shape), first, second, *[c] * (kind == "Div")], 2)
    assert_as_on_cpu(card, "GT", [items(np.int64, *a), items(np.int64, *b)])


def test_more_terms_than_one_launch_takes(card):
    terms = [floats(1003, seed=seed) for seed in range(19)]
    for kind in ("Sum", "Mean", "SumRelu", "Max"):
        assert_as_on_cpu(card, kind, terms)
    assert_as_on_cpu(card, "WeightedSum", [array for x in terms for array in (x, x[:1])])


@pytest.mark.parametrize("shape", [(70001, 1, 1), (3, 5003, 2), (41, 37, 49), (700, 3, 33)])
def test_reductions(card, shape):
    x = floats(*shape, low=0.5)
    for axes in ([0], [1], [2], [0, 2], [0, 1, 2]):
        for kind in ("ReduceMean", "ReduceL1", "ReduceL2", "ReduceMax"):
            assert_as_on_cpu(card, kind, [x], axes=axes)
        assert_as_on_cpu(card, "Moments", [x + 100], 2, axes=axes, tolerance=1e-4)
        assert_as_on_cpu(card, "ReduceSum", [items(np.int32, *shape)], axes=axes)
    for axis in range(3):
        assert_as_on_cpu(card, "ArgMax", [items(np.int32, *shape)], axis=axis)


@pytest.mark.parametrize("dtype", DTYPES)
def test_movers(card, dtype):
    x = items(dtype, 3, 70, 2, 68)
    for axes in itertools.permutations(range(4)):
        assert_as_on_cpu(card, "Transpose", [x], axes=axes)
    for starts, ends in ([0, 1, 0, 4], [-1, 60, -1, 36]), ([1, 0, 1, 3], [2, -1, 2, 66]):
        assert_as_on_cpu(card, "Slice", [x], starts=starts, ends=ends)
    assert_as_on_cpu(card, "Tile", [x], tiles=3, axis=2)
    for axis in range(4):
        assert_as_on_cpu(card, "Gather", [x, integers(5, 7, below=x.shape[axis])], axis=axis)
    for sizes in ([16, 0, 32], [*range(12), 2, *[0] * 8]):
        pieces = assert_as_on_cpu(card, "Split", [x[..., : sum(sizes)]], len(sizes), axis=3, split=sizes)
        assert_as_on_cpu(card, "Concat", pieces, 2, axis=3)


def test_every_cast(device):
    codes = {1: np.float32, 2: np.int32, 5: bool, 6: np.uint8, 7: np.int8, 8: np.uint16, 9: np.int16, 10: np.int64}
    codes |= {12: np.float16, 13: np.float64}
    for dtype, to in itertools.product(codes.values(), codes):
        values = np.append(ODD, [3e9, -3e9, 1e19]) if np.dtype(dtype).kind == "f" else i64([0, 1, -1, 300, 2**40 + 5])
        with np.errstate(over="ignore"):
            assert_as_on_cpu(device, "Cast", [values.astype(dtype)], to=to, tolerance=0)


@pytest.mark.parametrize("segments, width", [(300, 8), (9001, 1), (5000, 3), (3, 1000)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_segments(card, segments, width, dtype):
    lengths = integers(segments, below=6) * (np.arange(segments) % 700 < 400)
    (rows,) = assert_as_on_cpu(card, "LengthsTile", [items(dtype, segments, width), lengths])
    for limit in (-1, 3):
        packed, _ = assert_as_on_cpu(card, "PackSegments", [lengths, rows], 2, max_length=limit, pad_minf=True)
        (cut,) = assert_as_on_cpu(card, "UnpackSegments", [lengths, packed], max_length=limit)
        assert_as_on_cpu(card, "UnpackSegments", [lengths, packed], max_length=limit, restore_lengths=True)
        assert_as_on_cpu(card, "PackSegments", [lengths, cut, packed])


@pytest.mark.parametrize("width", [4, 64, 1100, 30])
@pytest.mark.parametrize("bits", [8, 4, 2])
def test_quantized_rows_and_bags(card, width, bits):
    table, lengths = floats(100, width + width % (8 // bits)), integers(40, below=30)
    lookup = [integers(lengths.sum(), below=100), lengths]
    weights = floats(lengths.sum())
    (fused,) = assert_as_on_cpu(card, f"FloatToFused{bits}BitRowwiseQuantized", [table])
    assert_as_on_cpu(card, f"Fused{bits}BitRowwiseQuantizedToFloat", [fused])
    assert_as_on_cpu(card, f"SparseLengthsMeanFused{bits}BitRowwise", [fused, *lookup])
    assert_as_on_cpu(card, "SparseLengthsWeightedSum", [table if bits == 8 else table.astype("f2"), weights, *lookup])


@pytest.mark.parametrize(
    "kind, arrays, cause",
    [
        ("Gather", [floats(9, 4), np.append(integers(5000, below=9), [2**40])], f"index {2**40} is out of range"),
        ("SparseLengthsSum", [floats(9, 4), i64([1, -(2**62)]), i32([2])], "is out of range for 9 rows"),
        ("SparseLengthsSum", [floats(9, 4), i32([1, 2]), i64([2**50, 2**50])], "the lengths sum to"),
        ("LengthsSum", [floats(9, 4), i64([2**62] * 9000)], "too large|the lengths sum to"),
        ("LengthsTile", [floats(9000, 1), np.append(np.ones(8999, int), [-1])], "length -1, at position 8999"),
        ("PackSegments", [i32([2**30, 5]), floats(9, 4)], "the lengths sum to"),
        ("UnpackSegments", [i32([1, 2**30]), floats(2, 4)], "above the packed width"),
    ],
)
def test_wild_indices_and_lengths_are_errors(card, kind, arrays, cause):
    arguments = {"max_length": 7} if kind == "PackSegments" else {}
    with pytest.raises(RuntimeError, match=cause):
        run_on(card, make_operator(kind, names("in", len(arrays)), ["out"], arguments), arrays)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize("shape", [(5, 37, 7, 7), (2, 3, 60, 64)])
def test_images(card, order, shape):
    def image(seed):
        array = floats(*shape, seed=seed)
        return array if order == "NCHW" else np.ascontiguousarray(np.moveaxis(array, 1, -1))

    def same(kind, arrays, outputs=1, **arguments):
        return assert_as_on_cpu(card, kind, arrays, outputs, order=order, **arguments)

    x, dy = image(0), image(1)
    scale, bias, mean, variance = (floats(shape[1], low=0.5, seed=seed) for seed in range(4))
    same("SpatialBN", [x, scale, bias, mean, variance], is_test=True)
    *_, saved_mean, inv_std = same("SpatialBN", [x + 30, scale, bias, mean, variance], 5, is_test=False)
    same("SpatialBNGradient", [x + 30, scale, dy, saved_mean, inv_std], 3)
    same("ChannelBackpropStats", [x + 30, saved_mean, inv_std, dy], 2)
    same("AffineChannel", [x, scale, bias])
    same("PRelu", [x, scale])
    same("ChannelShuffle", [x], group=shape[1])
    same("NCHW2NHWC" if order == "NCHW" else "NHWC2NCHW", [x])
    window = {"kernel": 3, "stride": 2, "pad": 1}
    for kind, arguments in (
        ("MaxPool", window),
        ("MaxPool", {"kernel": 2, "stride": 2, "legacy_pad": 3}),
        ("MaxPool", {"kernel": 4, "pad": 2}),
        ("AveragePool", window),
        ("AveragePool", {"global_pooling": True}),
        ("LRN", {"size": 5, "alpha": 0.5, "beta": 0.75}),
    ):
        (y,) = same(kind, [x.round(1)], **arguments)
        same(f"{kind}Gradient", [x.round(1), y, floats(*y.shape)], **arguments)
    same("Col2Im", [*same("Im2Col", [x], dilation=2, **window), x], dilation=2, **window)
    corners = np.sort(floats(20, 2, 2, low=-5, high=70), axis=1).reshape(20, 4)
    same("RoIAlign", [x, np.hstack([f32(integers(20, 1, below=2)), corners])], pooled_h=3, pooled_w=4)


@pytest.mark.parametrize("shape", [(1, 5003), (70, 1000), (3001, 10), (4, 300, 9)])
def test_vectors(card, shape):
    x, dy = floats(*shape, low=-5, high=5), floats(*shape, seed=1)
    x[-1] *= len(x) == 1
    assert_as_on_cpu(card, "SoftmaxGradient", [*assert_as_on_cpu(card, "Softmax", [x]), dy])
    assert_as_on_cpu(card, "Normalize", [x], axis=1)
    assert_as_on_cpu(card, "NormalizeGradient", [x[:1], dy[:1]], axis=1)
    scores = x.reshape(len(x), -1)
    given = [scores, integers(len(x), below=scores.shape[1]), floats(len(x), low=0.1)]
    softmax, _ = assert_as_on_cpu(card, "SoftmaxWithLoss", given, 2)
    assert_as_on_cpu(card, "SoftmaxWithLossGradient", [*given, softmax, f32(2)])
    assert_as_on_cpu(card, "Accuracy", given[:2], top_k=4)


def test_optimizers(card):
    param, grad, moment, lr = floats(50001), floats(50001, seed=1), floats(50001, low=0.1), f32([-0.1])
    assert_as_on_cpu(card, "Wngrad", [param, f32([2]), grad, lr], 4)
    assert_as_on_cpu(card, "Lars", [param, grad, f32([0.1]), f32([0.5]), f32([9])])
    assert_as_on_cpu(card, "Adam", [param, moment, moment, grad, lr, i64([3])], 4)
    assert_as_on_cpu(card, "MomentumSGDUpdate", [grad, moment, lr, param], 3, momentum=0.9, nesterov=True)


def test_each_run_draws_anew(card):
    definition = make_operator("Dropout", ["x"], ["y", "mask"], {"is_test": False})
    assert_as_on_cpu(card, "Dropout", [floats(40001)], 2, is_test=False)
    workspace, net = prepared_on(card, definition, [floats(1000)])
    masks = {net.run() or workspace.fetch("mask").tobytes() for _ in range(4)}
    assert len(masks) == 4


IMAGE, EACH, LENGTHS = floats(2, 3, 6, 6), floats(3, low=0.5), i32([2, 0, 4])
LAUNCHES = [
    ("LengthsTile", [floats(3, 4), LENGTHS], 1, {}, 2),
    ("SpatialBN", [IMAGE, *[EACH] * 4], 1, {"is_test": True}, 1),
    ("SpatialBN", [IMAGE, *[EACH] * 4], 5, {"is_test": False}, 2),
    ("SpatialBNGradient", [IMAGE, EACH, IMAGE, EACH, EACH], 3, {}, 2),
    ("HardSigmoid", [IMAGE], 1, {}, 1),
    ("HardSigmoidGradient", [IMAGE, IMAGE], 1, {}, 1),
    ("Normalize", [IMAGE], 1, {}, 1),
    ("NormalizeGradient", [IMAGE, IMAGE], 1, {}, 1),
    ("NCHW2NHWC", [IMAGE], 1, {}, 1),
    ("NHWC2NCHW", [IMAGE], 1, {}, 1),
    ("Im2Col", [IMAGE], 1, {"kernel": 3}, 1),
    ("Col2Im", [IMAGE, IMAGE], 1, {"kernel": 1}, 1),
    ("Gather", [IMAGE, i32([1, 0])], 1, {}, 1),
    ("BatchGather", [IMAGE, i32([1, 0])], 1, {}, 1),
    ("PackSegments", [LENGTHS, floats(6, 2)], 1, {}, 2),
    ("UnpackSegments", [LENGTHS, floats(3, 4)], 1, {}, 2),
    ("Lars", [IMAGE, IMAGE, *[EACH[:1]] * 3], 1, {}, 1),
    ("Wngrad", [IMAGE, EACH[:1], IMAGE, EACH[:1]], 2, {}, 2),
    ("ReduceL1", [IMAGE], 1, {}, 1),
    ("ReduceL2", [IMAGE], 1, {}, 1),
    ("FloatToFused8BitRowwiseQuantized", [IMAGE], 1, {}, 1),
    ("Fused8BitRowwiseQuantizedToFloat", [np.zeros((2, 12), np.uint8)], 1, {}, 1),
    ("SparseLengthsSum", [floats(9, 4), i32(range(6)), LENGTHS], 1, {}, 2),
    ("Conv", [IMAGE, floats(4, 3, 3, 3), floats(4)], 1, {}, 1),
]


@pytest.mark.parametrize("kind, arrays, outputs, arguments, launches", LAUNCHES, ids=[row[0] for row in LAUNCHES])
def test_launch_counts(device, stand_in, kind, arrays, outputs, arguments, launches):
    """Only a size that depends on the lengths is waited for."""
    definition = make_operator(kind, names("in", len(arrays)), names("out", outputs), arguments)
    _, net = prepared_on(device, definition, arrays)
    net.run()
    with stand_in.counting() as counts:
        net.run()
    assert (counts["launch"], counts["upload"]) == (launches, 0)
    assert bool(counts["download"]) == (kind in ("LengthsTile", "PackSegments", "UnpackSegments"))
