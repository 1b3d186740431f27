import numpy as np
from harness import Case, Refusal, floats, i32, i64, run_all, strings

CORES = [floats(2, 1, 2, 3), floats(3, 3, 3, 4), floats(4, 4, 2, 1)]
IDS, LENGTHS, KEYS = i64([5, 23, 0, 5, 14]), i32([2, 0, 3]), i32([4, -1, 3, 1, 5, 7])


def train_bags(core0, core1, core2, ids, lengths):
    digits = np.stack(np.unravel_index(ids, (2, 3, 4), order="F"), 1)
    product0 = core0[digits[:, 0], 0]
    product1 = np.einsum("nar,nrbs->nabs", product0, core1[digits[:, 1]]).reshape(len(ids), 6, 4)
    rows = np.einsum("nar,nrb->nab", product1, core2[digits[:, 2], ..., 0]).reshape(len(ids), 12)
    return np.array([bag.sum(0) for bag in np.split(rows, lengths.cumsum()[:-1])]), product0, product1, digits


def merged(keys, *shards):
    rows = [iter(shard) for shard in shards]
    return np.array([next(rows[key % len(rows)]) for key in keys], shards[0].dtype)


def cleared(x, lengths):
    return x * (np.arange(len(x))[:, None] < lengths)[..., None]


CASES = [
    Case("TTSparseLengthsSum", [*CORES, IDS, LENGTHS], train_bags, factor_i=[2, 3, 4], ranks=[1, 3, 4, 1], emb_size=12),
    Refusal("TTSparseLengthsSum", [*CORES, IDS + 1, LENGTHS], "'in3': index 24, at position 1, is out", outputs=4),
    Refusal("TTSparseLengthsSum", [*CORES, IDS, LENGTHS[:1]], "'in4': the lengths sum to 2", outputs=4),
    Refusal(
        "TTSparseLengthsSum", [*CORES, IDS, LENGTHS], r"factor_j must be \[2, 3, 2\]", outputs=4, factor_j=[3, 2, 2]
    ),
    Refusal("TTSparseLengthsSum", [*CORES[::-1], IDS, LENGTHS], "the rank before it", outputs=4),
    Case("GatherByKey", [KEYS, floats(1, 4), floats(3, 4), floats(2, 4)], merged),
    Case("GatherByKey", [i64([1, 0]), strings([b"even"]), strings([b"odd"])], strings([b"odd", b"even"])),
    Refusal("GatherByKey", [KEYS, floats(2), floats(2), floats(2)], "'in2': its 2 rows are too few"),
    Refusal("GatherByKey", [KEYS, floats(2)], "2 rows in all"),
    Case("VariableLengthSequencePadding", [floats(3, 4, 2), i32([0, 2, 3, 9])], cleared),
    Refusal("VariableLengthSequencePadding", [floats(3, 1, 2), i32([-1])], "is negative"),
]

test_case = run_all(CASES)
