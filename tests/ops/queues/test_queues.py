"""The operators one at a time. No case can wait, even when it is spoilt: its queue is closed, or has room."""

import numpy as np
import pytest
from harness import Refusal, assert_same, f32, floats, i32, run_all, strings
from stateful import Sequence, op

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.queues import RecordQueue
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.workspace import Workspace

FED = {"a": floats(2, 3), "b": strings([b"p", b"q"]), "c": floats(1, 3), "d": strings([b"r"])}
A, B, C, D = FED.values()
CREATE, CLOSE = op("CreateBlobsQueue", "", "q", capacity=2, num_blobs=2), op("CloseBlobsQueue", "q")
PUT_AB, PUT_CD = op("EnqueueBlobs", "q a b", "a b"), op("SafeEnqueueBlobs", "q c d", "c d full")
FILLED = CREATE, PUT_AB, PUT_CD, CLOSE
TAKE, SAFE_TAKE = op("DequeueBlobs", "q", "x y"), op("SafeDequeueBlobs", "q", "x y over")
OTHER = op("CreateBlobsQueue", "", "r", num_blobs=2), op("CloseBlobsQueue", "r")

CREATE_ROWS = op("CreateRebatchingQueue", "", "q", capacity=9, num_blobs=2)
CLOSE_ROWS = op("CloseRebatchingQueue", "q")
PUT_ROWS = [op("EnqueueRebatchingQueue", names, enqueue_batch=1) for names in ("q a b", "q c d")]


def take_rows(count):
    return op("DequeueRebatchingQueue", "q", "x y", num_elements=count)


CASES = [
    Sequence(CREATE, q="BlobsQueue"),
    Sequence(CREATE, CLOSE, q="BlobsQueue"),
    Sequence(CREATE, CLOSE, PUT_AB, fed=FED, a=A, b=B),
    Sequence(CREATE, CLOSE, PUT_CD, fed=FED, c=C, full=False),
    Sequence(*FILLED, PUT_CD, fed=FED, c=C, full=True),
    Sequence(CREATE, CLOSE, SAFE_TAKE, PUT_CD, fed=FED, over=True, full=True),
    Sequence(*FILLED, TAKE, fed=FED, x=A, y=B),
    Sequence(*FILLED, TAKE, SAFE_TAKE, fed=FED, x=C, y=D, over=False),
    Sequence(*FILLED, TAKE, TAKE, SAFE_TAKE, fed=FED, x=C, y=D, over=True),
    Sequence(*FILLED, op("SafeDequeueBlobs", "q", "x y over", num_records=3), fed=FED, x=np.r_[A, C], y=np.r_[B, D]),
    Sequence(
        *FILLED,
        *OTHER,
        op("WeightedSampleDequeueBlobs", "r q", "x y over", weights=[0.0, 2.0], table_idx_blob=1),
        fed=FED,
        x=A,
        y=i32([1]),
        over=False,
    ),
    Sequence(CREATE, op("CreateBlobsQueueDB", "q", "reader", value_blob_index=1), reader="QueueReader"),
    Sequence(op("AsyncNetBarrier", "a b", "a b"), fed=FED, a=A, b=B),
    Sequence(CREATE_ROWS, q="RebatchingQueue"),
    Sequence(CREATE_ROWS, CLOSE_ROWS, q="RebatchingQueue"),
    Sequence(CREATE_ROWS, PUT_ROWS[0], fed=FED, a=A),
    Sequence(
        CREATE_ROWS, *PUT_ROWS, CLOSE_ROWS, take_rows(1), take_rows(5), fed=FED, x=[A[1], C[0]], y=np.r_[B, D][1:]
    ),
    Sequence(CREATE_ROWS, op("EnqueueRebatchingQueue", "q a b"), CLOSE_ROWS, take_rows(1), fed=FED, x=A[None]),
    Refusal("CreateBlobsQueue", [], "capacity must be positive", capacity=0),
    Refusal("CreateBlobsQueue", [], "a name for each blob", field_names=["a", "b"]),
    Refusal("DequeueBlobs", [A], "holds Tensor, not a BlobsQueue"),
    Refusal("EnqueueBlobs", [A, A], "outputs must be its inputs"),
    Refusal("SafeDequeueBlobs", [A], "num_records must be positive", num_records=0),
    Refusal("WeightedSampleDequeueBlobs", [A, A], "not all 0", outputs=2, weights=[0.0, 0.0]),
    Refusal("WeightedSampleDequeueBlobs", [A], "table_idx_blob cannot be 1", outputs=2, table_idx_blob=1),
]

test_case = run_all(CASES)


def after(*operators, **fed):
    workspace = Workspace()
    for name, array in (FED | fed).items():
        workspace.feed(name, array)
    workspace.run_net_once(caffe2_pb2.NetDef(op=operators))
    return workspace


@pytest.mark.parametrize(
    ("operators", "fault"),
    [
        ([CREATE, CLOSE, TAKE], "DequeueBlobs .* the queue 'q' is closed"),
        ([*FILLED, PUT_AB], "EnqueueBlobs .* the queue 'q' is closed"),
        ([CREATE, op("DequeueBlobs", "q", "x")], "a record of 'q' has 2 blobs, not 1"),
        ([CREATE, op("DequeueBlobs", "q", "x y", timeout_secs=0.01)], "no record in 0.01 seconds"),
        ([CREATE, op("CreateBlobsQueue", "", "q", enforce_unique_name=1)], "exists"),
        ([CREATE_ROWS, CLOSE_ROWS, PUT_ROWS[0]], "is closed"),
        ([CREATE_ROWS, CLOSE_ROWS, take_rows(1)], "is closed"),
        ([CREATE_ROWS, op("EnqueueRebatchingQueue", "q a c", enqueue_batch=1)], "as many rows"),
    ],
)
def test_faults(operators, fault):
    with pytest.raises(RuntimeError, match=fault):
        after(*operators)


def test_records_that_cannot_be_joined_stay_in_the_queue():
    workspace = after(*FILLED, c=floats(1, 4))
    with pytest.raises(RuntimeError, match=r"'x' don't fit together: their rows are float32\[3\] and float32\[4\]"):
        workspace.run_operator(op("SafeDequeueBlobs", "q", "x y over", num_records=2))
    workspace.run_operator(TAKE)
    assert_same(workspace.fetch("x"), A)


def test_memory_that_is_used_again_was_nobodys():
    workspace, kept = after(op("CreateBlobsQueue", "", "q", capacity=2)), []
    for turn in range(12):
        workspace.feed("a", f32([turn] * (1 + turn % 2)))
        workspace.run_operator(op("EnqueueBlobs", "q a", "a"))
        workspace.feed("a", f32([-1]))
        workspace.run_operator(op("DequeueBlobs", "q", "x"))
        if turn % 3 == 0:
            workspace.run_operator(op("Alias", "x", f"alias{turn}"))
        elif turn % 3 == 1:
            kept.append(workspace.get_blob("x").get().numpy())
        assert workspace.fetch("x").tolist() == [turn] * (1 + turn % 2)
    assert [view[0] for view in kept] == [1, 4, 7, 10]
    assert [workspace.fetch(f"alias{turn}")[0] for turn in (0, 3, 6, 9)] == [0, 3, 6, 9]


def test_an_object_that_may_change_is_moved_and_a_string_is_shared():
    workspace = after(CREATE, op("CreateScope", "", "a"), PUT_AB, TAKE, b=b"text")
    assert [workspace.get_blob(name).type_name for name in "abxy"] == ["nothing", "bytes", "ScopeStack", "bytes"]


def test_queues_are_drawn_by_their_weights():
    draw = op("WeightedSampleDequeueBlobs", "q r q", "x y over", weights=[1.0, 0.0, 3.0], table_idx_blob=0)
    draw.device_option.random_seed = 1
    workspace = after(CREATE, CLOSE, *OTHER)
    net, drawn = workspace.make_net(caffe2_pb2.NetDef(op=[draw])), []
    for _ in range(800):
        net.run()
        drawn.append(workspace.fetch("x")[0])
    np.testing.assert_allclose(np.bincount(drawn), [200, 0, 600], rtol=0.2)


def test_a_drained_queue_of_small_records_is_filled_again_in_the_same_memory(flags):
    queue, source, target = RecordQueue(8, 1), Blob(tensor_of(np.zeros(1000, np.float32))), Blob()
    for turn in range(3):
        for at in range(8):
            source.get().numpy()[:] = turn + at
            queue.enqueue([source])
        when_full = flags.memory_in_use
        for at in range(8):
            queue.dequeue([target])
            assert set(target.get().numpy().tolist()) == {turn + at}
    assert flags.memory_in_use == when_full
