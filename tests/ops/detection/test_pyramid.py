import numpy as np
from harness import Case, Refusal, f32, floats, i32, i64, integers, run, run_all, strings


def proposals(*counts):
    """Each level's RoIs, then each level's scores, with ties."""
    rois = []
    for count in counts:
        corner, sides = floats(count, 2, low=0, high=99), 2 ** floats(count, 2, low=4, high=10)
        rois.append(np.column_stack([integers(count, below=2, dtype=np.float32), corner, corner + sides]))
    return [*rois, *(floats(count, seed=1).round(2) for count in counts)]


def collect(inputs, most=2000):
    rois, scores = np.concatenate(inputs[: len(inputs) // 2]), np.concatenate(inputs[len(inputs) // 2 :])
    return rois[np.argsort(-scores, kind="stable")[:most]]


def distribute(rois, least_sides=(112, 224, 448), plus=1):
    levels = np.digitize(np.prod(rois[:, 3:] - rois[:, 1:3] + plus, axis=1), np.square(least_sides))
    restore = np.argsort(np.argsort(levels, kind="stable")).astype(np.int32)
    return (*(rois[levels == level] for level in range(len(least_sides) + 1)), restore)


FIVE, TWO = proposals(30, 20, 0, 5, 1), proposals(900, 700)
EDGES = f32([[0, 0, 0, side, side] for side in (224, 223, 112, 111, 0)] + [[0, 5, 0, 0, 900]])

CASES = [
    Case("CollectRpnProposals", FIVE, collect(FIVE)),
    Case("CollectRpnProposals", TWO, collect(TWO, 100), rpn_min_level=3, rpn_max_level=4, rpn_post_nms_topN=100),
    Case("CollectRpnProposals", [f32([]), FIVE[0], f32([]), FIVE[5]], collect(FIVE[::5]), rpn_max_level=3),
    Refusal("CollectRpnProposals", TWO, "levels 2 to 6 call for 10 inputs, not 4"),
    Refusal("CollectRpnProposals", [TWO[0], TWO[3]], "a score for each", rpn_max_level=2),
    Case("DistributeFpnProposals", FIVE[:1], distribute),
    Case("DistributeFpnProposals", [EDGES], distribute(EDGES, plus=0), legacy_plus_one=False),
    Case(
        "DistributeFpnProposals",
        TWO[:1],
        distribute(TWO[0], [100]),
        roi_min_level=0,
        roi_max_level=1,
        roi_canonical_level=1,
        roi_canonical_scale=100,
    ),
    Refusal("DistributeFpnProposals", FIVE[:1], "levels 2 to 5 need an output each, but have 2", outputs=3),
    Case(
        "CollectAndDistributeFpnRpnProposals",
        FIVE,
        (collect(FIVE, 40), *distribute(collect(FIVE, 40))),
        rpn_post_nms_topN=40,
    ),
    Case("BatchPermutation", [floats(4, 3, 2), i32([2, 0, 3, 1])], lambda x, indices: x[indices]),
    Case("BatchPermutation", [strings([b"a", b"b"]), i64([1, 1])], lambda x, indices: x[indices]),
    Refusal("BatchPermutation", [floats(2, 3), i32([0, 2])], "'in1': index 2 is out of range"),
]

test_case = run_all(CASES)


def test_the_permutation_undoes_the_distribution():
    *levels, restore = run("DistributeFpnProposals", TWO[:1], 5)
    np.testing.assert_array_equal(run("BatchPermutation", [np.concatenate(levels), restore])[0], TWO[0])
