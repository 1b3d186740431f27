"""Blobs queues in nets, and as the pipes between tasks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caffe_lite.python.dataio.base import Pipe, Reader, Reading, Writer
from caffe_lite.python.net import Net
from caffe_lite.python.net_builder.setups import LOCAL_SETUP
from caffe_lite.python.nets.plans import ExecutionStep, execution_step
from caffe_lite.python.references import BlobName, BlobReference
from caffe_lite.python.schema import Field


def enqueue(net: Net, queue: BlobName, data_blobs: Sequence[BlobName], status: BlobName | None = None) -> BlobReference:
    """Adds a SafeEnqueueBlobs, and gives the blob that is true if the queue was closed. A blob may come twice."""
    distinct = [net.Copy(blob) if blob in data_blobs[:at] else blob for at, blob in enumerate(data_blobs)]
    outputs = net.SafeEnqueueBlobs([queue, *distinct], [*distinct, status or net.NextName("status")])
    closed: BlobReference = outputs[-1] if distinct else outputs
    return closed


def dequeue(
    net: Net,
    queue: BlobName,
    num_blobs: int,
    status: BlobName | None = None,
    field_names: Sequence[str] | None = None,
    num_records: int = 1,
) -> tuple[list[BlobReference], BlobReference]:
    """Adds a SafeDequeueBlobs. Gives the record's blobs, and the one that is true if the queue was closed and empty."""
    if field_names is None:
        names = [net.NextName("data", at) for at in range(num_blobs)]
    elif len(field_names) == num_blobs:
        names = [net.NextName(name) for name in field_names]
    else:
        raise AssertionError(f"there are {num_blobs} blobs, but {len(field_names)} field names")
    if status is None:
        status = net.NextName("status", 0 if net.NextName("status") in names else None)
    outputs = net.SafeDequeueBlobs(queue, [*names, status], num_records=num_records)
    return (list(outputs[:-1]), outputs[-1]) if names else ([], outputs)


def close_queue(step: ExecutionStep, *queues: BlobName) -> ExecutionStep:
    """A step that runs this one, and then closes the queues."""
    net = Net("close_queue_net")
    for queue in queues:
        net.CloseBlobsQueue([queue], 0)
    return execution_step(f"{net}_after", [step, execution_step(f"{net}_step", net)])


class QueueWrapper(Pipe):
    """A queue that exists, as a pipe. It is closed when a task that reads or writes it ends."""

    def __init__(self, handler: BlobName, schema: Field | None = None, num_dequeue_records: int = 1) -> None:
        super().__init__(schema, LOCAL_SETUP)
        self._queue, self.num_dequeue_records = handler, num_dequeue_records

    def queue(self) -> BlobName:
        return self._queue

    def reader(self) -> Reader:
        return _Dequeuer(self)

    def writer(self) -> Writer:
        return _Enqueuer(self)


class Queue(QueueWrapper):
    """A queue that its task group creates. Without a schema it takes that of its first writer."""

    def __init__(
        self, capacity: int, schema: Field | None = None, name: str = "queue", num_dequeue_records: int = 1
    ) -> None:
        namer = Net(name)
        super().__init__(namer.AddExternalInput(namer.NextName("handler")), schema, num_dequeue_records)
        self.capacity = capacity

    def setup(self, global_init_net: Net) -> None:
        if self._schema is None:
            raise AssertionError(f"the queue {str(self._queue)!r} has no schema: give it one, or a writer")
        names = self._schema.field_names()
        options = {"capacity": self.capacity, "num_blobs": len(names), "field_names": names}
        global_init_net.CreateBlobsQueue([], [self._queue], **options)


class _Dequeuer(Reader):
    def __init__(self, pipe: QueueWrapper) -> None:
        super().__init__(pipe.schema())
        self._pipe = pipe

    def setup_ex(self, init_net: Net, finish_net: Net) -> None:
        finish_net.CloseBlobsQueue([self._pipe.queue()], 0)

    def read(self, read_net: Net) -> tuple[BlobReference, list[BlobReference]]:
        self._pipe._new_reader(read_net)
        return self._dequeue(read_net)

    def read_ex(self, local_init_net: Net, local_finish_net: Net) -> Reading:
        self._pipe._new_reader(local_init_net)
        net = Net("dequeue")
        closed, blobs = self._dequeue(net)
        return [net], closed, blobs

    def _dequeue(self, net: Net) -> tuple[BlobReference, list[BlobReference]]:
        names, count = self.schema().field_names(), self._pipe.num_dequeue_records
        blobs, closed = dequeue(net, self._pipe.queue(), len(names), field_names=names, num_records=count)
        return closed, blobs


class _Enqueuer(Writer):
    def __init__(self, pipe: QueueWrapper) -> None:
        self._pipe = pipe

    def commit(self, finish_net: Net) -> None:
        finish_net.CloseBlobsQueue([self._pipe.queue()], 0)

    def write_ex(self, fields: Any, local_init_net: Net, local_finish_net: Net, stop_blob: BlobName) -> list[Any]:
        self._pipe._new_writer(self.schema(), local_init_net)
        net = Net("enqueue")
        enqueue(net, self._pipe.queue(), fields, stop_blob)
        return [net]
