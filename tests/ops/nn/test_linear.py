import numpy as np
import pytest
from harness import Case, Refusal, assert_same, floats, run, run_all


def connected(x, w, b):
    return x @ w.T + b


CASES = [
    Case("FC", [floats(1, 37), floats(21, 37), floats(21)], connected),
    Case("FC", [floats(9, 2, 3), floats(5, 6), floats(5)], lambda x, w, b: connected(x.reshape(9, 6), w, b)),
    Case(
        "FC",
        [floats(2, 3, 4), floats(2, 3, 4), floats(6)],
        lambda x, w, b: connected(x, w.reshape(6, 4), b),
        axis=2,
        axis_w=2,
    ),
    Case("FC", [floats(0, 3), floats(2, 3), floats(2)], connected),
    Case("FC", [floats(6, 0), floats(2, 0), floats(2)], connected),
    Case("FCTransposed", [floats(2, 7), floats(7, 19), floats(19)], lambda x, w, b: x @ w + b),
    Case("MatMul", [floats(5, 7), floats(7, 3)], np.matmul),
    Case("MatMul", [floats(7, 5), floats(3, 7)], lambda a, b: a.T @ b.T, trans_a=1, trans_b=1),
    Case(
        "MatMul", [floats(2, 3, 4), floats(2, 2, 5)], lambda a, b: a.reshape(6, 4) @ b.reshape(4, 5), axis_a=2, axis_b=2
    ),
    Case("MatMul", [floats(6, 4), floats(4, 5), floats(2, 3, 5)], lambda a, b, like: (a @ b).reshape(like.shape)),
    Case("MatMul", [floats(2, 4, dtype=float), floats(3, 4, dtype=float)], lambda a, b: a @ b.T, trans_b=1),
    Case("BatchMatMul", [floats(3, 9, 16), floats(3, 9, 16, seed=1)], lambda a, b: a @ b.swapaxes(1, 2), trans_b=1),
    Case("BatchMatMul", [floats(2, 1, 3, 4), floats(5, 4, 2)], np.matmul, broadcast=1),
    Case("BatchMatMul", [floats(2, 3, 4), floats(4, 5)], np.matmul, broadcast=1),
    *(
        Case("BatchMatMul", inputs, reference, **arguments, **more)
        for inputs, reference, arguments in [
            ([floats(2, 3, 4), floats(4)], np.matmul, {}),
            ([floats(3), floats(2, 3, 4)], np.matmul, {"trans_a": 1}),
            ([floats(3), floats(3, seed=1)], lambda a, b: [a @ b], {}),
        ]
        for more in ({"broadcast": 1}, {"unchecked": "a vector's gradient needs broadcast"})
    ),
    *(
        Case("BatchMatMul", [floats(*a, dtype=float), floats(*b, dtype=float)], np.matmul, broadcast=1)
        for a, b in [((2, 6, 3), (3, 37)), ((2, 7, 4), (2, 4, 9)), ((1, 5, 2), (2, 2, 8)), ((6, 0), (0, 8))]
    ),
    Case("BatchMatMul", [floats(2, 1, 3, 4, dtype=float), floats(5, 4, 2, dtype=float)], np.matmul, broadcast=1),
    Case(
        "BatchMatMul",
        [floats(2, 4, 3), floats(1, 5, 4)],
        lambda a, b: (b @ a).swapaxes(1, 2),
        broadcast=1,
        trans_a=1,
        trans_b=1,
    ),
    Case("BatchMatMul", [floats(0, 3, 4), floats(4, 5)], np.matmul, broadcast=1),
    Case(
        "BatchMatMul", [floats(1, 2, 3, 4), floats(2, 4, 5)], np.matmul, unchecked="dB has the rank of A, as in Caffe2"
    ),
    Refusal("FC", [floats(2, 3), floats(4, 5), floats(4)], "has 3 values in a row, but .* takes 5"),
    Refusal("FC", [floats(2, 3, dtype=float), floats(4, 3), floats(4)], "must be float32"),
    Refusal("MatMul", [floats(2, 3), floats(2, 3)], "inner size of 3"),
    Refusal("BatchMatMul", [floats(2, 2, 3), floats(1, 3, 2)], "needs broadcast=1"),
    Refusal("BatchMatMul", [floats(2, 2, 3), floats(3, 3, 2)], "don't broadcast", broadcast=1),
]

test_case = run_all(CASES)


@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("rows", [1, 3, 150])
def test_a_stack_of_matrices_times_columns(rows, trans_a, trans_b):
    a, b = floats(2, 1, rows, 45), floats(3, 45, 1)
    inputs = [np.ascontiguousarray(x.swapaxes(-1, -2)) if turned else x for x, turned in [(a, trans_a), (b, trans_b)]]
    got = run("BatchMatMul", inputs, trans_a=trans_a, trans_b=trans_b, broadcast=1)[0]
    np.testing.assert_allclose(got, a.astype(float) @ b, atol=1e-5)


@pytest.mark.parametrize("seed", range(60))
def test_random_products(seed):
    rng = np.random.default_rng(seed)
    rows, columns, depth = (
        rng.choice([1, 2, 3, 4, 5, 13, 200]),
        rng.choice([1, 9, 24, 70, 130]),
        rng.choice([1, 7, 64, 1100]),
    )
    a, b, bias = floats(rows, depth), floats(depth, columns, seed=1), floats(columns)
    want, flip_a, flip_b = a.astype(float) @ b, seed % 2, seed // 2 % 2
    (product,) = run("MatMul", [a.T if flip_a else a, b.T if flip_b else b], trans_a=flip_a, trans_b=flip_b)
    terms = np.sqrt((a * a) @ (b * b))
    assert_same(product, want, scale=terms)
    assert_same(run("FC", [a, b.T, bias])[0], want + bias, scale=terms)
    assert_same(run("FCTransposed", [a, b, bias])[0], want + bias, scale=terms)


@pytest.mark.parametrize("columns", range(2, 17))
@pytest.mark.parametrize("trans_b", [0, 1])
def test_stacks_of_narrow_products(columns, trans_b):
    rng = np.random.default_rng([columns, trans_b])
    for rows, depth in zip(rng.integers(1, 40, 4), (17, 64, 100, 333)):
        a, b = floats(3, rows, depth), floats(3, depth, columns, seed=1)
        (product,) = run("BatchMatMul", [a, b.swapaxes(1, 2) if trans_b else b], trans_b=trans_b)
        assert_same(product, a.astype(float) @ b, scale=np.sqrt((a * a) @ (b * b)))


@pytest.mark.parametrize(("a", "b"), [((9, 5), (5, 13)), ((3, 1, 4, 5), (2, 5, 6)), ((1, 40), (40, 1))])
def test_a_long_float64_product_is_made_in_pieces(a, b, monkeypatch):
    monkeypatch.setattr("caffe_lite.ops.nn.linear.PRODUCTS_AT_ONCE", 20)
    a, b = floats(*a, dtype=float), floats(*b, dtype=float)
    assert_same(run("BatchMatMul", [a, b], broadcast=1)[0], a @ b, 1e-12)
