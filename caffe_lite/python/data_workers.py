"""Feeds a net from Python functions that run ahead of it, on threads of their own.

Fetchers put chunks of any size into their source's buffer. A feeder for each net, or each device, cuts those into
batches, and hands them over through a blobs queue.
"""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.locking import BlobLock
from caffe_lite._ext.queues import RecordQueue
from caffe_lite.ops.execution.devices import device_for, device_of
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import scope, workspace
from caffe_lite.python.parallel_workers import ExternalLogger, GlobalWorkerCoordinator, Metrics, WorkerCoordinator
from caffe_lite.python.references import BlobName, CreateOperator, ScopedBlobReference, blob_name

LOG_INT_SECS = 60
_READY_BATCHES = 4

log = logging.getLogger("data_workers")

Chunk = list[Array]


class _Batcher:
    """Cuts chunks into batches. Each array has its examples along its own axis."""

    def __init__(self, axes: Sequence[int]) -> None:
        self.axes = axes
        self._chunks: deque[Chunk] = deque()
        self.examples = 0

    def examples_in(self, chunk: Chunk) -> int:
        shapes = [list(array.shape) for array in chunk]
        if any(not -len(shape) <= axis < len(shape) for shape, axis in zip(shapes, self.axes)):
            raise ValueError(f"the fetcher gave the shapes {shapes}, which lack the batch_columns {list(self.axes)}")
        if len({shape[axis] for shape, axis in zip(shapes, self.axes)}) > 1:
            raise ValueError(f"the fetcher gave the shapes {shapes}, which differ in their numbers of examples")
        return int(shapes[0][self.axes[0]])

    def add(self, chunk: Chunk) -> None:
        if count := self.examples_in(chunk):
            self._chunks.append(chunk)
            self.examples += count

    def take(self, count: int) -> Chunk:
        self.examples -= count
        parts = []
        while count > 0:
            chunk = self._chunks.popleft()
            if self.examples_in(chunk) > count:
                halves = [np.split(array, [count], axis) for array, axis in zip(chunk, self.axes)]
                chunk = [first for first, _ in halves]
                self._chunks.appendleft([rest for _, rest in halves])
            parts.append(chunk)
            count -= self.examples_in(chunk)
        if len(parts) == 1:
            return parts[0]
        return [np.concatenate(column, axis) for column, axis in zip(zip(*parts), self.axes)]


class BatchFeeder:
    """Brings one source's data to some blobs, in the name scope and on the device that were current at its making."""

    def __init__(
        self,
        names: Sequence[BlobName],
        source_name: str,
        source: RecordQueue,
        batch_size: int,
        batcher: _Batcher | None,
        timeout: float,
        metrics: Metrics,
    ) -> None:
        self.source_name, self.source, self.namescope = source_name, source, scope.CurrentNameScope()
        self.batch_size, self._batcher = batch_size, batcher
        self._names, self._timeout, self._metrics = list(names), float(timeout), metrics
        self._device = device_of(scope.CurrentDeviceScope() or caffe2_pb2.DeviceOption())
        self._inputs, self._counted_since, self._counting = 0, time.monotonic(), BlobLock()
        self._blob = ScopedBlobReference(f"{blob_name(names[0])}_c2queue_{source_name}")
        create = CreateOperator("CreateBlobsQueue", [], self._blob, capacity=_READY_BATCHES, num_blobs=len(names))
        workspace.RunOperatorOnce(create)
        self._batches: RecordQueue = workspace.FetchBlob(self._blob)

    def add_input_to(self, net: Any) -> None:
        net.DequeueBlobs(self._blob, self._names, timeout_secs=self._timeout)

    def start(self) -> None:
        self._counted_since = time.monotonic()

    def stop(self, failure: str | None) -> None:
        if failure is None:
            self._batches.close()
        else:
            self._batches.abandon(failure)
        self._report()

    def fetch(self, fetch_fun: Callable[[int, int], Any], worker_id: int) -> None:
        """One turn of a fetcher's loop."""
        started = time.monotonic()
        given = fetch_fun(worker_id, self.batch_size)
        self._metrics.put_metric("fetcher_time", time.monotonic() - started)
        if given is None:
            log.warning("The fetcher of %r gave None", self.source_name)
            return
        if len(given) != len(self._names) or not all(isinstance(array, np.ndarray) for array in given):
            raise TypeError(f"the fetcher must give a NumPy array for each of {list(map(str, self._names))}")
        chunk = [array.copy() for array in given]  # the fetcher may fill the same arrays again
        examples = self._batcher.examples_in(chunk) if self._batcher else len(np.atleast_1d(chunk[0]))
        self.source.put([chunk])
        with self._counting:
            self._inputs += examples
        if started - self._counted_since >= LOG_INT_SECS:
            self._report()

    def feed(self) -> None:
        """One turn of the feeder's loop."""
        size, batcher = self.batch_size, self._batcher
        if batcher and batcher.examples >= size:
            self._hand_over(batcher.take(size))
            return
        holders = [Blob() for _ in self._names]
        if self.source.dequeue(holders):
            chunk = [holder.get() for holder in holders]
            if batcher:
                batcher.add(chunk)
            else:
                self._hand_over(chunk)

    def _hand_over(self, batch: Chunk) -> None:
        started = time.monotonic()
        self._batches.put([[tensor_of(array, device_for(array, self._device)) for array in batch]])
        self._metrics.put_metric("enqueue_time", time.monotonic() - started)

    def _report(self) -> None:
        with self._counting:
            inputs, seconds = self._inputs, time.monotonic() - self._counted_since
            self._inputs, self._counted_since = 0, time.monotonic()
        rate = int(inputs / seconds) if seconds else 0
        log.info("%s%s: %d inputs a second, %d chunks ahead", self.namescope, self.source_name, rate, len(self.source))
        for key, value in {"inputs_per_sec": rate, "queue_size": len(self.source), "time_elapsed": seconds}.items():
            self._metrics.put_metric(key, value, count=False)
        self._metrics.log_metrics()
        self._metrics.reset_metrics()


class GlobalCoordinator(GlobalWorkerCoordinator):
    def feeders(self, source_name: str) -> list[BatchFeeder]:
        states = [each._state for each in self._coordinators if each.name == source_name]
        return [state for state in states if isinstance(state, BatchFeeder)]

    def reset_data_input(self, namescope: str, name: str, net: Any, batch_size: int) -> None:
        """Lets another net read the source `name` too. The batches that are not yet cut have the new size."""
        for feeder in self.feeders(name):
            if feeder.namescope == namescope:
                feeder.batch_size = batch_size
                feeder.add_input_to(net)

    def _remove(self, coordinators: list[WorkerCoordinator]) -> bool:
        for coordinator in coordinators:
            coordinator.stop()
        for coordinator in coordinators:
            for feeder in self.feeders(coordinator.name):
                feeder.source.close()
        return super()._remove(coordinators)


global_coordinator = GlobalCoordinator()


def init_data_input_workers(
    net: Any,
    input_blob_names: Sequence[BlobName],
    fetch_fun: Callable[[int, int], Any],
    batch_size: int,
    num_worker_threads: int = 2,
    input_source_name: str = "train",
    max_buffered_batches: int = 800,
    init_fun: Callable[[WorkerCoordinator, GlobalCoordinator], object] | None = None,
    external_loggers: Sequence[ExternalLogger] | None = None,
    dont_rebatch: bool = False,
    batch_columns: Sequence[int] | None = None,
    timeout: float = 600,
) -> GlobalCoordinator:
    """Adds an operator that gives the net, or the model, its next batch. The result's `start` sets the threads going.

    `fetch_fun(worker_id, batch_size)` returns an array for each blob, with any number of examples along the axes in
    `batch_columns`. With `dont_rebatch` each result is a batch as it is. The calls that name one source, such as those
    for several devices, share their fetchers' results. The net fails after `timeout` seconds without a batch.
    """
    count = len(input_blob_names)
    axes = [0] * count if batch_columns is None else batch_columns
    if not count or len(axes) != count:
        raise ValueError("there must be at least one input blob, and one of batch_columns for each")
    if max_buffered_batches < 1 or (batch_size < 1 and not dont_rebatch):
        raise ValueError("batch_size and max_buffered_batches must be positive")
    others = global_coordinator.feeders(input_source_name)
    source = others[0].source if others else RecordQueue(max_buffered_batches, count)
    if source.num_blobs != count:
        raise ValueError(f"the source {input_source_name!r} feeds {source.num_blobs} blobs; choose another name")
    batcher, metrics = None if dont_rebatch else _Batcher(axes), Metrics(external_loggers)
    feeder = BatchFeeder(input_blob_names, input_source_name, source, batch_size, batcher, timeout, metrics)
    feeder.add_input_to(net)
    worker_ids = [global_coordinator.get_new_worker_id() for _ in range(num_worker_threads)]
    coordinator = WorkerCoordinator(input_source_name, worker_ids, init_fun, feeder)
    for worker_id in worker_ids:
        coordinator.add_loop(f"fetcher {worker_id}", partial(feeder.fetch, fetch_fun, worker_id))
    coordinator.add_loop("feeder", feeder.feed)
    global_coordinator.add(coordinator)
    return global_coordinator
