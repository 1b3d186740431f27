"""What the finite differences of the forward cases don't reach."""

import numpy as np
import pytest
from harness import BackwardRun, Case, Refusal, assert_alike, assert_same, f32, floats, run, run_all
from windows import last

from caffe_lite.ops import OperatorError
from caffe_lite.ops.schema.gradients import differentiate
from caffe_lite.proto.arguments import make_operator

X, C, POOLED = floats(2, 3, 4, 4), floats(3), floats(2, 3, 2, 2)
MASK = floats(2, 3, 4, 4, seed=1) > 0
HALVES = {"kernel": 2, "stride": 2}


def backprop_stats(x, mean, inv_std, dy):
    return (dy * (x - mean[:, None, None])).sum((0, 2, 3)) * inv_std, dy.sum((0, 2, 3))


CASES = [
    Case("ChannelBackpropStats", [X, C, C + 2, floats(2, 3, 4, 4, seed=1)], backprop_stats),
    Case("DropoutGrad", [X, MASK], lambda dy, mask: dy * mask * 4, ratio=0.75),
    Case("DropoutGrad", [X], X, is_test=1),
    Case("MaxPoolGradient", [f32([[[1, 1, 0, 2]]]), f32([[[1, 2]]]), f32([[[3, 5]]])], f32([[[3, 3, 0, 5]]]), **HALVES),
    Case("NormalizeGradient", [f32([[0, 0]]), f32([[1e-12, 0]])], f32([[1, 0]])),
    Case("NormalizeL1Gradient", [f32([[0, 0]]), f32([[1, 2]])], f32([[0, 0]])),
    Refusal("ReluGradient", [X, X[:1]], "'in1'.* as many items"),
    Refusal("GeluGradient", [X, X.astype(float)], "must be float32"),
    Refusal("SoftmaxGradient", [X, X[:1]], "must have shape"),
    Refusal("DropoutGrad", [X, MASK[:1]], "must have shape"),
    Refusal("DropoutGrad", [X], "needs the mask"),
    Refusal("FCGradient", [floats(2, 3), floats(4, 3), floats(2, 5)], "2 rows of 4 values", outputs=3),
    Refusal("BatchMatMulGradient", [X, X, X[0]], "must have shape", outputs=2),
    Refusal("BatchMatMul", [X, floats(4)], "needs broadcast=1", in_gradient=1),
    Refusal("MaxPoolGradient", [X, POOLED, X], r"'in2'.* must have shape \[2, 3, 2, 2\]", **HALVES),
    Refusal("LpPoolGradient", [X, X, POOLED], r"'in1'.* must have shape \[2, 3, 2, 2\]", **HALVES),
    Refusal("AveragePoolGradient", [floats(*[1] * 6)] * 3, "at most 3 spatial", kernel=1),
    Refusal("LRNGradient", [X, X, POOLED], "must have shape", size=3),
    Refusal("SpatialBNGradient", [X, C, X, C, C[:2]], "'in4'.* each of the 3 channels", outputs=3),
    Refusal("SpatialBNGradient", [X, C, X, C, C], "needs dscale_sum", outputs=3, num_batches=2),
    Refusal("ChannelBackpropStats", [X, C, C, POOLED], "must have shape", outputs=2),
    Refusal("InstanceNormGradient", [X, C, C, X, C, C], "each of the 6 groups", outputs=3),
    Refusal("GroupNormGradient", [X, X, C, C], "3 channels don't make 32 groups", outputs=3),
    Refusal("AffineChannelGradient", [X, C], "3 inputs and 3 outputs with is_learnable", is_learnable=1),
    Refusal("ElementwiseLinearGradient", [X, X, C], "each of the 48 columns", outputs=3),
    Refusal("PReluGradient", [X, X, X, C[:2]], "each of the 3 channels", outputs=2),
    Refusal("BatchMomentsGradient", [C, C[:2], X], "each of the 3 channels"),
    Refusal("LayerNormGradient", [X, X, C, C, X], "each of the 2 rows"),
    Refusal("RMSNormGradient", [X, X, C, C[:2]], "each of the 48 items", outputs=3),
    Refusal("NormalizeGradient", [X, POOLED], "must have shape"),
    Refusal("LpNormGradient", [X, C], "must have one value"),
    Refusal("PadImageGradient", [X], "crops more than there is", pad=3),
    Refusal("PadImageGradient", [X], "no pixels to make a border from", pad=2, mode="edge"),
    Refusal("ResizeNearestGradient", [X, POOLED], r"must have shape \[2, 3, 2, 2\]"),
    Refusal("UpsampleNearestGradient", [X, X], r"must have shape \[2, 3, 8, 8\]"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize(("order", "move"), [("NCHW", np.asarray), ("NHWC", last)])
def test_batch_norm_in_parts_has_the_gradient_of_the_whole(order, move):
    x, dy = move(floats(6, 3, 4, 5)), move(floats(6, 3, 4, 5, seed=1))
    *_, mean, inv_std = run("SpatialBN", [x, C, C, C, C], 5, is_test=0, order=order)
    dx, dscale, dbias = run("SpatialBNGradient", [x, C, dy, mean, inv_std], 3, order=order)
    parts = [slice(0, 2), slice(2, 4), slice(4, 6)]
    sums = np.sum([run("ChannelBackpropStats", [x[p], mean, inv_std, dy[p]], 2, order=order) for p in parts], 0)
    for part in parts:
        found = run("SpatialBNGradient", [x[part], C, dy[part], mean, inv_std, *sums], 3, order=order, num_batches=3)
        for got, want in zip(found, (dx[part], dscale / 3, dbias / 3)):
            assert_same(got, want)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize(("kind", "count"), [("SpatialBN", 5), ("InstanceNorm", 3), ("LayerNorm", 1)])
def test_a_large_mean_costs_a_norm_only_the_rounding_of_the_saved_mean(kind, count, order):
    def gradient(x):
        inputs, outputs = ["x", "s", "b", "m", "v"][:count], ["y", "m2", "v2", "m3", "v3"][:count]
        definition = make_operator(kind, inputs, outputs, {"is_test": 0, "order": order})
        return BackwardRun(definition, [x, *[C + 2] * 4]).input_gradients[0]

    x = 30_000 + floats(4, 3, 50, 3)
    assert_alike(gradient(x), gradient(x - 30_000), 2e-3)


@pytest.mark.parametrize("seed", range(40))
def test_random_max_pools(seed):
    rng = np.random.default_rng(seed)
    kernel, stride = (2, 2) if seed % 2 else (int(rng.integers(1, 5)), int(rng.integers(1, 4)))
    pad = 0 if seed % 2 else int(rng.integers(kernel))
    x = floats(2, int(rng.choice([1, 8, 19, 150])), *2 * rng.integers(kernel // 2 + 1, 14, 2)).round(1)
    settings = {"kernel": kernel, "stride": stride, "pad": pad}
    (y,) = run("MaxPool", [x], **settings)
    dy, padded = floats(*y.shape), np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=9)
    dx = np.zeros(padded.shape)
    for i, j in np.ndindex(kernel, kernel):
        seen = np.s_[..., i : i + stride * y.shape[2] : stride, j : j + stride * y.shape[3] : stride]
        dx[seen] += dy * (padded[seen] == y)
    dx = dx[..., pad : pad + x.shape[2], pad : pad + x.shape[3]]
    assert_same(run("MaxPoolGradient", [x, y, dy], **settings)[0], dx, scale=0.1)
    assert_same(run("MaxPoolGradient", [last(x), last(y), last(dy)], order="NHWC", **settings)[0], last(dx), scale=0.1)


@pytest.mark.parametrize("seed", range(20))
def test_random_fully_connected_layers(seed):
    rows, columns, depth = np.random.default_rng(seed).choice([1, 3, 5, 33, 70, 200], 3)
    x, w, dy = floats(rows, depth), floats(columns, depth, seed=1), np.maximum(floats(rows, columns, seed=2), 0)
    dw, db, dx = dy.T.astype(float) @ x, dy.sum(0, float), dy.astype(float) @ w
    found = [*run("FCGradient", [x, w, dy], 3), *run("FCTransposedGradient", [x, w.T, dy], 3)]
    of_dw, of_dx = np.sqrt(dy.T**2 @ x**2), np.sqrt(dy**2 @ w**2)
    for got, want, terms in zip(found, (dw, db, dx, dw.T, db, dx), (of_dw, 0, of_dx, of_dw.T, 0, of_dx)):
        assert_same(got, want, scale=terms)


def rule(kind, inputs, outputs, **arguments):
    definition = make_operator(kind, inputs.split(), outputs.split(), arguments)
    found = differentiate(definition, ["dy", *[None] * (len(definition.output) - 1)])
    return [(operator.type, " ".join(operator.input), " ".join(operator.output)) for operator in found.operators]


def test_rules_have_the_signatures_of_saved_nets():
    assert rule("Conv", "x w b", "y") == [("ConvGradient", "x w dy", "w_grad b_grad x_grad")]
    assert rule("Conv2D", "x w", "y", no_gradient_to_input=1) == [("Conv2DGradient", "x w dy", "w_grad")]
    assert rule("FC", "x w b", "y") == [("FCGradient", "x w dy", "w_grad b_grad x_grad")]
    assert rule("Dropout", "x", "y mask", is_test=0) == [("DropoutGrad", "dy mask", "x_grad")]
    assert rule("SpatialBN", "x s b m v sums squares", "y m v sm sv", is_test=0, num_batches=2) == [
        ("SpatialBNGradient", "x s dy sm sv s_grad b_grad", "x_grad s_grad b_grad")
    ]


def test_dropout_without_its_mask_has_no_gradient():
    with pytest.raises(OperatorError, match="needs the mask"):
        rule("Dropout", "x", "y", is_test=0)
