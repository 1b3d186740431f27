"""A batch is built from a list of examples, each a list of (key, values), so a merge is a concatenation of lists."""

import numpy as np
from harness import Case, Refusal, f32, i32, i64, run_all, strings

FIRST = [[(11, [1, 2]), (12, [])], [], [(11, [3])], []]
SECOND = [[(13, [4])], [(14, [5, 6, 7]), (13, [8])], [], []]
MERGED = [a + b for a, b in zip(FIRST, SECOND)]
BY_KEY = [sorted(example) for example in MERGED]
KEYS = [11, 12, 13, 14]


def contents(form, lists):
    values = [value for run in lists for value in run]
    return {
        "Scalar": [f32([sum(run) for run in lists])],
        "List": [i32([len(run) for run in lists]), strings([b"%d" % value for value in values])],
        "Map": [i32([len(run) for run in lists]), i32(values) * 10, np.array(values, np.float64)],
    }[form]


def multi(form, batch):
    entries = [entry for example in batch for entry in example]
    keys = i64([key for key, _ in entries])
    return (i32([len(example) for example in batch]), keys, *contents(form, [run for _, run in entries]))


def single(form, key):
    examples = [dict(example) for example in MERGED]
    return [*contents(form, [example.get(key, []) for example in examples]), np.array([key in e for e in examples])]


FORMS = ["Scalar", "List", "Map"]
YES = np.array([True])

CASES = [
    *(
        Case(f"MergeMulti{form}FeatureTensors", multi(form, FIRST) + multi(form, SECOND), multi(form, MERGED))
        for form in FORMS
    ),
    *(
        Case(
            f"MergeSingle{form}FeatureTensors",
            [array for key in KEYS for array in single(form, key)],
            multi(form, BY_KEY),
            feature_ids=KEYS,
        )
        for form in FORMS
    ),
    Case(
        "MergeDenseFeatureTensors",
        [np.stack(columns, 1) for columns in zip(*(single("Scalar", key) for key in KEYS))],
        multi("Scalar", BY_KEY),
        feature_ids=KEYS,
    ),
    Case(
        "MergeIdLists",
        [i32([3, 0, 1]), i64([5, 1, 5, 9]), i32([1, 0, 2]), i64([-2, 9, 2**40])],
        (i32([3, 0, 2]), i64([-2, 1, 5, 9, 2**40])),
    ),
    Case("MergeMultiScalarFeatureTensors", [i32([[0], [1]]), i64([7]), f32([2])], (i32([0, 1]), i64([7]), f32([2]))),
    Case(
        "MergeSingleScalarFeatureTensors",
        [f32([[1], [2]]), np.array([[False], [True]])],
        (i32([0, 1]), i64([7]), f32([2])),
        feature_ids=[7],
    ),
    Case("MergeIdLists", [i32([2]), i32([4, 4])], (i32([1]), i32([4]))),
    Refusal("MergeIdLists", [i32([2]), i32([4])], "sum to 2", outputs=2),
    Refusal("MergeIdLists", [i32([1]), i32([4]), i32([1])], "groups of 2", outputs=2),
    Refusal("MergeMultiScalarFeatureTensors", [i32([2]), i64([1]), f32([1])], "sum to 2", outputs=3),
    Refusal("MergeMultiListFeatureTensors", [i32([1]), i64([1]), i32([2]), f32([1])], "'in2'.*sum to 2", outputs=4),
    Refusal("MergeSingleListFeatureTensors", [i32([2]), f32([1]), YES], "'in0': length 2", outputs=4, feature_ids=[1]),
    Refusal(
        "MergeSingleMapFeatureTensors", [i32([1]), i64([]), f32([1]), YES], "as many items", outputs=5, feature_ids=[1]
    ),
    Refusal("MergeSingleScalarFeatureTensors", [f32([1]), YES], "needs 1 feature_ids", outputs=3),
    Refusal(
        "MergeSingleScalarFeatureTensors",
        [f32([1]), YES, i32([1]), YES],
        "must be float32",
        outputs=3,
        feature_ids=[1, 2],
    ),
]

test_case = run_all(CASES)
