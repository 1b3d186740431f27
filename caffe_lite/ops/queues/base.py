"""What the operators on both kinds of queue share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.queues import RecordQueue
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops import BlobOperator, OperatorError, arg, require
from caffe_lite.ops.execution.devices import device_for
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.stored.contents import content_of


class QueueOperator(BlobOperator):
    kind: ClassVar[type[RecordQueue]]
    any_device = stateless = True

    def queue(self, inputs: Sequence[Blob], num_blobs: int, index: int = 0) -> RecordQueue:
        queue = content_of(inputs[index], self.reads[index], self.kind)
        if queue.num_blobs != num_blobs:
            name = self.reads[index]
            raise OperatorError(f"a record of {name!r} has {queue.num_blobs} blobs, not {num_blobs}")
        return queue

    def require_open(self, succeeded: bool) -> None:
        if not succeeded:
            raise OperatorError(f"the queue {self.reads[0]!r} is closed")


class CreateQueue(QueueOperator):
    inputs = ""
    outputs = "queue"
    outside = "wait for other threads"
    capacity: int = arg(1, "The records that it holds before a writer must wait.")
    num_blobs: int = arg(1, "The blobs in a record.")

    def check_arguments(self) -> None:
        require(self.capacity > 0, f"capacity must be positive, not {self.capacity}")
        require(self.num_blobs >= 0, f"num_blobs cannot be {self.num_blobs}")

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        outputs[0].reset(self.kind(self.capacity, self.num_blobs))


class CloseQueue(QueueOperator):
    inputs = "queue"
    outputs = ""

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        content_of(inputs[0], self.reads[0], self.kind).close()


def concatenated(arrays: Sequence[Array], name: str, device: str) -> Tensor:
    """Along the first axis."""
    dtype, row = arrays[0].dtype, arrays[0].shape[1:]
    for array in arrays:
        if (array.dtype, array.shape[1:]) != (dtype, row):
            found = f"{dtype}{list(row)} and {array.dtype}{list(array.shape[1:])}"
            raise OperatorError(f"the records for {name!r} don't fit together: their rows are {found}")
    joined = Tensor((sum(map(len, arrays)), *row))
    np.concatenate(arrays, out=joined.mutable_data(dtype))
    return joined.to(device_for(joined, device))
