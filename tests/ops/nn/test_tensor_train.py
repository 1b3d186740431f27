import numpy as np
import pytest
from harness import Case, Refusal, assert_alike, floats, run, run_all

from caffe_lite.python import tt_core


def train_case(batch, inputs, outputs, ranks):
    shapes = [(inputs[at], ranks[at + 1], ranks[at], outputs[at]) for at in reversed(range(len(inputs)))]
    ends = np.cumsum([np.prod(shape) for shape in shapes])

    def reference(x, b, cores):
        weights = np.ones((1, 1, 1))  # [rank, inputs, outputs] of the cores so far, from the last
        for core, shape in zip(np.split(cores, ends[:-1]), shapes):
            weights = np.einsum("isro,sjp->rijop", core.reshape(shape), weights)
            weights = weights.reshape(shape[2], -1, weights.shape[3] * weights.shape[4])
        return x @ weights[0] + b

    arrays = [floats(batch, np.prod(inputs)), floats(np.prod(outputs)), floats(ends[-1])]
    return Case("TT", arrays, reference, inp_sizes=inputs, out_sizes=outputs, tt_ranks=ranks)


SIZES = {"inp_sizes": [2, 3, 2], "out_sizes": [3, 1, 5]}

CASES = [
    train_case(3, [2, 3, 4], [3, 2, 2], [1, 2, 5, 1]),
    train_case(1, [5], [3], [1, 1]),
    Refusal("TT", [floats(1, 12), floats(15), floats(9)], r"must have shape \[19\]", tt_ranks=[1, 1, 1, 1], **SIZES),
    Refusal("TT", [floats(1, 12), floats(15), floats(9)], "start and end with 1", tt_ranks=[1, 1, 1, 2], **SIZES),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("ranks", [[1, 6, 10, 1], [1, 8, 30, 1]])
def test_cores_of_full_rank_give_the_fc(ranks):
    x, w, b = floats(4, 12), floats(15, 12), floats(15)
    cores = tt_core.matrix_to_tt(w, *SIZES.values(), ranks)
    assert_alike(run("TT", [x, b, cores], tt_ranks=ranks, **SIZES)[0], x.astype(float) @ w.T + b)


def test_tt_svd_finds_the_factors_of_an_outer_product():
    tensor = np.outer(floats(3), floats(4))
    cores = tt_core.tt_svd(tensor, [3, 4], [1, 1, 1])
    assert_alike(np.outer(cores[:3], cores[3:]), tensor)


def test_random_cores_repeat_and_are_orthogonal():
    ranks = [1, 3, 2, 1]
    cores = tt_core.init_tt_cores(*SIZES.values(), ranks, seed=5)
    assert (cores.shape, cores.dtype) == ((18 + 18 + 20,), np.float32)
    np.testing.assert_array_equal(cores, tt_core.init_tt_cores(*SIZES.values(), ranks, seed=5))
    gram = cores[:18].reshape(6, 3).T @ cores[:18].reshape(6, 3)
    np.testing.assert_allclose(gram / gram[0, 0], np.eye(3), atol=1e-6)
