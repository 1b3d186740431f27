import numpy as np
import pytest
from harness import Refusal, f32, i32, i64, run_all, strings
from stateful import Sequence, op, workspace_with
from tables import COLUMNS, FIELDS, columns_of, random_records

NAMES = " ".join(COLUMNS)
RECORDS = random_records(np.random.default_rng(0), 7)
FED, LIST = columns_of(RECORDS), ["a:lengths", "a:values"]
MUTEX, PACK = op("CreateMutex", "", "m"), op("PackRecords", NAMES, "p", fields=FIELDS)
UNPACK, GATHER = op("UnPackRecords", "p", NAMES, fields=FIELDS), op("Gather", "p chosen", "p")
APPEND = op("AtomicAppend", "m a b x y", "a b")
ROWS = {"x": i64([[1, 2]]), "y": strings([b"s", b"t"])}

CASES = [
    Sequence(op("CheckDatasetConsistency", NAMES, fields=FIELDS), fed=FED, **FED),
    Sequence(op("TrimDataset", NAMES, NAMES, fields=FIELDS, multiple_of=4), fed=FED, **columns_of(RECORDS[:4])),
    Sequence(op("TrimDataset", NAMES, NAMES, fields=FIELDS, multiple_of=8), fed=FED, **columns_of([])),
    Sequence(PACK, fed=FED, p="Tensor"),
    Sequence(PACK, UNPACK, fed=FED, **FED),
    Sequence(
        PACK, GATHER, UNPACK, fed={**FED, "chosen": i32([5, 0, 5])}, **columns_of([RECORDS[at] for at in (5, 0, 5)])
    ),
    Sequence(op("UnPackRecords", f"p {NAMES}", NAMES, fields=FIELDS), fed={**FED, "p": f32([])}, **columns_of([])),
    Sequence(
        MUTEX, APPEND, APPEND, fed={"a": f32([]), "b": f32([]), **ROWS}, a=[[1, 2]] * 2, b=strings([b"s", b"t"] * 2)
    ),
    Sequence(MUTEX, op("AtomicAppend", "m a x", "a"), fed={"a": i64([7]), "x": f32([])}, a=i64([7])),
    Sequence(MUTEX, op("AtomicAppend", "m a x", "a"), fed={"a": f32([]), "x": i32([[]])[:0]}, a=i32([[]])[:0]),
    Refusal(
        "CheckDatasetConsistency", [i32([1, 1]), f32([1, 2, 3])], "up to 2, but they divide 3", outputs=0, fields=LIST
    ),
    Refusal("TrimDataset", [f32([1])], "output 0 must be its input 'in0'", fields=["a"]),
    Refusal("UnPackRecords", [f32([])], "types must come from further inputs", fields=["a"]),
    Refusal("UnPackRecords", [f32([1])], "not the strings that PackRecords makes", fields=["a"]),
    Refusal("UnPackRecords", [strings([b"text"])], "not a record that PackRecords made", fields=["a"]),
]

test_case = run_all(CASES)


def test_an_append_that_one_column_refuses_changes_none():
    workspace = workspace_with({"a": i64([[0, 0]]), "b": f32([1]), **ROWS}, MUTEX)
    with pytest.raises(RuntimeError, match=r"'b': it is float32\[1\], so it cannot take the rows of bytes\[2\]"):
        workspace.run_operator(APPEND)
    assert workspace.fetch("a").tolist() == [[0, 0]]


def test_appending_moves_the_rows_only_now_and_then():
    workspace = workspace_with({"a": f32([]), "x": f32([1])}, MUTEX)
    capacities = set()
    for _ in range(300):
        workspace.run_operator(op("AtomicAppend", "m a x", "a"))
        capacities.add(workspace.get_blob("a").get().capacity_nbytes)
    assert len(capacities) < 20


def test_columns_that_share_memory_part_when_they_grow():
    grow = op("AtomicAppend", "m a x", "a")
    fed = {"a": i64(range(8)), "x": i64([8]), "y": i64([-1])}
    workspace = workspace_with(fed, MUTEX, grow, op("Alias", "a", "b"), APPEND)
    assert [workspace.fetch(name)[-2:].tolist() for name in "ab"] == [[8, 8], [8, -1]]


def test_records_of_other_types_are_not_unpacked_together():
    packs = [op("PackRecords", name, f"p{name}", fields=["a"]) for name in "xy"]
    workspace = workspace_with({"x": f32([1]), "y": i32([1])}, *packs, op("Concat", "px py", "p sizes", axis=0))
    with pytest.raises(RuntimeError, match=r"column 0 is int32\[1\] in record 1, but float32\[1\] before it"):
        workspace.run_operator(op("UnPackRecords", "p", "a", fields=["a"]))


def test_a_damaged_record_is_refused_unless_it_is_another_whole_one():
    workspace = workspace_with(FED, PACK)
    record, rng = max(workspace.fetch("p"), key=len), np.random.default_rng(0)
    for at in range(len(record)):
        for damaged in (record[:at], record[:at] + rng.bytes(1) + record[at + 1 :]):
            workspace.feed("p", strings([damaged]))
            try:
                workspace.run_operator(UNPACK)
            except RuntimeError as error:
                assert "not a record" in str(error)
            else:
                assert len(damaged) == len(record)
