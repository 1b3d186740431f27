"""The loops for each dtype, on rows that are shorter and longer than their pieces."""

import numpy as np
import pytest
from harness import run

SHAPES = [
    ((5000,), (5000,)),
    ((5000,), (1,)),
    ((700, 7), (7,)),
    ((700, 7), (700, 1)),
    ((700, 1), (1, 7)),
    ((3, 5000), (3, 1)),
    ((3, 1, 600), (4, 600)),
]


def truncated(a, b):
    return (a - np.fmod(a, b)) // b


@pytest.mark.parametrize(
    ("kind", "reference", "dtypes"),
    [
        ("Sub", np.subtract, "ild"),
        ("Mul", np.multiply, "ild"),
        ("Div", truncated, "il"),
        ("GE", np.greater_equal, "ilfd?"),
        ("Xor", np.logical_xor, "?"),
    ],
)
def test_broadcasting(kind, reference, dtypes):
    rng = np.random.default_rng(0)
    for dtype in dtypes:
        for shapes in [*SHAPES, *(pair[::-1] for pair in SHAPES)]:
            a, b = (rng.choice([-70, -3, -1, 2, 9, 1000], shape) for shape in shapes)
            a, b = (x > 0 if dtype == "?" else x.astype(dtype) for x in (a, b))
            np.testing.assert_array_equal(run(kind, [a, b])[0], reference(a, b))


@pytest.mark.parametrize("bits", [29, 30, 31, 53, 62])
def test_integer_division_is_exact_on_both_sides_of_what_doubles_hold(bits):
    near = np.array([2**bits - 1, 2**bits, 2**bits + 1, 3, 1], np.int64)
    for a in (*near, *-near):
        for b in (*near, *-near):
            np.testing.assert_array_equal(run("Div", [np.full(9, a), np.full(9, b)])[0], truncated(a, b))
            for follows, reference in enumerate((np.fmod, np.mod)):
                (rest,) = run("Mod", [np.full(9, a)], divisor=int(b), sign_follow_divisor=follows)
                np.testing.assert_array_equal(rest, reference(a, b))


@pytest.mark.parametrize("dtype", "fil")
@pytest.mark.parametrize("length", [1, 2, 4, 8, 9, 100])
def test_extremes_of_rows(length, dtype):
    x = np.random.default_rng(0).integers(-999, 999, (37, length)).astype(dtype)
    if dtype == "f":
        x[5, -1] = np.nan
    for kind, reference in (("ReduceMax", np.max), ("ReduceMin", np.min)):
        np.testing.assert_array_equal(run(kind, [x], axes=[1], keepdims=0)[0], reference(x, 1))
