import numpy as np
import pytest
from harness import Refusal, assert_same, f32, i32, i64, run_all, strings
from stateful import Sequence, op, workspace_with
from tables import COLUMNS, FIELDS, columns_of, random_records

from caffe_lite.proto import caffe2_pb2

NAMES, BATCH = " ".join(COLUMNS), " ".join(f"out_{name}" for name in COLUMNS)
RECORDS = [([1, 2], "a", [(5, [0.5, 1.5]), (6, [])]), ([3, 4], "", []), ([5, 6], "c", [(7, [2.5])])]
FED = columns_of(RECORDS)
CURSOR, OFFSETS = op("CreateTreeCursor", "", "c", fields=FIELDS), op("ComputeOffset", f"c {NAMES}", "offsets")
WHERE = op("GetCursorOffset", "c", "at")


def read(**arguments):
    return op("ReadNextBatch", f"c {NAMES}", BATCH, **arguments)


def pick(**arguments):
    return op("ReadRandomBatch", f"c order offsets {NAMES}", BATCH, **arguments)


def batch(*records):
    return {f"out_{name}": array for name, array in columns_of([RECORDS[at] for at in records]).items()}


def listed(*order):
    return {**FED, "order": i64(order)}


def shuffled(count, seed=None, **arguments):
    """Of records whose keys fall."""
    shuffle = op("SortAndShuffle", "c x", "order", **arguments)
    if seed is not None:
        shuffle.device_option.random_seed = seed
    workspace = workspace_with({"x": -np.arange(count)}, op("CreateTreeCursor", "", "c", fields=["x"]))
    net = workspace.make_net(caffe2_pb2.NetDef(op=[shuffle]))
    while True:
        net.run()
        yield workspace.fetch("order")


TWO, WHOLE = read(batch_size=2), read(batch_size=2, enforce_batch_size=True)
LOOPING = pick(batch_size=2, loop_over=True, enforce_batch_size=True)
CASES = [
    Sequence(CURSOR, c="TreeCursor"),
    Sequence(CURSOR, WHERE, at=i32([])),
    Sequence(CURSOR, TWO, WHERE, fed=FED, at=i32([2, 2, 2])),
    Sequence(CURSOR, TWO, fed=FED, **batch(0, 1)),
    Sequence(CURSOR, TWO, TWO, fed=FED, **batch(2)),
    Sequence(CURSOR, TWO, TWO, TWO, fed=FED, **batch()),
    Sequence(CURSOR, WHOLE, WHOLE, fed=FED, **batch()),
    Sequence(CURSOR, TWO, op("ResetCursor", "c"), read(), fed=FED, **batch(0)),
    Sequence(CURSOR, TWO, op("ResetCursor", "c"), fed=FED, c="TreeCursor"),
    Sequence(CURSOR, op("ReadNextBatch", f"c {NAMES}", NAMES), fed=FED, **columns_of(RECORDS[:1])),
    Sequence(CURSOR, TWO, OFFSETS, fed=FED, offsets=i64([[0, 0, 0], [1, 2, 2], [2, 2, 2], [3, 3, 3]])),
    Sequence(CURSOR, OFFSETS, pick(batch_size=3), fed=listed(2, 0, 2, 1), **batch(2, 0, 2)),
    Sequence(CURSOR, OFFSETS, pick(batch_size=3), pick(batch_size=3), fed=listed(2, 0, 2, 1), **batch(1)),
    Sequence(CURSOR, OFFSETS, pick(), pick(), fed=listed(2), **batch()),
    Sequence(CURSOR, OFFSETS, LOOPING, LOOPING, fed=listed(2, 1, 0), **batch(2, 1)),
    Sequence(CURSOR, OFFSETS, LOOPING, fed=listed(2), **batch()),
    Sequence(
        CURSOR, op("SortAndShuffle", f"c {NAMES}", "o", sort_by_field_idx=2, batch_size=3), fed=FED, o=i64([1, 2, 0])
    ),
    Refusal("CreateTreeCursor", [], "'a:values' must come after 'a:lengths'", fields=["a:values", "a:lengths"]),
    Refusal("CreateTreeCursor", [], "no fields", fields=[]),
    Refusal("ReadNextBatch", [i32([1]), f32([1])], "'in0': it holds Tensor, but TreeCursor is needed"),
    Refusal("ReadNextBatch", [i32([1]), f32([1])], "batch_size must be positive", batch_size=0),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("seed", range(10))
def test_batches_in_order_and_by_a_list_hold_their_records(seed):
    rng = np.random.default_rng(seed)
    records, size = random_records(rng, 23), int(rng.integers(1, 9))
    order = rng.integers(0, len(records), 30)
    workspace = workspace_with({**columns_of(records), "order": order}, CURSOR)
    for reading, wanted in ((read(batch_size=size), range(23)), (pick(batch_size=size), order)):
        workspace.run_operator(OFFSETS)
        for first in range(0, len(wanted) + size, size):
            workspace.run_operator(reading)
            for name, column in columns_of([records[at] for at in wanted[first : first + size]]).items():
                assert_same(workspace.fetch(f"out_{name}"), column, 0)


@pytest.mark.parametrize(
    ("changed", "reading", "fault"),
    [
        ({"counts": i32([2, -1, 1])}, TWO, "'counts': length 1 is -1"),
        ({"counts": i32([2, 2, 1])}, TWO, "'counts': the lengths add up to more than the 3 rows"),
        ({"counts": f32([2, 0, 1])}, TWO, "must be int32 or int64"),
        ({"text": strings([b"a"])}, TWO, "'text': it has 1 rows, but the columns beside it have 3"),
        ({"text": i32(1)}, TWO, "scalar"),
        ({"order": i64([3])}, pick(), "'order': index 3 is not among the 3 records"),
        ({"offsets": i64([[0, 0, 0], [1, 2, 4]])}, pick(), "'offsets': record 0 lies outside"),
        ({"offsets": i64([0, 1])}, pick(), "ComputeOffset does not give"),
        ({}, op("ReadNextBatch", "c text", "out"), "6 fields, but 1 columns"),
        ({}, op("SortAndShuffle", f"c {NAMES}", "o", sort_by_field_idx=3), "one value for each record"),
    ],
)
def test_a_refused_read_leaves_the_cursor_where_it_was(changed, reading, fault):
    workspace = workspace_with(listed(0), CURSOR, OFFSETS)
    for name, array in changed.items():
        workspace.feed(name, array)
    with pytest.raises(RuntimeError, match=fault):
        workspace.run_operator(reading)
    assert workspace.fetch("c").offsets == [0, 0, 0]


def test_a_batch_that_finds_no_memory_is_not_lost(flags):
    x = np.arange(1 << 20)
    workspace = workspace_with({"x": x}, op("CreateTreeCursor", "", "c", fields=["x"]))
    reading, limit = op("ReadNextBatch", "c x", "y", batch_size=x.size), flags.memory_limit
    flags.memory_limit = flags.memory_in_use + (1 << 20)
    with pytest.raises(MemoryError):
        workspace.run_operator(reading)
    flags.memory_limit = limit
    workspace.run_operator(reading)
    assert_same(workspace.fetch("y"), x)


def test_a_batch_is_not_written_over_a_column_that_shares_its_memory():
    reading = op("ReadNextBatch", "c x", "y")
    start = op("CreateTreeCursor", "", "c", fields=["x"]), op("Alias", "x", "y")
    workspace = workspace_with({"x": i64([1, 2, 3])}, *start, reading, reading)
    assert [workspace.fetch(name).tolist() for name in "xy"] == [[1, 2, 3], [2]]


@pytest.mark.parametrize("reading", [read(batch_size=3), pick(batch_size=3)], ids=lambda each: each.type)
def test_threads_that_share_a_cursor_get_each_record_once(reading, in_threads):
    records = [([at, 0], str(at), [(at, [])] * (at % 3)) for at in range(600)]
    parent = workspace_with({**columns_of(records), "order": np.arange(600)}, CURSOR, OFFSETS)
    seen = []

    def consume(thread):
        while True:
            (workspace := parent.child()).run_operator(reading)  # new outputs, whose making runs Python
            if not (numbers := list(map(int, workspace.fetch("out_text")))):
                return
            seen.extend(numbers * (workspace.fetch("out_keys").tolist() == [n for n in numbers for _ in range(n % 3)]))

    in_threads(consume)
    assert sorted(seen) == list(range(600))


def test_without_a_seed_the_shuffle_is_that_of_caffe2():
    orders = shuffled(11, batch_size=3, sort_by_field_idx=0)
    assert next(orders).tolist() == next(orders).tolist() == [2, 4, 3, 8, 10, 9, 5, 7, 6, 1, 0]


def test_a_seeded_shuffle_keeps_neighbours_in_a_batch_and_changes_with_each_run():
    settings = {"seed": 1, "batch_size": 4, "shuffle_size": 3, "sort_by_field_idx": 0}
    orders = shuffled(50, **settings)
    first, second = next(orders), next(orders)
    assert first.tolist() == next(shuffled(50, **settings)).tolist() != second.tolist()
    assert sorted(first) == sorted(second) == list(range(50))
    runs = (49 - first[:48]).reshape(-1, 4) // 12
    assert (runs == runs[:, :1]).all()
    assert sorted(runs[:, 0]) != list(runs[:, 0])
