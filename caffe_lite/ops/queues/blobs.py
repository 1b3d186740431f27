"""Blobs queues, whose records are whole blobs."""

from __future__ import annotations

import itertools
import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.queues import RecordQueue
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops import Spec, arg, register, require
from caffe_lite.ops.engines.seeding import RandomOperator
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.queues.base import CloseQueue, CreateQueue, QueueOperator, concatenated
from caffe_lite.ops.schema.dtypes import BOOL, INT32
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.ops.stored.contents import content_of
from caffe_lite.ops.stored.queue_reader import QueueReader


class BlobsQueue(RecordQueue):
    pass


class _OnBlobsQueue(QueueOperator):
    kind = BlobsQueue


@register()
class CreateBlobsQueue(_OnBlobsQueue, CreateQueue):
    """Makes an empty queue, whose records are `num_blobs` blobs each. Any number of threads may use it."""

    enforce_unique_name: bool = arg(False, "Whether it is an error if the output holds a queue already.")
    field_names: tuple[str, ...] = arg((), "A label for each blob of a record.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(len(self.field_names) in (0, self.num_blobs), "field_names must have a name for each blob")

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        require(not (self.enforce_unique_name and outputs[0].is_type(BlobsQueue)), "a queue of this name exists")
        super().run(inputs, outputs)


@register()
class CloseBlobsQueue(_OnBlobsQueue, CloseQueue):
    """Closes a queue, which ends all waiting on it. Its records can still be read."""


@register()
class EnqueueBlobs(_OnBlobsQueue):
    """Adds a record of the blobs to a queue, and waits while that is full. It is an error if it is closed then.

    The outputs must be the blobs. A tensor is copied; any other content that may change is moved.
    """

    inputs = "queue blobs*"
    outputs = "blobs*"

    def check_arguments(self) -> None:
        same = list(self.definition.input[1:]) == list(self.definition.output)
        require(same, "its outputs must be its inputs after the queue")

    def infer(self, queue: Spec, *blobs: Spec) -> Sequence[Spec]:
        return blobs

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        self.require_open(self.queue(inputs, len(outputs)).enqueue(outputs))


@register()
class SafeEnqueueBlobs(_OnBlobsQueue):
    """As EnqueueBlobs; but where that fails on a closed queue, `closed`, a bool scalar, is true."""

    inputs = "queue blobs*"
    outputs = "blobs* closed"

    def check_arguments(self) -> None:
        same = self.definition.input[1:] == self.definition.output[:-1]
        require(same, "its outputs must be its inputs after the queue, and then the status")

    def infer(self, queue: Spec, *blobs: Spec) -> Sequence[Spec]:
        return [*blobs, Spec([], BOOL)]

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        self.queue(inputs, len(outputs) - 1).enqueue(outputs[:-1], outputs[-1])


def checked_timeout(seconds: float) -> float | None:
    require(not math.isnan(seconds), "timeout_secs is not a number")
    return seconds if seconds > 0 else None


@register()
class DequeueBlobs(_OnBlobsQueue):
    """Takes a queue's oldest record, and waits while there is none. It is an error if the queue is closed then."""

    inputs = "queue"
    outputs = "blobs*"
    timeout_secs: float = arg(0.0, "The seconds after which waiting is an error; 0 for no limit.")

    def check_arguments(self) -> None:
        self.seconds = checked_timeout(self.timeout_secs)

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        self.require_open(self.queue(inputs, len(outputs)).dequeue(outputs, seconds=self.seconds))


class _SafeDequeue(_OnBlobsQueue):
    outputs = "blobs* closed"

    def infer(self, *queues: Spec) -> Sequence[Spec]:
        return [*[Spec([None])] * (self.output_count - 1), Spec([], BOOL)]


@register()
class SafeDequeueBlobs(_SafeDequeue):
    """As DequeueBlobs; but if the queue is closed and empty, `closed`, a bool scalar, is true and the blobs stay."""

    inputs = "queue"
    num_records: int = arg(1, "The records to take, and join along their first axes. A closed queue may give fewer.")

    def check_arguments(self) -> None:
        require(self.num_records > 0, f"num_records must be positive, not {self.num_records}")

    def _joined(self, records: list[list[Any]]) -> list[Tensor]:
        joined = []
        for name, column in zip(self.definition.output, zip(*records)):
            arrays = [spec_of(Blob(content), name).value for content in column]
            require(all(array.ndim for array in arrays), f"the records for {name!r} are scalars, which have no rows")
            joined.append(concatenated(arrays, name, column[0].device))
        return joined

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        combine = self._joined if self.num_records > 1 else None
        self.queue(inputs, len(outputs) - 1).dequeue(outputs, self.num_records, combine, outputs[-1])


@register()
class WeightedSampleDequeueBlobs(_SafeDequeue, RandomOperator):
    """SafeDequeueBlobs from one of several queues, which is drawn at random."""

    inputs = "queues+"
    outputs = "blobs+ closed"
    stateless = False
    weights: tuple[float, ...] = arg((), "In proportion to each queue's chance; by default those are equal.")
    table_idx_blob: int = arg(-1, "The blob to replace by the queue's index, an int32 vector of one item; -1 for none.")

    def check_arguments(self) -> None:
        weights = self.weights or [1.0] * self.input_count
        require(len(weights) == self.input_count, "weights must have one item for each queue")
        require(min(weights) >= 0 and 0 < sum(weights) < math.inf, "weights must be finite, not negative, not all 0")
        require(self.table_idx_blob < self.output_count - 1, f"table_idx_blob cannot be {self.table_idx_blob}")
        self.bounds = list(itertools.accumulate(weights))

    def _draw(self) -> int:
        self.stream[1] += 1
        return bisect_right(self.bounds, np.random.default_rng(self.stream).random() * self.bounds[-1])

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        index = self._draw()
        self.queue(inputs, len(outputs) - 1, index).dequeue(outputs, status=outputs[-1])
        if self.table_idx_blob >= 0:
            outputs[self.table_idx_blob].reset(tensor_of(np.array([index], INT32)))


@register()
class CreateBlobsQueueDB(_OnBlobsQueue):
    """A reader, as from CreateDB, of the strings that come through a queue. Reading waits for a whole batch."""

    inputs = "queue"
    outputs = "reader"
    key_blob_index: int = arg(-1, "The place of the key among a record's blobs; -1 if there is none.")
    value_blob_index: int = arg(0, "The place of the value.")
    timeout_secs: float = arg(0.0, "The seconds after which waiting for a batch is an error; 0 for no limit.")

    def check_arguments(self) -> None:
        self.seconds = checked_timeout(self.timeout_secs)

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        name, key, value = self.definition.input[0], self.key_blob_index, self.value_blob_index
        queue = content_of(inputs[0], name, BlobsQueue)
        fits = key < queue.num_blobs and 0 <= value < queue.num_blobs
        require(fits, f"a record of {name!r} has {queue.num_blobs} blobs, so no key at {key} and value at {value}")
        outputs[0].reset(QueueReader(queue, name, key, value, self.seconds))
