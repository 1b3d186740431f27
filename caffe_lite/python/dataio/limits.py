"""Readers that count, stop early or wait."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from caffe_lite.python.dataio.base import Reader, Reading, until_stopped
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobReference
from caffe_lite.python.schema import Struct


class CounterReader(Reader):
    """Reads 0, 1, 2 and so on without end, each as the scalar `iter`."""

    def __init__(self) -> None:
        super().__init__(Struct(("iter", np.int64)))
        self.counter: BlobReference | None = None

    def setup_ex(self, init_net: Net, finish_net: Net) -> None:
        if self.counter is None:
            self.counter = init_net.CreateCounter([], init_count=0)

    def read(self, read_net: Net) -> tuple[BlobReference, list[BlobReference]]:
        return read_net.Const(False), [read_net.CountUp([self.counter], 1)]


class ReaderWithLimitBase(Reader):
    """Reads from another reader until that ends, or a subclass's condition holds."""

    def __init__(self, reader: Reader) -> None:
        super().__init__(reader._schema)
        self.reader = reader
        self.net = Net("reader_with_limit")  # which only makes names
        self._data_finished = self._new_blob("data_finished")

    def _new_blob(self, name: str) -> BlobReference:
        return BlobReference(self.net.NextName(name))

    def data_finished(self) -> BlobReference:
        """The blob that tells afterwards whether the data ended before the limit was reached."""
        return self._data_finished

    def setup_limiter(self, global_init_net: Net, global_finish_net: Net) -> None:
        """Adds the start and the end of whatever the condition measures."""
        raise NotImplementedError

    def check_limiter_condition(self, stop_condition_net: Net) -> Any:
        """Adds the condition, which is asked before each batch, and gives its blob."""
        raise NotImplementedError

    def setup_ex(self, init_net: Net, finish_net: Net) -> None:
        init_net.Const(False, self._data_finished)
        self.reader.setup_ex(init_net, finish_net)
        self.setup_limiter(init_net, finish_net)

    def read_ex(self, local_init_net: Net, local_finish_net: Net) -> Reading:
        before, after = Net("limited_reader_condition"), Net("limited_reader_post")
        stop = self.check_limiter_condition(before)
        nets, ended, blobs = self.reader.read_ex(local_init_net, local_finish_net)
        self._schema = self.reader._schema
        after.Copy(ended, stop)
        after.Or([self._data_finished, ended], self._data_finished)
        return [before, *until_stopped(nets, ended), after], stop, blobs


class ReaderWithLimit(ReaderWithLimitBase):
    """At most `num_iter` batches, among all threads, in each run of its task. None is no limit."""

    def __init__(self, reader: Reader, num_iter: int | None = 1) -> None:
        super().__init__(reader)
        self.num_iter = num_iter
        self.counter = None if num_iter is None else self._new_blob("counter")

    def setup_limiter(self, global_init_net: Net, global_finish_net: Net) -> None:
        if self.num_iter is not None:
            global_init_net.CreateCounter([], [self.counter], init_count=int(self.num_iter))

    def check_limiter_condition(self, stop_condition_net: Net) -> Any:
        if self.counter is None:
            return stop_condition_net.Const(False)
        return stop_condition_net.CountDown([self.counter], 1)


def CountUntil(num_iter: int) -> ReaderWithLimit:
    return ReaderWithLimit(CounterReader(), num_iter)


class ReaderWithTimeLimit(ReaderWithLimitBase):
    """Starts no batch later than `duration` seconds into its task. None, or 0 and below, is no limit."""

    def __init__(self, reader: Reader, duration: float | None = 0) -> None:
        super().__init__(reader)
        self.duration = duration
        self.timer: BlobReference | None = None

    def setup_limiter(self, global_init_net: Net, global_finish_net: Net) -> None:
        if self.duration is not None and self.duration > 0:
            self.timer = global_init_net.TimerBegin([], counter_name="epoch_timer")
            self._nanoseconds = global_init_net.Const(int(min(self.duration * 1e9, 2**62)), dtype=np.int64)
            global_finish_net.TimerEnd([self.timer], [])

    def check_limiter_condition(self, stop_condition_net: Net) -> Any:
        if self.timer is None:
            return stop_condition_net.Const(False)
        return stop_condition_net.GE([stop_condition_net.TimerGet(self.timer), self._nanoseconds])


class ReaderWithDelay(Reader):
    """Sleeps for `delay` seconds before each of another reader's batches."""

    def __init__(self, reader: Reader, delay: float) -> None:
        super().__init__(reader._schema)
        self.reader, self.delay = reader, delay

    def setup_ex(self, init_net: Net, finish_net: Net) -> None:
        self.reader.setup_ex(init_net, finish_net)

    def read_ex(self, local_init_net: Net, local_finish_net: Net) -> Reading:
        pause = Net("reader_delay")
        pause.Python(lambda inputs, outputs: time.sleep(self.delay))([], [])
        nets, stop, blobs = self.reader.read_ex(local_init_net, local_finish_net)
        self._schema = self.reader._schema
        return [pause, *nets], stop, blobs
