"""QueueReader: a blobs queue in the place of a database."""

from __future__ import annotations

from typing import Any

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.queues import RecordQueue
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.schema.dtypes import BYTES
from caffe_lite.ops.schema.spec import OperatorError, require
from caffe_lite.ops.stored.contents import content_of
from caffe_lite.ops.stored.readers import DBReader


class QueueReader:
    """A key or a value is a string, or a tensor of one string."""

    thread_safe = True

    def __init__(self, queue: RecordQueue, name: str, key_index: int, value_index: int, seconds: float | None) -> None:
        self._queue, self.source = queue, f"the queue {name!r}"
        self._key_index, self._value_index, self._seconds = key_index, value_index, seconds

    def abandon(self, reason: str) -> None:
        self._queue.abandon(reason)

    def take(self, count: int) -> tuple[list[bytes], list[memoryview]]:
        """The keys and the values of the next records. It waits for all of them, and takes none if it fails."""

        def whole(records: list[list[Any]]) -> list[object]:
            require(len(records) == count, f"{self.source} is closed, with {len(records)} of a batch of {count} left")
            return [records]

        holder = Blob()
        require(self._queue.dequeue([holder], count, whole, seconds=self._seconds), f"{self.source} is closed")
        records = holder.get()
        keys = [self._string(record, self._key_index) if self._key_index >= 0 else b"" for record in records]
        return keys, [memoryview(self._string(record, self._value_index)) for record in records]

    def _string(self, record: list[Any], index: int) -> bytes:
        content = record[index]
        if isinstance(content, Tensor) and content.dtype == BYTES and content.size == 1:
            content = content.numpy(writable=False).item()
        if not isinstance(content, bytes):
            found = content.debug_string() if isinstance(content, Tensor) else Blob(content).type_name
            raise OperatorError(f"blob {index} of a record of {self.source} must be one string, not {found}")
        return content


def any_reader_in(blob: Blob, name: str) -> DBReader | QueueReader:
    return blob.get(QueueReader) if blob.is_type(QueueReader) else content_of(blob, name, DBReader)
