"""Decodes a reader's next batches on other threads, without moving the reader.

A copy of the reader goes ahead. The real one moves only when a batch is given out, so a checkpoint has exactly what the
net has seen. If something else has moved it, what was decoded is dropped, and the copy starts again from there.
"""

from __future__ import annotations

import logging
import os
import weakref
from collections import deque
from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from random import Random
from typing import NamedTuple

import numpy as np

from caffe_lite._ext.memory import require_room
from caffe_lite.ops import OperatorError
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.stored.image_settings import ImageSettings
from caffe_lite.ops.stored.imaging import records
from caffe_lite.ops.stored.imaging.augmenting import augment
from caffe_lite.ops.stored.queue_reader import QueueReader
from caffe_lite.ops.stored.readers import DBReader, Progress

_MOST_AHEAD = 16  # batches

_log = logging.getLogger("caffe_lite")
_lookaheads: weakref.WeakKeyDictionary[DBReader, dict[Hashable, Lookahead]] = weakref.WeakKeyDictionary()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lookaheads.clear)  # their threads are gone


class Read(NamedTuple):
    """A batch's records, and where its reader stood before and after."""

    before: Progress
    after: Progress
    keys: list[bytes]
    values: list[memoryview]


class Batch:
    """Its records are read by one thread, and then decoded by several."""

    def __init__(self, settings: ImageSettings, seed: int, source: str, read: Future[Read]) -> None:
        self._settings, self._seed, self._source, self.read = settings, seed, source, read
        shape = (settings.batch_size, settings.crop, settings.crop, settings.channels)
        require_room(4 * settings.batch_size * settings.crop**2 * settings.channels, f"a batch of shape {list(shape)}")
        self._images = np.empty(shape, np.float32)
        self._rows: dict[int, list[Array]] = {}
        self._faults: dict[int, ValueError | MemoryError] = {}
        self._undone = iter(range(settings.batch_size))
        self.workers: list[Future[None]] = []

    def decode(self) -> None:
        """Each thread takes the next image that none has taken."""
        read = self.read.result()
        for index in self._undone:
            try:
                self._decode(read, index)
            except (ValueError, MemoryError) as error:
                self._faults[index] = error.with_traceback(None)

    def abandon(self) -> None:
        deque(self._undone, maxlen=0)

    def _decode(self, read: Read, index: int) -> None:
        settings = self._settings
        record = records.parse(read.values[index], settings)
        self._rows[index] = record.rows
        random = Random(self._seed << 128 | read.before.shard_id << 64 | read.before.taken + index)
        augment(records.pixels_of(record.image, settings.channels), record.box, settings, random, self._images[index])

    def wait(self) -> Read:
        for worker in self.workers:
            worker.result()
        return self.read.result()

    def outputs(self) -> list[Array]:
        settings = self._settings
        self._settle_faults()
        rows = [self._rows[index] for index in range(settings.batch_size)]
        for index, own in enumerate(rows):
            for output, (row, first) in enumerate(zip(own, rows[0]), start=1):
                if row.dtype != first.dtype:
                    cause = f"it has {row.dtype} for output {output}, and the batch's first record {first.dtype}"
                    raise OperatorError(self._worded(index, cause))
        images = self._images
        if settings.use_gpu_transform:
            images = np.ascontiguousarray(images.transpose(0, 3, 1, 2), settings.dtype)
        return [images, *map(np.stack, zip(*rows))]

    def _settle_faults(self) -> None:
        settings, faults = self._settings, sorted(self._faults.items())
        too_many = np.float32(len(faults) / settings.batch_size) > settings.max_decode_error_ratio
        for index, error in faults:
            if too_many or not isinstance(error, records.UndecodableError):
                raise (MemoryError if isinstance(error, MemoryError) else OperatorError)(self._worded(index, error))
            _log.warning("ImageInput gives a black image, for it %s", self._worded(index, error))
            self._images[index] = -np.divide(settings.means, settings.deviations)

    def _worded(self, index: int, cause: object) -> str:
        key = self.read.result().keys[index].decode(errors="backslashreplace")
        return f"cannot read record {key!r} of {self._source}: {cause}"


def _read(scout: DBReader, count: int) -> Read:
    before, keys, values = scout.progress, [], []
    for _ in range(count):
        values.append(scout.read())
        keys.append(scout.cursor.key())
    return Read(before, scout.progress, keys, values)


class Lookahead:
    """Serves all the operators that read one reader with the same settings, such as a model's copies on its devices."""

    def __init__(self, reader: DBReader, settings: ImageSettings, seed: int | None) -> None:
        self.consumers: weakref.WeakSet[Consumer] = weakref.WeakSet()
        self._settings, self._seed = settings, Random().getrandbits(64) if seed is None else seed
        self._scout = DBReader(reader.database, reader.source, *reader.progress[:2])
        self._reading = ThreadPoolExecutor(1, "ImageInput reader")
        self._decoding = ThreadPoolExecutor(settings.decode_threads, "ImageInput decoder")
        self._batches: deque[Batch] = deque()
        self._expected: Progress | None = None  # where the first batch starts; None while they are being changed

    def take(self, reader: DBReader) -> Batch:
        """The net that calls it holds the reader's blob, so one thread is here at a time."""
        expected, self._expected = self._expected, None
        if reader.progress != expected:
            self._restart(reader.progress)
        while len(self._batches) <= min(len(self.consumers), _MOST_AHEAD):
            self._batches.append(self._begin())
        batch = self._batches.popleft()
        reader.progress = self._expected = batch.wait().after
        return batch

    def _restart(self, start: Progress) -> None:
        while self._batches:
            self._batches.pop().abandon()
        self._reading.submit(setattr, self._scout, "progress", start)  # after the reads that are under way

    def _begin(self) -> Batch:
        settings = self._settings
        read = self._reading.submit(_read, self._scout, settings.batch_size)
        batch = Batch(settings, self._seed, self._scout.source, read)
        threads = min(settings.decode_threads, settings.batch_size)
        batch.workers = [self._decoding.submit(batch.decode) for _ in range(threads)]
        return batch


class Consumer:
    """One operator's claim on its reader's batches."""

    def __init__(self, settings: ImageSettings) -> None:
        option = settings.definition.device_option
        self._settings, self._seed = settings, option.random_seed if option.HasField("random_seed") else None
        arguments = frozenset(argument.SerializeToString() for argument in settings.definition.arg)
        self._key = (arguments, settings.output_count, self._seed)
        self._dequeued = 0

    def next_batch(self, reader: DBReader | QueueReader) -> list[Array]:
        """The reader moves past a batch with a bad record too, so that a program can go on after the error."""
        if isinstance(reader, QueueReader):
            return self._from_queue(reader).outputs()
        known = _lookaheads.setdefault(reader, {})
        if self._key not in known:
            known[self._key] = Lookahead(reader, self._settings, self._seed)
        known[self._key].consumers.add(self)
        return known[self._key].take(reader).outputs()

    def _from_queue(self, reader: QueueReader) -> Batch:
        """Nothing is read ahead, since a queue's records cannot be read again."""
        settings, read = self._settings, Future[Read]()
        place = Progress(1, 0, 0, 0, self._dequeued)
        read.set_result(Read(place, place, *reader.take(settings.batch_size)))
        self._dequeued += settings.batch_size
        batch = Batch(settings, Random().getrandbits(64) if self._seed is None else self._seed, reader.source, read)
        with ThreadPoolExecutor(settings.decode_threads, "ImageInput decoder") as decoding:
            batch.workers = [decoding.submit(batch.decode) for _ in range(settings.decode_threads)]
            batch.wait()
        return batch
