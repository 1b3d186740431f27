import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i32, i64, integers, prepared, run, run_all

from caffe_lite.proto.arguments import make_operator

NAN, INF = np.nan, np.inf
COLUMN = f32([[-INF], [0], [1], [1.5], [2], [2.5], [3], [INF], [NAN]])


def runs(values, lengths):
    return np.split(values, np.cumsum(lengths)[:-1])


def batch_bucketize(data, indices, boundaries, lengths):
    reached = [data[:, [column]] <= run for column, run in zip(indices, runs(boundaries, lengths))]
    return np.stack([np.c_[flags, np.ones(len(data))].argmax(1) for flags in reached], 1).astype(np.int32)


def bucket_one_hot(data, lengths, boundaries):
    return np.hstack(
        [
            np.eye(len(run) + 1)[(np.searchsorted(run, column) + np.searchsorted(run, column, "right")) // 2]
            for column, run in zip(data.T, runs(boundaries, lengths))
        ]
    )


def percentile(x, samples, lengths):
    return np.stack([np.interp(column, *run.T, 0, 1) for column, run in zip(x.T, runs(samples, lengths))], 1)


def box_cox(x, power, shift):
    logarithm = np.log(np.maximum(x + shift, 1e-6))
    return np.where(power == 0, logarithm, np.expm1(power * logarithm) / power)


LINES = {"bounds": [1.0, 2, 3], "slopes": [1.0, 2], "intercepts": [0.0, 5]}
THROUGH_LINES = f32([[1], [1], [1], [1.5], [2], [10], [11], [11], [NAN]])
SAMPLES = {
    "percentile_raw": [1.0, 2, 2, 3],
    "percentile_mapping": [0.1, 0.3, 0.5, 0.9],
    "percentile_lower": [0.05, 0.25, 0.45, 0.8],
    "percentile_upper": [0.15, 0.35, 0.6, 0.95],
}
POWERS = np.resize([0, 1e-6, 0.5, -0.7, 1], 19)

CASES = [
    Case("Bucketize", [COLUMN], i32([[0], [0], [0], [1], [1], [3], [3], [4], [0]]), boundaries=[1.0, 2, 2, 3]),
    Case(
        "Bucketize", [floats(3, 50)], lambda x: np.digitize(x, [-0.5, 0.25]).astype(np.int32), boundaries=[-0.5, 0.25]
    ),
    Case("Bucketize", [f32(1)], i32(0)),
    Refusal("Bucketize", [floats(2)], "ascending", boundaries=[2.0, 1]),
    Case("BatchBucketize", [floats(70, 4), i32([3, 0, 1]), f32([-0.5, 0, 0.5, 0.1]), i32([3, 0, 1])], batch_bucketize),
    Case("BatchBucketize", [COLUMN, i32([0]), f32([1, 3, 2, 4]), i32([4])], batch_bucketize),
    Refusal("BatchBucketize", [floats(3, 2), i32([0]), i32([1]), f32([0])], "boundaries come before lengths"),
    Refusal("BatchBucketize", [floats(3, 2), i32([2]), f32([0]), i32([1])], "index 2 is out of range for 2 columns"),
    Refusal("BatchBucketize", [floats(3, 2), i32([0]), f32([0]), i32([2])], "sum to 2, but there are 1"),
    Refusal("BatchBucketize", [floats(3, 2), i32([0, 1]), f32([0]), i32([2, -1])], "must not be negative"),
    Case("BatchBucketOneHot", [f32(integers(70, 2, below=5)), i32([2, 4]), f32([0.5, 2, 1, 1, 1, 3])], bucket_one_hot),
    Case("BatchBucketOneHot", [f32([3, 0]), i32([1]), f32([1])], f32([[0, 1], [1, 0]])),
    Case("BatchBucketOneHot", [f32([[[3], [0]]]), i32([1, 1]), f32([1, 2])], f32([[0, 1, 1, 0]])),
    Refusal("BatchBucketOneHot", [floats(1, 1), i32([2]), f32([1, 0])], "ascending"),
    Case("Histogram", [COLUMN, f32([1, 2.9])], i64([3, 3]), bin_edges=[1.0, 2, 3]),
    Case(
        "Histogram",
        [floats(200, dtype=np.float64)],
        lambda x: np.histogram(x, [-0.75, -0.5, 0, 0.125, 0.25, 0.5])[0].astype(np.int64),
        bin_edges=[-0.75, -0.5, 0, 0.125, 0.25, 0.5],
    ),
    Refusal("Histogram", [floats(2)], "each above the one before", bin_edges=[1.0, 1]),
    Case("AccumulateHistogram", [f32([])], (i64([0] * 4), i64([0] * 4)), num_buckets=2),
    Case("AccumulateHistogram", [f32([NAN])], (i64([0] * 3), i64([0] * 3))),
    Refusal("AccumulateHistogram", [floats(2)], "num_buckets must be positive", outputs=2, num_buckets=0),
    Case("Percentile", [floats(70, 2), f32([[-0.5, 0.2], [0, 0.3], [0.7, 0.9], [0.1, 0.5]]), i32([3, 1])], percentile),
    Case(
        "Percentile",
        [COLUMN, f32([[1, 0.1], [2, 0.3], [2, 0.5], [3, 0.9]]), i32([4])],
        f32([[0], [0], [0.1], [0.2], [0.3], [0.7], [0.9], [1], [NAN]]),
    ),
    Refusal("Percentile", [COLUMN, f32([[2, 0.5], [1, 0.1]]), i32([2])], "ascending"),
    Case(
        "BisectPercentile",
        [COLUMN],
        f32([[0], [0], [0.1], [0.2], [0.5], [0.7], [0.9], [1], [NAN]]),
        lengths=[4],
        **SAMPLES,
    ),
    Case("BisectPercentile", [f32([[1.5, 3], [3, 1]])], f32([[0.2, 0.9], [1, 0]]), lengths=[2, 2], **SAMPLES),
    Refusal("BisectPercentile", [COLUMN], "sum to 3", lengths=[3], **SAMPLES),
    Case("PiecewiseLinearTransform", [COLUMN], THROUGH_LINES, **LINES),
    Case("PiecewiseLinearTransform", [COLUMN[:, 0]], THROUGH_LINES[:, 0], binary=True, **LINES),
    Case(
        "PiecewiseLinearTransform",
        [np.c_[-COLUMN, COLUMN]],
        np.c_[1 - THROUGH_LINES, THROUGH_LINES],
        binary=True,
        **LINES,
    ),
    Case(
        "PiecewiseLinearTransform",
        [floats(70, 2), f32([0, 0.5, -0.5, 1]), f32([2, 3]), f32([1, -1])],
        lambda x, bounds, slopes, intercepts: np.clip(x, bounds[::2], bounds[1::2]) * slopes + intercepts,
    ),
    Case(
        "PiecewiseLinearTransform",
        [f32([[1], [1.5], [2], [3]]), f32([1, 1, 2, 2]), f32([1, 2, 3]), f32([0, 10, 20])],
        f32([[1], [13], [26], [26]]),
        unchecked="it jumps at the repeated bounds",
    ),
    Refusal("PiecewiseLinearTransform", [floats(2, 2)], "do not make 2 functions", **LINES),
    Refusal("PiecewiseLinearTransform", [COLUMN], "all arguments or all inputs", bounds=[1.0, 2]),
    *(
        Case(
            "BatchBoxCox",
            [floats(4, 19, low=0.5, high=9, dtype=dtype), POWERS.astype(dtype), floats(19, low=0, dtype=dtype)],
            box_cox,
        )
        for dtype in (np.float32, np.float64)
    ),
    Case("BatchBoxCox", [f32([[-1, -1, NAN, INF]]), f32([0, 0.5, 1, 1]), f32([0] * 4)], box_cox),
    Case("BatchBoxCox", [f32([[1e37]]), f32([1]), f32([0])], box_cox),
    Case("BatchBoxCox", [f32(np.where(np.eye(16), NAN, [1e37] + [2] * 15)), f32([1] * 16), f32([0] * 16)], box_cox),
    Refusal("BatchBoxCox", [floats(2, 3), floats(2), floats(3)], "an item for each column"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("seed", range(5))
def test_batch_bucketize_with_ties_and_any_number_of_boundaries(seed):
    lengths = integers(12, below=20, seed=seed) ** 2
    boundaries = np.concatenate([np.sort(f32(integers(int(n), below=300, seed=seed))) for n in lengths])
    inputs = [f32(integers(131, 5, below=302, seed=seed) - 1), integers(12, below=5, seed=seed), boundaries, lengths]
    assert_same(*run("BatchBucketize", inputs), batch_bucketize(*inputs))


def test_batch_bucketize_follows_new_boundaries():
    definition = make_operator("BatchBucketize", ["data", "indices", "boundaries", "lengths"], ["y"], {})
    workspace, net = prepared(definition, [f32([[50.5]]), i32([0]), f32(range(100)), i32([100])])
    net.run()
    workspace.feed("boundaries", f32(range(10, 110)))
    net.run()
    assert_same(workspace.fetch("y"), i32([[41]]))


def test_accumulate_histogram_keeps_its_totals_when_the_shape_changes():
    arguments = {"lower_bound": 1.0, "upper_bound": 3.0, "num_buckets": 2}
    workspace, net = prepared(make_operator("AccumulateHistogram", ["x"], ["counts", "totals"], arguments), [COLUMN])
    net.run()
    workspace.feed("x", f32([np.nextafter(f32(3), f32(0))]))
    net.run()
    assert_same(workspace.fetch("counts"), i64([0, 0, 1, 0]))
    assert_same(workspace.fetch("totals"), i64([2, 2, 3, 2]))
