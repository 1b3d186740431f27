"""A queue of records for plans that are built by hand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from caffe_lite.python import queue_util
from caffe_lite.python.dataio import Reader, Writer
from caffe_lite.python.net import Net
from caffe_lite.python.nets.plans import ExecutionStep, execution_step
from caffe_lite.python.references import BlobName, BlobReference
from caffe_lite.python.schema import Struct, from_column_list
from caffe_lite.python.workspaces.handles import Workspace


class _Dequeuer(Reader):
    def __init__(self, queue: BlobReference, schema: Struct) -> None:
        super().__init__(schema)
        self.blobs_queue = queue

    def read(self, read_net: Net) -> tuple[BlobReference, Any]:
        names = self.schema().field_names()
        blobs, closed = queue_util.dequeue(read_net, self.blobs_queue, len(names), field_names=names)
        return closed, blobs


class _Enqueuer(Writer):
    def __init__(self, queue: BlobReference, schema: Struct) -> None:
        self.blobs_queue, self._schema = queue, schema
        self._names = schema.field_names()

    def write(self, writer_net: Net, fields: Any, status: BlobName | None = None) -> Any:
        """Gives the blob that is true if the queue was closed."""
        blobs = list(self._columns(fields))
        writer_net.CheckDatasetConsistency(blobs, [], fields=self._names)
        return queue_util.enqueue(writer_net, self.blobs_queue, blobs, status)


class RecordQueue:
    """Makes a queue for this schema in the current workspace. It has a `reader`, a `writer` and an `exit_step`."""

    def __init__(
        self,
        fields: Struct | list[str],
        name: str | None = None,
        capacity: int = 1,
        enforce_unique_name: bool = False,
        num_threads: int = 1,
    ) -> None:
        if not isinstance(fields, Struct | list):
            raise AssertionError(f"expected a Struct or a list of names, not {type(fields).__name__}")
        self.schema: Struct = from_column_list(fields) if isinstance(fields, list) else fields
        self.name, self.num_threads = name or "queue", num_threads
        start, close = Net(f"{self.name}/init_net"), Net(f"{self.name}/exit_net")
        self.blobs_queue = start.CreateBlobsQueue(
            [], 1, capacity=capacity, num_blobs=len(self.schema.field_names()), enforce_unique_name=enforce_unique_name
        )
        Workspace.current.run(start)
        close.CloseBlobsQueue(self.blobs_queue, 0)
        self.exit_step = execution_step(f"{close}_close_step", close)
        self.reader, self.writer = _Dequeuer(self.blobs_queue, self.schema), _Enqueuer(self.blobs_queue, self.schema)

    def build(
        self, reader: Reader, process: Callable[[Net, Any], Any] | None = None
    ) -> tuple[Reader, ExecutionStep, ExecutionStep, Struct]:
        """The queue's reader, the step whose threads fill it from `reader`, the step that closes it, and its schema.

        `process(net, record)` may add work on each batch, and gives the record to put in the queue.
        """
        threads = []
        for number in range(self.num_threads):
            reading, writing = Net(f"reader_{number}"), Net(f"queue_writer{number}")
            stop, record = reader.read_record(reading)
            self.writer.write(writing, process(writing, record) if process else record, stop)
            threads.append(execution_step(f"producer_{number}", [reading, writing], should_stop_blob=stop))
        return self.reader, execution_step("producers", threads, concurrent_substeps=True), self.exit_step, self.schema
