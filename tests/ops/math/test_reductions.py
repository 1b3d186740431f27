from functools import partial

import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i32, i64, integers, run, run_all

from caffe_lite._ext import cpu

REFERENCES = {
    "ReduceSum": lambda x, **how: x.sum(dtype=x.dtype, **how),
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceMean": np.mean,
    "ReduceL1": lambda x, **how: np.abs(x).sum(**how),
    "ReduceL2": lambda x, **how: np.sqrt(np.square(x).sum(**how)),
    "Moments": lambda x, **how: (x.mean(**how), x.var(**how)),
}
X = floats(3, 5, 2, 43)
WIDE = [X.astype(np.float64), (X * 1e3).astype(np.int32), (X * 1e15).astype(np.int64) + 1]
WITH_NAN = np.where(integers(9, 45, below=60) == 0, np.nan, floats(9, 45))
LIMIT = np.finfo(np.float32).max


def over(kind, x, axes, keepdims=1):
    reference = partial(REFERENCES[kind], axis=tuple(axes) or None, keepdims=bool(keepdims))
    return Case(kind, [x], reference, axes=axes, keepdims=keepdims)


CASES = [
    *(
        over(kind, X, axes, keepdims)
        for kind in REFERENCES
        for axes, keepdims in [([], 1), ([-1], 0), ([1], 1), ([0, 2], 0), ([3, 1], 1)]
    ),
    *(over(kind, x, axes) for kind in list(REFERENCES)[:3] for x in WIDE for axes in ([0], [1, 3])),
    *(over(kind, WITH_NAN, [axis]) for kind in REFERENCES for axis in (0, 1)),
    *(over(kind, x.reshape(-1)[:size], []) for kind in list(REFERENCES)[:3] for x in WIDE for size in (5, 64)),
    *(over(kind, WITH_NAN.astype(np.float64), [1]) for kind in ("ReduceMax", "ReduceMin")),
    over("ReduceL2", f32(-3), []),
    over("ReduceMax", f32([[-np.inf] * 3, [-5] * 3]), [1]),
    Case("ReduceSum", [X], lambda x: x.sum(1, keepdims=True), axes=[1, 1, -3]),
    *(
        Case(kind, [floats(2, 0)], f32([[value]] * 2), axes=[1])
        for kind, value in {"ReduceMean": 0, "ReduceL2": 0, "ReduceMax": -LIMIT, "ReduceMin": LIMIT}.items()
    ),
    Case("SumElements", [X], np.sum),
    Case("SumElements", [X], np.mean, average=1),
    Case("SumElements", [floats(0)], f32(0), average=1),
    Case("SumSqrElements", [X], lambda x: np.mean(x * x), average=1),
    Case("SumSqrElements", WIDE[:1], lambda x: np.sum(x * x), tolerance=1e-13),
    Case("SumElementsInt", [i32([[1, 2], [3, -9]])], i32(-3)),
    Case("ReduceTailSum", [X], lambda x: x.sum((1, 2, 3))),
    Case("RowwiseMax", [X[0]], lambda x: x.max(2)),
    Case("ColwiseMax", [X[0]], lambda x: x.max(1)),
    *(
        Case(kind, [x], reference(x, axis).astype(np.int64), axis=axis, keepdims=0)
        for kind, reference in {"ArgMax": np.argmax, "ArgMin": np.argmin}.items()
        for x in (X, WITH_NAN, integers(6, 9, below=3), WIDE[0], WIDE[2])
        for axis in (-1, -2)
    ),
    Case("ArgMax", [f32([[1, 3, 3]])], i64([[1]])),
    Case("SumReduceLike", [X, floats(2, 43)], lambda a, b: a.sum((0, 1))),
    Case("SumReduceLike", [X, floats(5, 1)], lambda a, b: a.sum((0, 2, 3))[:, None], axis_str="C"),
    Case("SumReduceLike", [X, floats(1)], lambda a, b: a.sum()[None]),
    Refusal("ReduceSum", [X], "axis 4 is out of range", axes=[4]),
    Refusal("ReduceL1", [i32([1])], "must be float32"),
    Refusal("ArgMax", [floats(2, 0)], "no items along axis"),
    Refusal("RowwiseMax", [X], "3 dimensions"),
    Refusal("SumReduceLike", [X, floats(5)], "does not match"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("seed", range(40))
def test_the_first_extreme_or_nan_is_found_in_lines_of_any_shape(seed):
    rng = np.random.default_rng(seed)
    outer, inner = [(600, 1), (3, 1), (5, 3), (70, 4), (2, 530)][seed % 5]
    shape = outer, rng.choice([1, 2, 12, 13, 40]), inner
    x = rng.integers(-3, 4, shape).astype(["float32", "float64", "int32", "int64"][seed % 4])
    if x.dtype.kind == "f":
        x[rng.random(shape) < 0.02] = np.nan
    for kind, reference in {"ArgMax": np.argmax, "ArgMin": np.argmin}.items():
        np.testing.assert_array_equal(run(kind, [x], axis=1, keepdims=0)[0], reference(x, 1))


def check(kind, x, axes, tolerance):
    want = REFERENCES[kind](x.astype(np.float64) if x.dtype == np.float32 else x, axis=tuple(axes), keepdims=True)
    want = want if isinstance(want, tuple) else (want,)
    terms = REFERENCES[kind](abs(x), axis=tuple(axes), keepdims=True) if kind in ("ReduceSum", "ReduceMean") else 0
    terms = (abs(x).mean(tuple(axes), keepdims=True), 0) if kind == "Moments" else (terms,)
    for got, wanted, scale in zip(run(kind, [x], len(want), axes=axes), want, terms):
        assert_same(got, wanted, tolerance, scale)


@pytest.mark.parametrize("kind", REFERENCES)
def test_random_shapes_and_axes(kind):
    rng = np.random.default_rng(0)
    for _ in range(60):
        shape = rng.choice([1, 2, 3, 9], rng.integers(1, 6))
        shape[rng.integers(shape.size)] = rng.choice([1, 33, 130, 1100])
        axes = rng.permutation(shape.size)[: rng.integers(shape.size) + 1].tolist()
        if shape.prod() < 200_000:
            check(kind, floats(*shape, low=-0.5), axes, 1e-5)


@pytest.mark.parametrize("kind", REFERENCES)
@pytest.mark.parametrize(("shape", "axis"), [((3_000_001,), 0), ((3, 400_001), 1), ((400_001, 3), 0), ((300, 2100), 0)])
def test_long_reductions_stay_accurate(kind, shape, axis):
    check(kind, floats(*shape, low=0.1, high=0.2), [axis], 3e-7)


@pytest.mark.parametrize("kind", ["ReduceSum", "ReduceMax", "ReduceMin"])
def test_long_integer_reductions_are_exact(kind):
    check(kind, integers(100_001, 3, below=2**44, dtype=np.int64) + 2**45, [0], 0)


def test_variance_survives_a_large_mean():
    check("Moments", floats(8, 3, 500) + f32(1e4), [0, 2], 1e-5)


@pytest.mark.parametrize("axes", [[0], [2], [0, 2]])
def test_l2_norm_holds_where_the_squares_leave_the_range_of_floats(axes):
    x = floats(5, 7, 41) * f32([1, 1e-30, 0, 1e30, 1e-22, 1e19, 1])[:, None]
    want = REFERENCES["ReduceL2"](x.astype(np.float64), axis=tuple(axes), keepdims=True)
    np.testing.assert_allclose(run("ReduceL2", [x], axes=axes)[0], want, rtol=1e-6)


def test_sums_do_not_depend_on_the_number_of_threads():
    before, sums = cpu.get_num_threads(), set()
    try:
        for threads in (1, 2, 5):
            cpu.set_num_threads(threads)
            sums.add(run("ReduceSum", [floats(500_000, 2)], axes=[0])[0].tobytes())
    finally:
        cpu.set_num_threads(before)
    assert len(sums) == 1


@pytest.mark.parametrize("axes", [(0,), (2,), (0, 2), (0, 1, 2)])
def test_a_mean_holds_where_its_sum_overflows(axes):
    x = floats(40, 3, 70)
    huge, wide = (2 + x / 2) * np.float32(1e38), x * np.float32(1e19)
    np.testing.assert_allclose(run("ReduceMean", [huge], axes=axes, keepdims=0)[0], huge.mean(axes, np.float64), 1e-6)
    variance = run("Moments", [wide], 2, axes=axes, keepdims=0)[1]
    np.testing.assert_allclose(variance, wide.var(axes, np.float64), 1e-5)


@pytest.mark.parametrize("width", [5, 16, 21, 100, 513, 2000])
@pytest.mark.parametrize("kind", ["ArgMax", "ArgMin"])
def test_the_first_extreme_or_nan_of_each_row_is_found(kind, width):
    rng = np.random.default_rng(width)
    x = rng.integers(0, width // 2, (37, width)).astype(np.float32) * rng.choice(f32([1, -1]), (37, 1))
    x[rng.integers(0, 37, 12), rng.integers(0, width, 12)] = np.nan
    x[3], x[4], x[5] = -np.inf, 0, np.inf
    np.testing.assert_array_equal(run(kind, [x], keepdims=False)[0], getattr(np, kind.lower())(x, 1))
