"""Gpu: one open card, with its memory, its kernels and its stream."""

from __future__ import annotations

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caffe_lite.gpu import faults, kernels
from caffe_lite.gpu.driver import Driver
from caffe_lite.gpu.pool import Pool

_SMALL_UPLOAD = 1 << 16


class Gpu:
    """All threads share its one stream, on which work runs in the order that it was given."""

    def __init__(self, name: str, driver: Driver) -> None:
        self.name, self.driver = name, driver
        self.pool = Pool(name, driver)
        self._shared_record = faults.Record(self.pool)
        self._modules: dict[str, Any] = {}
        self._kernels: dict[tuple[str, str], Any] = {}
        self._loading = threading.RLock()
        self._spare_events: list[Any] = []

    def kernel(self, source: str, name: str) -> Any:
        """A function of cuda/`source`.cu, which is compiled if need be."""
        if (source, name) not in self._kernels:
            with self._loading:
                if source not in self._modules:
                    self._modules[source] = self.driver.load(self._code_object(source))
                self._kernels[source, name] = self.driver.kernel(self._modules[source], name)
        return self._kernels[source, name]

    def compile_all(self) -> None:
        """Fills the cache on disk now, so that no operator's first run waits for the compiler."""
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(self._code_object, [path.stem for path in kernels.SOURCES.glob("*.cu")]))

    def _code_object(self, source: str) -> bytes:
        return kernels.code_object(self.name.partition(":")[0], self.driver.architecture, source)

    @property
    def record(self) -> faults.Record:
        """Where the kernels that this thread launches report bad data."""
        return faults.own_record(self.pool) or self._shared_record

    def upload(self, target: int, source: NDArray[Any]) -> None:
        """The array may change as soon as this returns.

        The driver takes ordinary memory at once, but reads pinned memory later: hence a copy, or else a wait.
        """
        if source.size:
            small, driver = source.nbytes <= _SMALL_UPLOAD, self.driver
            packed = source.copy(order="C") if small else np.ascontiguousarray(source)
            call = driver.upload(target, packed.reshape(-1).view(np.uint8))
            driver.run([call] if small else [call, driver.synchronize])

    def download(self, target: NDArray[Any], source: int) -> None:
        """Waits, and fills a contiguous array; raises what any kernel before it refused."""
        self.record.raise_any()
        if target.size:
            driver = self.driver
            driver.run([driver.download(target.reshape(-1).view(np.uint8), source), driver.synchronize])

    def copy(self, target: int, source: int, nbytes: int) -> None:
        """The two may overlap."""
        if not nbytes or target == source:
            return
        if abs(target - source) >= nbytes:
            self.driver.run([self.driver.copy(target, source, nbytes)])
            return
        between = self.pool.allocate(nbytes)
        try:
            self.driver.run([self.driver.copy(between, source, nbytes), self.driver.copy(target, between, nbytes)])
        finally:
            self.pool.release(between, nbytes)

    def synchronize(self) -> None:
        """Waits for all the work so far; raises what any kernel refused."""
        self.driver.synchronize()
        self.record.raise_any()

    def event(self) -> Event:
        """Marks this point in the stream."""
        try:
            handle = self._spare_events.pop()
        except IndexError:
            handle = self.driver.event()
        self.driver.run([self.driver.record(handle)])
        return Event(self, handle)

    def abandon(self, refuser: Any) -> None:
        """In the child of a fork: every later use of the driver goes to `refuser`."""
        self.driver = self.pool.driver = refuser
        self._loading = threading.RLock()

    def __repr__(self) -> str:
        return f"<Gpu {self.name}>"


class Event:
    """A point in a GPU's stream."""

    def __init__(self, gpu: Gpu, handle: Any) -> None:
        self._gpu, self._handle = gpu, handle

    def seconds_since(self, start: Event) -> float:
        """The time on the GPU between an earlier event and this one, for which it waits."""
        return self._gpu.driver.milliseconds(start._handle, self._handle) / 1000

    def __del__(self) -> None:
        self._gpu._spare_events.append(self._handle)
