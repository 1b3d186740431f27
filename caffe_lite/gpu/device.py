"""Gpu: one open card, with its memory, its kernels and its stream."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

from numpy.typing import NDArray

from caffe_lite.gpu import faults, kernels
from caffe_lite.gpu.cublas import Cublas
from caffe_lite.gpu.driver import Driver, Work
from caffe_lite.gpu.errors import GpuError
from caffe_lite.gpu.pool import Pool
from caffe_lite.gpu.staging import Download, Staging


class Gpu:
    """All threads share its one stream, on which work runs in the order that it was given."""

    def __init__(self, name: str, driver: Driver) -> None:
        self.name, self.driver = name, driver
        self.pool, self.staging = Pool(name, driver), Staging(driver)
        self._shared_record = faults.Record(self)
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

    @cached_property
    def cublas(self) -> Cublas | str:
        """The library, or why dense products use our own kernel."""
        if not self.name.startswith("cuda"):
            return "cuBLASLt is for NVIDIA's cards"
        if os.environ.get("CAFFE_LITE_CUBLAS") == "0":
            return "CAFFE_LITE_CUBLAS is 0"
        try:
            return Cublas(self.driver)
        except GpuError as error:
            return str(error)

    @property
    def record(self) -> faults.Record:
        """Where the kernels that this thread launches report bad data."""
        return faults.own_record(self) or self._shared_record

    def upload(self, target: int, source: NDArray[Any]) -> None:
        """The array may change as soon as this returns."""
        self.staging.upload(target, source)

    def download(self, target: NDArray[Any], source: int) -> None:
        """Waits, and fills a contiguous array; raises what any kernel before it refused."""
        self.download_all([(target, source)])

    def download_all(self, downloads: Sequence[Download]) -> None:
        """With one wait."""
        self.record.raise_any(downloads)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        """The two may overlap."""
        if not nbytes or target == source:
            return
        if abs(target - source) >= nbytes:
            self.driver.enqueue([self.driver.copy(target, source, nbytes)])
            return
        between = self.pool.allocate(nbytes)
        try:
            there, back = self.driver.copy(between, source, nbytes), self.driver.copy(target, between, nbytes)
            self.driver.enqueue([there, back])
        finally:
            self.pool.release(between, nbytes)

    def synchronize(self) -> None:
        """Waits for all the work so far; raises what any kernel refused."""
        self.staging.wait()
        self.record.raise_any()

    def event(self) -> Event:
        """Marks this point in the stream."""
        try:
            handle = self._spare_events.pop()
        except IndexError:
            handle = self.driver.event()
        self.driver.enqueue([self.driver.record(handle)])
        return Event(self, handle)

    def capture(self, work: Sequence[Work]) -> Graph:
        """None of the work is done now."""
        return Graph(self, self.driver.capture(work))

    def abandon(self, refuser: Any) -> None:
        """In the child of a fork: every later use of the driver goes to `refuser`."""
        self.driver = self.staging.driver = refuser
        self.pool.abandon(refuser)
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


class Graph:
    """Work that the driver puts on the stream in one call, with the arguments that it was captured with."""

    def __init__(self, gpu: Gpu, handle: int) -> None:
        self._gpu, self._destroy = gpu, partial(gpu.driver.destroy, handle)
        self.work = gpu.driver.replay(handle)

    def __del__(self) -> None:
        self._gpu.staging.after_wait(self._destroy)  # it may still be running
