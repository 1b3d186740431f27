"""Reading data sets and text, indexes and collectors. A time is that of one batch."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from caffe2.python import core, dataset, pipeline, schema, session, task, workspace

from suites import Cases, Work

Round = Callable[[], object]
RECORDS = 200_000
FIELDS = ["dense", "label", "ids:lengths", "ids:values"]
BATCH = [f"batch/{field}" for field in FIELDS]
rng = np.random.default_rng(0)
op = core.CreateOperator


def rounds(prepare: Callable[[], Round], batches: float) -> Work:
    """`prepare()` gives the function that does one round."""
    ready: list[Round] = []
    return Work(lambda: ready.pop()(), reset=lambda: ready.append(prepare()), count=batches)


def repeated(title: str, operator: Any, runs: int, start: Sequence[Any] = ()) -> tuple[str, Callable[[], Work]]:
    """Each round follows the operators `start`."""
    net = core.Net("timed")
    net.Proto().op.extend([operator])

    def prepare() -> Round:
        workspace.RunOperatorsOnce(start)
        workspace.CreateNet(net, overwrite=True)
        return partial(workspace.RunNet, net.Name(), runs)

    return title, partial(rounds, prepare, runs)


def words(count: int, kinds: int) -> np.ndarray:
    return np.array([b"word %d" % number for number in rng.integers(0, kinds, count)], object)


def data_sets() -> Cases:
    lengths = rng.integers(0, 20, RECORDS).astype(np.int32)
    columns = [rng.random((RECORDS, 16), np.float32), np.arange(RECORDS), lengths, np.arange(lengths.sum())]
    for name, array in [*zip(FIELDS, columns), ("order", rng.permutation(RECORDS)), ("text", words(RECORDS, 1000))]:
        workspace.FeedBlob(name, array)
    start = [op("CreateTreeCursor", [], "cursor", fields=FIELDS), op("ComputeOffset", ["cursor", *FIELDS], "offsets")]
    yield repeated("ComputeOffset, 200,000 records", start[1], 1, start)
    for size in (1, 64, 4096):
        runs = min(RECORDS // size, 2000)
        yield repeated(
            f"ReadNextBatch of {size}", op("ReadNextBatch", ["cursor", *FIELDS], BATCH, batch_size=size), runs, start
        )
        strings = op("ReadNextBatch", ["cursor", "text"], "lines", batch_size=size)
        yield repeated(
            f"ReadNextBatch of {size} strings", strings, runs, [op("CreateTreeCursor", [], "cursor", fields=["a"])]
        )
        read = op("ReadRandomBatch", ["cursor", "order", "offsets", *FIELDS], BATCH, batch_size=size)
        yield repeated(f"ReadRandomBatch of {size}", read, runs, start)
        batch, kept = [*start, read], [f"kept/{field}" for field in FIELDS]
        empty = [op("CreateMutex", [], "mutex"), *(op("ConstantFill", [], name, shape=[0]) for name in kept)]
        yield repeated(
            f"AtomicAppend of {size}", op("AtomicAppend", ["mutex", *kept, *BATCH], kept), runs, batch + empty
        )
        pack = op("PackRecords", BATCH, "packed", fields=FIELDS)
        yield repeated(f"PackRecords of {size}", pack, max(runs // 10, 1), batch)
        yield repeated(
            f"UnPackRecords of {size}",
            op("UnPackRecords", "packed", kept, fields=FIELDS),
            max(runs // 10, 1),
            [*batch, pack],
        )
        workspace.FeedBlob("next", np.array(0, np.int32))
        workspace.FeedBlob("visited", np.array(0, np.int64))
        for kind, state, more in (("LastNWindowCollector", "next", []), ("ReservoirSampling", "visited", ["mutex"])):
            collect = op(kind, [kept[0], state, BATCH[0], *more], [kept[0], state], num_to_collect=1000)
            yield repeated(f"{kind} of {size}", collect, runs, batch + empty)
    shuffle = op("SortAndShuffle", ["cursor", *FIELDS], "shuffled", sort_by_field_idx=2, batch_size=64, shuffle_size=8)
    yield repeated("SortAndShuffle, 200,000 records", shuffle, 1, start)


def whole_readings() -> Cases:
    """Of the columns that `data_sets` has fed."""
    data = dataset.Dataset(schema.from_column_list(FIELDS, col_blobs=list(map(core.BlobReference, FIELDS))))
    size = 64

    def by_step() -> Round:
        step, _ = data.reader(start := core.Net("start"), batch_size=size).execution_step()
        workspace.RunNetOnce(start)
        return partial(workspace.RunPlan, step)

    def by_pipes(queues: int) -> Round:
        with task.TaskGroup() as group:
            source = data.reader(cursor_name=core.Net("cursor").Name(), batch_size=size)
            for _ in range(queues):
                source = pipeline.pipe(source)
            pipeline.pipe(source, processor=lambda record: None)
        return partial(session.LocalSession().run, session.LocalSession.compile(group))

    def by_fetching() -> Round:
        _, record = data.reader(start := core.Net("start"), batch_size=size).read_record(net := core.Net("read"))
        workspace.RunNetOnce(start)
        workspace.CreateNet(net)
        return lambda: [(workspace.RunNet(net), schema.FetchRecord(record)) for _ in range(200)]

    yield "Reader's step, batches of 64", partial(rounds, by_step, RECORDS / size)
    yield "Pipe, batches of 64", partial(rounds, partial(by_pipes, 0), RECORDS / size)
    yield "Pipe through a queue, batches of 64", partial(rounds, partial(by_pipes, 1), RECORDS / size)
    yield "RunNet and FetchRecord, batches of 64", partial(rounds, by_fetching, 200)


def text_files() -> Cases:
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(f"user {at}\t{rng.random():.6f}\t{rng.normal():.4f}\n" for at in range(RECORDS // 2))
        file.flush()
        start = [op("CreateTextFileReader", [], "file", filename=file.name, field_types=[4, 1, 1])]
        for size in (1, 64, 4096):
            read = op("TextFileReaderRead", "file", ["name", "x", "y"], batch_size=size)
            yield repeated(f"TextFileReaderRead of {size}", read, RECORDS // 2 // size, start)


def lookups() -> Cases:
    for size, runs in ((8, 2000), (100_000, 2)):
        for kind, keys in (("Long", rng.integers(0, 2**40, size)), ("String", words(size, size))):
            workspace.FeedBlob(kind, keys)
            start = [op(f"{kind}IndexCreate", [], "index")]
            yield repeated(f"IndexGet of {size}, {kind}", op("IndexGet", ["index", kind], "ids"), runs, start)
        make = op("KeyValueToMap", ["Long", "Long"], "map")
        yield repeated(f"KeyValueToMap of {size}", make, runs)
        yield repeated(f"MapToKeyValue of {size}", op("MapToKeyValue", "map", ["keys", "values"]), runs, [make])


def statistics() -> Cases:
    workspace.FeedBlob("value", np.array(7, np.int64))
    for kind in ("AveragePut", "IncrementPut", "StdDevPut"):
        yield repeated(kind, op(kind, "value", [], stat_name=kind), 2000)
    begin = op("TimerBegin", [], "timer", counter_name="timer")
    yield repeated("TimerGet", op("TimerGet", "timer", "nanoseconds"), 2000, [begin])
    yield repeated("CountUp", op("CountUp", "counter", "count"), 2000, [op("CreateCounter", [], "counter")])
    iteration = op("AtomicIter", ["mutex", "value"], "value")
    yield repeated("AtomicIter", iteration, 2000, [op("CreateMutex", [], "mutex")])


def cases(engine: str, threads: int) -> Cases:
    for part in (data_sets, whole_readings, text_files, lookups, statistics):
        yield from part()
