import itertools
from collections import Counter, defaultdict

import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i32, integers, run, run_all


def collapse(path, merge=True):
    return tuple(label for label in ([label for label, _ in itertools.groupby(path)] if merge else path) if label)


def flattened(sequences):
    return i32([len(labels) for labels in sequences]), i32([label for labels in sequences for label in labels])


def examples(scores, lengths=None):
    return [scores[: None if lengths is None else lengths[at], at] for at in range(scores.shape[1])]


def greedy(scores, lengths=None, merge=True):
    return flattened([collapse(example.argmax(1), merge) for example in examples(scores, lengths)])


def best(likelihoods, count):
    return sorted(likelihoods.items(), key=lambda item: (-item[1], item[0]))[:count]


def every_path(example):
    totals = Counter()
    for path in itertools.product(range(example.shape[1]), repeat=len(example)):
        totals[collapse(path)] += np.prod(example[range(len(path)), path])
    return totals


def prefix_search(example, width=10, threshold=0.001):
    """Each prefix has the probabilities of its paths that end in a blank, and of the others."""
    now = {(): np.array([1.0, 0])}
    for p in example:
        beam = dict(best({prefix: ends.sum() for prefix, ends in now.items()}, width))
        following = defaultdict(lambda: np.zeros(2))
        for prefix, label in itertools.product(beam, np.flatnonzero((p > threshold) | (p <= threshold).all())):
            longer, repeated = (*prefix, label), prefix[-1:] == (label,)
            if label == 0 or repeated:
                following[prefix] += p[label] * np.array([0, now[prefix][1]] if label else [beam[prefix], 0])
            if label:
                following[longer][1] += p[label] * (now[prefix][0] if repeated else beam[prefix])
                if longer in now and longer not in beam:
                    following[longer] += [p[0] * now[longer].sum(), p[label] * now[longer][1]]
        now = following
    return {prefix: ends.sum() for prefix, ends in now.items()}


def decoded(search, count=1, **options):
    def expected(probabilities, lengths=None):
        found = [best(search(example, **options), count) for example in examples(probabilities, lengths)]
        found = [item for items in found for item in items + [((), 0)] * (count - len(items))]
        return *flattened([labels for labels, _ in found]), np.array([likelihood for _, likelihood in found], float)

    return expected


def probabilities(*shape, seed=0):
    weights = floats(*shape, low=0, seed=seed) ** 4
    return weights / weights.sum(-1, keepdims=True)


def certain(path):
    return f32(np.eye(3)[path][:, None])


CASES = [
    Case("CTCGreedyDecoder", [certain([1, 1, 0, 1, 2, 2])], (i32([3]), i32([1, 1, 2]))),
    Case("CTCGreedyDecoder", [certain([1, 1, 0, 1, 2, 2])], (i32([5]), i32([1, 1, 1, 2, 2])), merge_repeated=False),
    Case("CTCGreedyDecoder", [floats(9, 3, 29), i32([9, 0, 4])], greedy),
    Refusal("CTCGreedyDecoder", [floats(2, 1, 3), i32([3])], "above the 2 time steps", outputs=2),
    Refusal("CTCGreedyDecoder", [floats(2, 1, 3), i32([-1])], "length -1 is negative", outputs=2),
    Refusal("CTCGreedyDecoder", [floats(2, 3, 3), i32([1])], "an item for each example", outputs=2),
    Refusal("CTCGreedyDecoder", [floats(2, 1, 0)], "between 1 and", outputs=2),
    Case(
        "CTCBeamSearchDecoder",
        [probabilities(5, 2, 3)],
        decoded(every_path, 4),
        grows=False,
        beam_width=10**9,
        prune_threshold=0.0,
        num_candidates=4,
    ),
    Case("CTCBeamSearchDecoder", [probabilities(12, 3, 6), i32([12, 1, 7])], decoded(prefix_search)),
    Case(
        "CTCBeamSearchDecoder",
        [probabilities(2, 2, 2), i32([0, 1])],
        decoded(every_path, 3),
        prune_threshold=0.0,
        num_candidates=3,
    ),
    Case(
        "CTCBeamSearchDecoder",
        [np.full((4, 1, 4), 0.25, np.float32)],
        decoded(prefix_search, 6, width=3),
        beam_width=3,
        num_candidates=6,
    ),
    *(
        Case(
            "CTCBeamSearchDecoder",
            [probabilities(15, 2, 5, seed=width)],
            decoded(prefix_search, 2, width=width, threshold=threshold),
            beam_width=width,
            prune_threshold=threshold,
            num_candidates=2,
        )
        for width, threshold in [(1, 0.0), (2, 0.1), (4, 0.5)]
    ),
    Refusal("CTCBeamSearchDecoder", [floats(2, 1, 3)], "must be positive", outputs=2, beam_width=0),
    Refusal("CTCBeamSearchDecoder", [floats(2, 1, 3), i32([3])], "above the 2 time steps", outputs=2),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("classes", [1, 3, 4, 7, 8, 9, 16, 17, 31, 32, 48, 50, 300])
def test_the_first_of_tied_classes_wins(classes):
    scores = f32(integers(40, 4, classes, below=max(2, classes // 3)))
    for got, want in zip(run("CTCGreedyDecoder", [scores], 2, merge_repeated=False), greedy(scores, merge=False)):
        assert_same(got, want)


@pytest.mark.parametrize("classes", [3, 40])
def test_nan_wins_only_in_first_place(classes):
    scores = np.zeros((2, 1, classes), np.float32)
    scores[0, 0, 0] = scores[1, 0, 1] = np.nan
    scores[:, 0, 2] = 1
    assert_same(run("CTCGreedyDecoder", [scores], 2, merge_repeated=False)[1], i32([2]))


def test_a_long_beam_search_does_not_underflow():
    path = integers(3000, below=3)
    assert_same(run("CTCBeamSearchDecoder", [certain(path) * 0.5], 2)[1], i32(collapse(path)))
