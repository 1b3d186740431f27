import numpy as np
import pytest
from harness import Case, Refusal, f32, floats, i32, i64, integers, prepared, run_all, strings

from caffe_lite.proto.arguments import make_operator


def find(ids, queries):
    last = {key: at for at, key in enumerate(ids.tolist())}
    return np.vectorize(lambda key: last.get(key, -1), [ids.dtype])(queries)


def repeats(data):
    return np.setdiff1d(np.arange(len(data), dtype=np.int64), np.unique(data, return_index=True)[1])


def index_hash(ids):
    hashed = np.full(ids.shape, 7 * 0xDEADBEEF).astype(ids.dtype)
    for byte in ids.astype(ids.dtype.newbyteorder("<")).view(np.int8).reshape(len(ids), -1).T:
        hashed = hashed * ids.dtype.type(65537) + byte
    return hashed % 1000


WORDS = strings([[b"abcde", b"ab"], [b"", b"cab\0"]])
FLAGS = np.array([[True, False], [False, False]])

CASES = [
    Case("OneHot", [i64([2, 0, 2]), i64(3)], f32(np.eye(3)[[2, 0, 2]])),
    Refusal("OneHot", [i64([3]), i64([3])], "index 3 is out of range for 3 columns"),
    Refusal("OneHot", [i64([0]), i64([-1])], "is negative"),
    Case("SegmentOneHot", [i32([2, 0, 1]), i64([0, 2, 1]), i64([3])], f32([[1, 0, 1], [0, 0, 0], [0, 1, 0]])),
    Refusal("SegmentOneHot", [i32([2]), i64([0]), i64([3])], "sum to 2"),
    *(
        Case(
            "BatchOneHot",
            [make([[7, 3], [4, 9]]), i32([2, 3]), make([4, 7, 3, 1, 3])],
            make([[0, 1, 1, 0, 1], [1, 0, 0, 0, 0]]),
        )
        for make in (i32, i64)
    ),
    Case("BatchOneHot", [i64([7, 4]), i32([2]), i64([4, 7])], i64([[0, 1], [1, 0]])),
    Refusal("BatchOneHot", [i32([[1]]), i32([2]), i32([1])], "sum to 2"),
    Case(
        "BatchSparseToDense",
        [i32([2, 1]), i64([2, 0, 1]), f32([5, 6, 7])],
        f32([[6, 9, 5], [9, 7, 9]]),
        dense_last_dim=3,
        default_value=9.0,
    ),
    Case("BatchSparseToDense", [i64([2]), i32([1, 1]), f32([5, 6]), floats(1, 2)], f32([[0, 6]])),
    Refusal("BatchSparseToDense", [i32([1]), i64([-1]), f32([1])], "index -1 is out of range", dense_last_dim=3),
    Refusal("BatchSparseToDense", [i32([1]), i64([0]), f32([1])], "needs a positive dense_last_dim"),
    Case("BatchDenseToSparse", [i32([2, 1]), i64([2, 0, 1]), f32([[6, 9, 5], [9, 7, 9]])], f32([5, 6, 7])),
    Refusal("BatchDenseToSparse", [i32([1]), i64([3]), floats(1, 3)], "index 3 is out of range"),
    Case("SparseToDenseMask", [i32([7, 1, 7, 4]), f32([1, 2, 3, 4]), f32(-1)], f32([-1, 3, 2]), mask=[2**40, 7, 1]),
    Case(
        "SparseToDenseMask",
        [i64([2**40, -5, 1]), f32([[1, 2], [3, 4], [5, 6]]), f32([8, 9]), i32([2, 0, 1])],
        (f32([[[8, 9], [1, 2]], [[8, 9], [8, 9]], [[5, 6], [8, 9]]]), np.array([[0, 1], [0, 0], [1, 0]], bool)),
        mask=[1, 2**40],
        return_presence_mask=True,
    ),
    Case("SparseToDenseMask", [i32([3]), strings([b"x"]), strings(b"none")], strings([b"none", b"x"]), mask=[1, 3]),
    Case("SparseToDenseMask", [i32([-1, 1]), f32([1, 2]), f32(0)], f32([2]), mask=[1], max_skipped_indices=-1),
    Refusal("SparseToDenseMask", [i32([1]), f32([1]), f32(0)], "repeats an id", mask=[1, 1]),
    Refusal("SparseToDenseMask", [i32([1]), f32([1]), f32(0), i32([2])], "sum to 2", mask=[1]),
    Case("DenseVectorToIdList", [f32([[1, 0, np.nan], [0, -0.0, 0], [0, -2, 0]])], (i32([2, 0, 1]), i32([0, 2, 1]))),
    Case("RemoveDataBlocks", [floats(5, 3), i32([3, 0, 3])], lambda data, rows: np.delete(data, rows, 0)),
    Case("RemoveDataBlocks", [WORDS, np.array([])], WORDS),
    Refusal("RemoveDataBlocks", [floats(2), i64([2])], "index 2 is out of range for 2 rows"),
    Case("Find", [integers(300, below=200), integers(5, 20, below=200)], find),
    Case("Find", [i64([5, 2**40, 5]), i64([5, 7, 2**40])], i64([2, 3, 1]), missing_value=3),
    Refusal("Find", [i32([1]), i64([1])], "must be int32"),
    Case("FindDuplicateElements", [integers(300, below=200, dtype=np.int64) << 32], repeats),
    Case("FindDuplicateElements", [f32([np.nan, np.nan, 0, -0.0, 1.5, 1.5])], i64([3, 5])),
    Case("FindDuplicateElements", [strings([b"a", b"", b"a", b""])], i64([2, 3])),
    Case("IsMemberOf", [integers(4, 9, below=9) - 2], lambda x: np.isin(x, [-1, 3]), value=[3, -1, 3, 2**32]),
    Case("IsMemberOf", [FLAGS], ~FLAGS, value=[0]),
    Case("IsMemberOf", [FLAGS], FLAGS, value=[3]),
    Case("IsMemberOf", [WORDS], FLAGS, value=[b"abcde", b"cab"]),
    Case("IsMemberOf", [i32([1])], np.array([False])),
    Refusal("IsMemberOf", [i32([1])], "must be a list of ints", value=[b"1"]),
    Case("IndexHash", [i32([0, -1, 5, 2**31 - 1, 200])], index_hash, seed=7, modulo=1000),
    Case("IndexHash", [i64([0, -1, 5, 2**62 + 200])], index_hash, seed=7, modulo=1000),
    Refusal("IndexHash", [i32([1])], "modulo must be positive", modulo=2**31),
    Case("StringEquals", [WORDS], FLAGS, text="abcde"),
    Case("StringStartsWith", [WORDS], FLAGS, prefix="abc"),
    Case("StringEndsWith", [WORDS], FLAGS[::-1, ::-1], suffix=b"b\0"),
    Case("StringPrefix", [WORDS], strings([[b"abc", b"ab"], [b"", b"cab"]])),
    Case("StringSuffix", [WORDS], strings([[b"cde", b"ab"], [b"", b"ab\0"]])),
    Case("StringSuffix", [strings(b"ab")], strings(b""), length=0),
    Refusal("StringPrefix", [WORDS], "must not be negative", length=-1),
]

test_case = run_all(CASES)


def test_invalid_indices_are_counted_over_runs():
    definition = make_operator("SparseToDenseMask", ["i", "v", "d"], ["y"], {"mask": [1], "max_skipped_indices": 3})
    _, net = prepared(definition, [i32([-1, 2**31 - 1]), f32([1, 2]), f32(0)])
    net.run(2)
    with pytest.raises(RuntimeError, match="3 rows have had an invalid index"):
        net.run()
