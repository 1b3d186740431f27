"""Rebatching queues, whose records are single examples: batches of one size go in, and of another come out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.memory import require_objects
from caffe_lite._ext.queues import RecordQueue
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops import arg, register, require
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.queues.base import CloseQueue, CreateQueue, QueueOperator, require_alike
from caffe_lite.ops.schema.spec import tensor_of


class RebatchingQueue(RecordQueue):
    """A record has an array for each blob."""


class _OnRebatchingQueue(QueueOperator):
    kind = RebatchingQueue
    any_device = False


@register()
class CreateRebatchingQueue(_OnRebatchingQueue, CreateQueue):
    """Makes an empty queue, whose records are examples of `num_blobs` tensors. Any number of threads may use it."""


@register()
class CloseRebatchingQueue(_OnRebatchingQueue, CloseQueue):
    """Closes a queue, which ends all waiting on it. Its examples can still be read."""


@register()
class EnqueueRebatchingQueue(_OnRebatchingQueue):
    """Adds copies of the tensors to a queue, and waits until it has room for all. It is an error if it is closed.

    A batch that is larger than the queue's capacity goes in once the queue is empty.
    """

    inputs = "queue tensors+"
    outputs = ""
    enqueue_batch: bool = arg(False, "Whether each row of the tensors is an example. If not, they are one.")

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        queue = self.queue(inputs, len(inputs) - 1)
        specs = list(map(spec_of, inputs[1:], self.definition.input[1:]))
        arrays = [spec.value.copy() for spec in specs]
        records = [arrays]
        if self.enqueue_batch:
            for spec in specs:
                spec.expect(min_rank=1)
                require(spec.shape[0] == specs[0].shape[0], f"{spec} must have as many rows as {specs[0]}")
            require_objects(len(arrays) * len(arrays[0]), "examples")
            records = [[array[row, ...] for array in arrays] for row in range(len(arrays[0]))]
        self.require_open(not queue.closed and queue.put(records))


@register()
class DequeueRebatchingQueue(_OnRebatchingQueue):
    """Waits for a queue's oldest examples, and stacks them along a new first axis.

    A closed queue gives as many as it has, and it is an error if it has none.
    """

    inputs = "queue"
    outputs = "batches+"
    num_elements: int = arg(1, "The examples to take, which may be more than the queue's capacity.")

    def check_arguments(self) -> None:
        require(self.num_elements > 0, f"num_elements must be positive, not {self.num_elements}")

    def _stacked(self, records: list[list[Any]]) -> list[Tensor]:
        batches = []
        for name, column in zip(self.definition.output, zip(*records)):
            require_alike(column, name)
            batches.append(tensor_of(np.stack(column)))
        return batches

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        self.require_open(self.queue(inputs, len(outputs)).dequeue(outputs, self.num_elements, self._stacked))
