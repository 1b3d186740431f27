"""Rebatching queues, whose records are single examples: batches of one size go in, and of another come out."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.memory import require_objects
from caffe_lite._ext.queues import RecordQueue
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops import OperatorError, arg, register, require
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.execution.devices import device_of
from caffe_lite.ops.queues.base import CloseQueue, CreateQueue, QueueOperator, concatenated
from caffe_lite.ops.schema.dtypes import Array


class RebatchingQueue(RecordQueue):
    """A record is a batch, as a list of arrays, and a row of it."""


def _runs(records: list[tuple[list[Array], int]]) -> list[tuple[list[Array], int, int]]:
    """Each stretch of consecutive rows of one batch: the batch, the first row and the end."""
    runs = []
    current, first = records[0]
    end = first
    for batch, row in records:
        if batch is not current or row != end:
            runs.append((current, first, end))
            current, first = batch, row
        end = row + 1
    return [*runs, (current, first, end)]


class _OnRebatchingQueue(QueueOperator):
    kind = RebatchingQueue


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
        for spec in specs if self.enqueue_batch else ():
            spec.expect(min_rank=1)
            if spec.shape[0] != specs[0].shape[0]:
                raise OperatorError(f"{spec} must have as many rows as {specs[0]}")
        batch = [(spec.value if self.enqueue_batch else spec.value[None]).copy() for spec in specs]
        require_objects(len(batch[0]), "examples")
        self.require_open(not queue.closed and queue.put(list(zip(repeat(batch), range(len(batch[0]))))))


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

    def _stacked(self, records: list[Any]) -> list[Tensor]:
        runs, stacked, device = _runs(records), [], device_of(self.definition.device_option)
        for index, name in enumerate(self.definition.output):
            parts = [batch[index][first:end] for batch, first, end in runs]
            stacked.append(concatenated(parts, name, device))
        return stacked

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        self.require_open(self.queue(inputs, len(outputs)).dequeue(outputs, self.num_elements, self._stacked))
