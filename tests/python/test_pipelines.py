import numpy as np
import pytest

from caffe_lite.python import core, dataio, schema, workspace
from caffe_lite.python.cached_reader import CachedReader
from caffe_lite.python.dataset import Dataset
from caffe_lite.python.db_file_reader import DBFileReader
from caffe_lite.python.net_builder import ops
from caffe_lite.python.pipeline import NetProcessor, pipe, pipe_and_output
from caffe_lite.python.record_queue import RecordQueue
from caffe_lite.python.schema import Struct
from caffe_lite.python.session import LocalSession
from caffe_lite.python.task import TaskGroup, WorkspaceType
from caffe_lite.python.text_file_reader import TextFileReader

NUMBERS = Struct(("n", np.int64))


@pytest.fixture(autouse=True)
def _fresh_workspace():
    workspace.ResetWorkspace()


def numbers(count, name="source"):
    with core.NameScope(name):
        blobs = schema.NewRecord(core.Net(name), NUMBERS)
    schema.FeedRecord(blobs, [np.arange(count)])
    return Dataset(blobs, name)


def empty(fields=NUMBERS):
    start, sink = core.Net("start"), Dataset(fields.clone_schema(), "sink")
    with core.NameScope(start.Name()):
        sink.init_empty(start)
    workspace.RunNetOnce(start)
    return sink


def columns(sink):
    return [array.tolist() for array in workspace.FetchBlobs(sink.get_blobs())]


def drained(source, fields=NUMBERS, **options):
    """`source` makes a reader or a queue, within the group."""
    sink = empty(fields)
    with TaskGroup(WorkspaceType.GLOBAL) as group:
        pipe(source(), sink.writer(), **options)
    LocalSession().run(group)
    return columns(sink)


def doubled(record):
    return Struct(("n", ops.Add([record.n(), record.n()])))


def doubling_net():
    start, net = core.Net("start"), core.Net("doubling")
    record = net.set_input_record(NUMBERS)
    net.set_output_record(Struct(("n", net.Mul([record.n(), start.Const(2)], broadcast=1))))
    return NetProcessor(net, thread_init_nets=[start])


@pytest.mark.parametrize("threads", [{}, {"num_threads": 0}, {"num_threads": 3}, {"num_runtime_threads": 3}], ids=str)
@pytest.mark.parametrize("processor", [lambda: doubled, doubling_net])
def test_every_record_passes_a_processor_once(threads, processor):
    (found,) = drained(lambda: pipe(numbers(50).reader(batch_size=3), processor=processor(), **threads))
    assert sorted(found) == list(range(0, 100, 2))


def test_a_processor_may_end_its_pipe_and_so_those_before_it():
    def until_five(record):
        return record, ops.Squeeze(ops.GE([record.n(), ops.Const([5])]), dims=[0])

    assert drained(lambda: pipe(numbers(1000), capacity=2), processor=until_five) == [[0, 1, 2, 3, 4]]


def test_a_pipe_without_a_writer_gives_its_outputs():
    workspace.FeedBlob(total := core.BlobReference("total"), np.array(0))

    def add(record):
        ops.Add([total, record.iter()], total)

    with TaskGroup() as group:
        queue, output = pipe_and_output(
            dataio.CountUntil(10), processor=add, num_runtime_threads=3, final_outputs=total
        )
    LocalSession().run(group)
    assert (queue, output.fetch()) == (None, 45)


def test_an_error_in_the_middle_of_a_pipeline_is_raised():
    def failing(record):
        ops.Python(lambda inputs, outputs: 1 / int(inputs[0].data[0] - 5))([record.n()], [])
        return record

    with pytest.raises(ZeroDivisionError):
        drained(lambda: pipe(pipe(numbers(100), capacity=1), processor=failing, capacity=1))


@pytest.mark.parametrize(
    ("limit", "count", "finished"), [(0, 0, False), (4, 4, False), (11, 10, True), (None, 10, True)]
)
def test_a_limit_counts_the_batches_of_all_threads(limit, count, finished):
    calls = []

    def counted(record):
        ops.Python(lambda inputs, outputs: calls.append(1))([], [])
        return record

    limited = dataio.ReaderWithLimit(pipe(numbers(10), processor=counted, num_threads=0), limit)
    assert sorted(*drained(lambda: limited, num_runtime_threads=3)) == list(range(count))
    assert (len(calls), workspace.FetchBlob(limited.data_finished())) == (count, finished)


@pytest.mark.parametrize(("duration", "finished"), [(0.01, False), (1000, True), (-1, True)])
def test_a_time_limit(duration, finished):
    limited = dataio.ReaderWithTimeLimit(dataio.ReaderWithDelay(numbers(3).reader(), 0.011), duration)
    assert len(*drained(lambda: limited)) in ([3] if finished else [0, 1])
    assert workspace.FetchBlob(limited.data_finished()) == finished


def test_the_readers_of_a_composite_stay_in_step_on_several_threads():
    slow = dataio.ReaderWithDelay(numbers(99, "b").reader(), 0.0001)
    both = dataio.CompositeReader(["a", "b"], [dataio.ReaderWithLimit(numbers(99, "a").reader(), 60), slow])
    first, second = drained(lambda: both, both.schema(), num_runtime_threads=4)
    assert first == second
    assert sorted(first) == list(range(60))


def test_random_readers_of_two_data_sets_keep_their_own_orders():
    readers = []
    for name, count in (("long", 9), ("short", 4)):
        readers.append(reader := numbers(count, name).random_reader(start := core.Net("start"), batch_size=2))
        reader.sort_and_shuffle(start, random_seed=3)
        reader.computeoffset(start)
        workspace.RunNetOnce(start)
    assert [sorted(*drained(lambda each=each: each)) for each in readers] == [list(range(9)), list(range(4))]


def test_a_text_file_is_cached_in_a_database(tmp_path):
    fields, path = Struct(("id", np.int64), ("word", str)), tmp_path / "cache"
    (text := tmp_path / "text").write_text("".join(f"{at}\tw{at}\n" for at in range(20)))
    original = TextFileReader(start := core.Net("start"), text, fields, batch_size=3)
    cached = CachedReader(original, path, "minidb", batch_size=7)
    workspace.RunNetOnce(start)
    LocalSession().run(cached.build_cache_step())
    assert not cached.build_cache_step().HasSubsteps()
    for reader in (cached, DBFileReader(path, "minidb")):
        assert sorted(zip(*drained(lambda each=reader: each, fields))) == [(at, b"w%d" % at) for at in range(20)]


def test_a_record_queue_joins_steps_that_are_built_by_hand():
    source, sink, start = numbers(30), empty(), core.Net("start")
    reader, producers, close, _ = RecordQueue(NUMBERS, num_threads=3).build(source.reader(start, batch_size=4))
    consumer, record = reader.execution_step()
    sink.writer(start).write_record(store := core.Net("store"), record)
    workspace.RunNetOnce(start)
    steps = [core.execution_step("produce", [producers, close]), consumer.AddNet(store)]
    workspace.RunPlan(core.execution_step("both", steps, concurrent_substeps=True))
    assert sorted(*columns(sink)) == list(range(30))


def test_data_sets_with_init_nets_of_their_own_share_no_blob():
    reads = []
    for first in (0, 10):
        init, read = core.Net("init"), core.Net("read")
        numbers = Dataset(Struct(("n", np.int32)))
        numbers.init_empty(init)
        numbers.writer(init).write(init, [init.Const(np.arange(first, first + 3, dtype=np.int32))])
        reads.append((read, numbers.reader(init).read(read)[1][0]))
        workspace.RunNetOnce(init)
    found = []
    for read, batch in reads * 2:
        workspace.RunNetOnce(read)
        found += workspace.FetchBlob(batch).tolist()
    assert found == [0, 10, 1, 11]
