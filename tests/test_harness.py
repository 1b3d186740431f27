"""The harness sees an error in a small item beside large ones, and allows for terms that cancel."""

import numpy as np
import pytest
from harness import Case, assert_alike, assert_computes, assert_same, f32


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


LOGITS = f32([[0, -15, -16, -17, -30]])


@pytest.mark.parametrize(
    "check",
    [
        assert_same,
        lambda got, want: assert_computes(got, softmax, LOGITS),
        lambda got, want: Case("Softmax", [LOGITS], softmax).compare([got], [want]),
        lambda got, want: Case("Softmax", [LOGITS], want).compare([got], [want]),
    ],
)
def test_the_smallest_item_of_a_softmax_has_its_own_bound(check):
    want = softmax(LOGITS.astype(float))
    check(f32(want), want)
    with pytest.raises(AssertionError):
        check(f32(want * [1, 1, 1, 1, 1.01]), want)


def test_one_large_item_excuses_no_other_in_a_whole_net():
    with pytest.raises(AssertionError):
        assert_alike(f32([1e9, 1, 1.01]), f32([1e9, 1, 1]))


def test_a_sum_may_be_off_by_the_rounding_of_its_terms():
    terms = f32([[1, -1], [3, 4]])
    assert_computes(f32([1e-7, 7]), lambda x: x.sum(1), terms)
    with pytest.raises(AssertionError):
        assert_computes(f32([1e-3, 7]), lambda x: x.sum(1), terms)


@pytest.mark.parametrize(("got", "want"), [(np.nan, 1), (1, np.nan), (1, np.inf), (-np.inf, np.inf)])
def test_what_is_not_finite_must_match(got, want):
    with pytest.raises(AssertionError):
        assert_same(f32([got]), f32([want]), scale=1)
