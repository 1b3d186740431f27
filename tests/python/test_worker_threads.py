"""data_workers, parallel_workers, queue_util and timeout_guard."""

import itertools
import subprocess
import sys
import threading

import numpy as np
import pytest
from threaded import PATIENCE

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import (
    brew,
    core,
    data_workers,
    model_helper,
    optimizer,
    parallel_workers,
    queue_util,
    schema,
    timeout_guard,
    workspace,
)
from caffe_lite.python.session import LocalSession
from caffe_lite.python.task import Task, TaskGroup


@pytest.fixture(autouse=True)
def _no_workers_are_left():
    workspace.ResetWorkspace()
    yield
    assert data_workers.global_coordinator.stop() and parallel_workers.global_coordinator.stop()


def run(kind, inputs, outputs, **arguments):
    workspace.RunOperatorOnce(core.CreateOperator(kind, inputs, outputs, **arguments))


def counting_fetcher(sizes):
    """Gives consecutive numbers, as rows and as columns, always in the same memory."""
    sizes, numbers, memory = itertools.cycle(sizes), itertools.count(), np.empty(max(sizes), np.int64)

    def fetch(worker_id, batch_size):
        chunk = memory[: next(sizes)]
        chunk[:] = [next(numbers) for _ in chunk]
        return [chunk, chunk[None]]

    return fetch


def fed_net(fetch, batch_size, names=("rows", "columns"), **options):
    net = core.Net("fed")
    options = {"num_worker_threads": 1, "max_buffered_batches": 2, "batch_columns": [0, 1], **options}
    data_workers.init_data_input_workers(net, names, fetch, batch_size, **options).start()
    workspace.CreateNet(net)
    return lambda: workspace.RunNet(net) and workspace.FetchBlobs(net.Proto().op[0].output)


def test_chunks_of_any_size_become_batches_in_order():
    batch = fed_net(counting_fetcher([1, 0, 23, 5, 2]), 5)
    for first in range(0, 200, 5):
        rows, columns = batch()
        assert rows.dtype == np.int64 and [rows.tolist()] == columns.tolist() == [list(range(first, first + 5))]


def test_a_model_learns_from_its_workers():
    model, examples = model_helper.ModelHelper("model"), [np.float32([[1], [2]]), np.float32([[3], [6]])]
    data_workers.init_data_input_workers(model, ["x", "y"], lambda *_: examples, 4, max_buffered_batches=2).start()
    distances = model.net.SquaredL2Distance([brew.fc(model, "x", "guess", 1, 1), "y"], "distances")
    model.AddGradientOperators([model.net.AveragedLoss(distances, "loss")])
    optimizer.build_sgd(model, 0.4)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net, 300)
    np.testing.assert_allclose(workspace.FetchBlob("guess_w"), [[3]], atol=0.01)


def test_chunks_may_stay_as_they_are():
    batch = fed_net(counting_fetcher([1, 3]), 9, dont_rebatch=True)
    assert [batch()[0].tolist() for _ in range(3)] == [[0], [1, 2, 3], [4]]


def test_devices_share_a_source_and_repeat_no_example():
    batches = []
    for device, threads in enumerate([1, 0]):
        with core.NameScope(f"cpu_{device}"):
            batches.append(fed_net(counting_fetcher([4]), 4, num_worker_threads=threads))
    seen = [number for _ in range(20) for batch in batches for number in batch()[0]]
    assert len(set(seen)) == 160
    assert workspace.HasBlob("cpu_1/rows")


def test_another_net_may_take_over_with_another_batch_size():
    fed_net(counting_fetcher([3]), 2)
    data_workers.global_coordinator.reset_data_input("", "train", net := core.Net("other"), 5)
    sizes = [workspace.RunNetOnce(net) and len(workspace.FetchBlob("rows")) for _ in range(8)]
    assert sizes == sorted(sizes) and sizes[-1] == 5


@pytest.mark.parametrize(
    ("fetch", "fault"),
    [
        (lambda *_: 1 / 0, "ZeroDivisionError"),
        (lambda *_: [np.zeros(2)], "a NumPy array for each"),
        (lambda *_: [np.zeros(2), np.zeros((1, 3))], "differ in their numbers of examples"),
    ],
)
def test_a_fetchers_error_reaches_the_net(fetch, fault):
    with pytest.raises(RuntimeError, match=f"DequeueBlobs .* closed by an error: worker .*{fault}"):
        fed_net(fetch, 2)()


def test_the_net_gives_up_after_the_timeout_and_the_loggers_hear_of_the_end():
    class Logger(list):
        log = list.append

    with pytest.raises(RuntimeError, match=r"no record in 0\.01 seconds"):
        fed_net(None, 2, num_worker_threads=0, timeout=0.01, external_loggers=[logger := Logger()])()
    data_workers.global_coordinator.stop_coordinator("train")
    assert [metrics["inputs_per_sec"] for metrics in logger] == [0]


def test_workers_start_after_init_and_stop_though_they_wait_for_a_queue():
    run("CreateBlobsQueue", [], "queue")
    events, started = [], threading.Barrier(3, timeout=PATIENCE)

    def work(worker_id):
        events.append(worker_id)
        started.wait()
        run("DequeueBlobs", "queue", f"record{worker_id}")

    def init(group, everyone):
        events.append(group.get_worker_ids())

    coordinator = parallel_workers.init_workers(work, init_fun=init, shutdown_fun=lambda: events.append("end"))
    coordinator.start()
    started.wait()
    assert coordinator.stop()
    assert events[0] == sorted(events[1:3]) and events[3:] == ["end"]


def test_a_queue_between_tasks_takes_its_writers_schema():
    queue, start, finish = queue_util.Queue(2, num_dequeue_records=3), core.Net("start"), core.Net("finish")
    x, writer = start.Const(np.float32([1, 2])), queue.writer()
    record = schema.Struct(("status", schema.Scalar(np.float32, x)), ("again", schema.Scalar(np.float32, x)))
    with TaskGroup() as group:
        nets, _ = writer.write_record_ex(record, start, finish)
        Task(step=queue_util.close_queue(core.execution_step("write", [start, *nets, *nets]), queue.queue()))
        _, read = queue.reader().read_record(net := core.Net("read"))
        task = Task(step=core.execution_step("read", net), outputs=read.field_blobs())
    LocalSession().run(group)
    assert [output.fetch().tolist() for output in task.outputs()] == [[1, 2, 1, 2]] * 2


def test_a_queue_as_a_database_gives_whole_batches_and_keeps_the_rest():
    run("CreateBlobsQueue", [], "queue", capacity=9)
    run("CreateBlobsQueueDB", "queue", "reader", timeout_secs=0.01)
    for number in range(3):
        record = caffe2_pb2.TensorProtos(protos=[{"float_data": [number]}]).SerializeToString()
        workspace.FeedBlob("record", np.array([record], object) if number else record)
        run("EnqueueBlobs", ["queue", "record"], "record")
    run("TensorProtosDBInput", "reader", "x", batch_size=2)
    assert workspace.FetchBlob("x").tolist() == [0, 1]
    with pytest.raises(RuntimeError, match=r"no batch in 0\.01 seconds"):
        run("TensorProtosDBInput", "reader", "x", batch_size=2)
    run("CloseBlobsQueue", "queue", [])
    with pytest.raises(RuntimeError, match="'queue' is closed, with 1 of a batch of 2 left"):
        run("TensorProtosDBInput", "reader", "x", batch_size=2)
    run("TensorProtosDBInput", "reader", "x", batch_size=1)
    assert workspace.FetchBlob("x").tolist() == [2]


def test_a_guard_is_lifted_by_an_error_too():
    before = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError), timeout_guard.CompleteInTimeOrDie(10 * PATIENCE):
        (timer,) = set(threading.enumerate()) - before
        raise ZeroDivisionError
    timer.join(PATIENCE)
    assert not timer.is_alive()


def test_a_guard_ends_a_stuck_process_and_says_where_it_was(tmp_path):
    code = """if True:
    import signal
    from caffe_lite.python import core, timeout_guard, workspace
    signal.signal(signal.SIGINT, signal.default_int_handler)
    workspace.RunOperatorOnce(core.CreateOperator("CreateBlobsQueue", [], "queue"))
    with timeout_guard.CompleteInTimeOrDie(0.05):
        workspace.RunOperatorOnce(core.CreateOperator("DequeueBlobs", "queue", "x"))
    """
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode != 0
    assert "within 0.05 seconds.\nThread MainThread" in done.stderr
