import itertools

import numpy as np
from harness import Case, Refusal, assert_same, f32, floats, i32, integers, prepared, run, run_all

from caffe_lite.proto.arguments import make_operator

LENGTHS = i32([4, 0, 1, 19, 3])
SCORES, LABELS = floats(27, low=-3, high=3), f32(integers(27, below=4))
LABELS[-3:] = 0
HELD = {0: "the lambdas hold each pair's weight fixed"}


def sessions(lengths, *vectors):
    return zip(*(np.split(vector.ravel(), np.cumsum(lengths)[:-1]) for vector in vectors))


def pair_loss(scores, labels, lengths=None):
    losses = []
    for x, y in sessions([len(scores)] if lengths is None else lengths, scores, labels):
        terms = np.logaddexp(0, x - x[:, None])[y[:, None] - y > 1e-3]
        losses.append(terms.mean() if terms.size else 0.0)
    return np.array(losses)


def discounts(values):
    return 1 / np.log2(2 + np.argsort(np.argsort(-values, kind="stable")))


def lambda_case(scores, use_ndcg_as_loss=False, use_idcg_normalization=True, use_exp_gain=True):
    def reference(scores, relevances, lengths):
        losses, lambdas = [], []
        for x, r in sessions(lengths, scores, relevances):
            gains, pulls, loss = 2**r if use_exp_gain or not use_ndcg_as_loss else r, np.zeros(len(x)), 0.0
            ideal, d = gains @ discounts(r), discounts(x)
            for better, worse in itertools.permutations(range(len(x)), 2):
                if r[better] > r[worse]:
                    weight = (gains[better] - gains[worse]) * abs(d[better] - d[worse])
                    loss += 2 * weight * np.logaddexp(0, x[worse] - x[better])
                    pulls[[better, worse]] += np.array([-1, 1]) * weight / (1 + np.exp(x[better] - x[worse]))
            divisor = max(ideal, 1e-5) if use_idcg_normalization else 1
            losses.append((ideal - gains @ d if use_ndcg_as_loss else loss) / divisor * r.any())
            lambdas.append(pulls / divisor)
        return np.array(losses), np.concatenate(lambdas)

    settings = {"use_ndcg_as_loss": use_ndcg_as_loss, "use_idcg_normalization": use_idcg_normalization}
    return Case(
        "LambdaRankNdcg", [scores, LABELS, LENGTHS], reference, unchecked=HELD, use_exp_gain=use_exp_gain, **settings
    )


def entropy(p):
    return -sum(np.where(side > 0, side * np.log(side), 0) for side in (p, 1 - p))


def divergence(p, q):
    return entropy((p + q) / 2) - (entropy(p) + entropy(q)) / 2


def precisions(scores, labels):
    hits = np.take_along_axis(labels, np.argsort(-scores, 0, kind="stable"), 0)
    return (hits * hits.cumsum(0) / np.arange(1, len(hits) + 1)[:, None]).sum(0) / np.maximum(hits.sum(0), 1)


GUESSES, HITS = floats(40, 3).round(1), integers(40, 3, below=2) * i32([1, 1, 0])

CASES = [
    Case("PairWiseLoss", [SCORES, LABELS, LENGTHS], pair_loss),
    Case("PairWiseLoss", [SCORES[:, None] * 100, LABELS[:, None]], pair_loss),
    Case("PairWiseLoss", [floats(530), f32(integers(530, below=3))], pair_loss, grows=False),
    Refusal("PairWiseLoss", [SCORES, LABELS, LENGTHS[:2]], "lengths sum to 4"),
    Refusal("PairWiseLoss", [floats(3, 2), floats(3, 2)], "a vector or a column"),
    lambda_case(SCORES),
    lambda_case(SCORES.round(), use_exp_gain=False, use_idcg_normalization=False),
    lambda_case(SCORES, use_ndcg_as_loss=True),
    lambda_case(SCORES, use_ndcg_as_loss=True, use_exp_gain=False),
    Case("LambdaRankNdcgGradient", [SCORES, LENGTHS, LABELS, floats(5)], LABELS * floats(5).repeat(LENGTHS)),
    Case("BernoulliJSD", [floats(3, 99, low=0.01, high=0.99), floats(3, 99, low=0, seed=1)], divergence, terms=0.05),
    Case("BernoulliJSD", [f32([0, 1, 0, 0.5]), f32([1, 1, 0.5, 0])], divergence, unchecked="the ends of the domain"),
    Refusal("BernoulliJSD", [floats(3), floats(2)], "as many items"),
    Case("APMeter", [GUESSES, HITS], lambda scores, labels: precisions(scores[-7:], labels[-7:]), buffer_size=7),
    Refusal("APMeter", [GUESSES, HITS * 2], "neither 0 nor 1"),
]

test_case = run_all(CASES)


def test_average_precision_covers_the_latest_rows_of_all_runs():
    workspace, net = prepared(make_operator("APMeter", ["x", "y"], ["ap"], {"buffer_size": 16}), [GUESSES, HITS])
    for begin, end in itertools.pairwise([0, 5, 5, 14, 21, 40]):
        workspace.feed("x", GUESSES[begin:end])
        workspace.feed("y", HITS[begin:end])
        net.run()
        assert_same(workspace.fetch("ap"), precisions(GUESSES[:end][-16:], HITS[:end][-16:]))


def test_the_divergence_has_a_finite_gradient_at_certainty():
    (dx,) = run("BernoulliJSDGradient", [f32([1, 1, 1]), f32([0, 1, 1]), f32([1, 1, 0])])
    assert_same(dx, np.log([1e-10, 1, 1e10]))
