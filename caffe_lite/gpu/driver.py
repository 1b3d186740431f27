"""The little that caffe_lite needs of a GPU's driver."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import byref, c_int, c_ulonglong, c_void_p
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from caffe_lite.gpu.errors import GpuError
from caffe_lite.gpu.exiting import before_exit

T = TypeVar("T")
Bytes = NDArray[np.uint8]
# Puts a launch or a copy on the stream that it is given, and doesn't wait for it. A stream has an int `handle`.
Work = Callable[[Any], object]

# In the stricter modes, a finalizer that freed memory or waited for another stream would spoil the capture.
_RELAXED_CAPTURE = 2


class GraphCalls(NamedTuple):
    """Functions that raise when they fail. CUDA's and HIP's have the same parameters."""

    begin_capture: Any
    end_capture: Any
    instantiate: Any
    destroy: Any
    launch: Any
    destroy_executable: Any


GRAPH_PARAMETERS = GraphCalls(
    [c_void_p, c_int], [c_void_p] * 2, [c_void_p, c_void_p, c_ulonglong], [c_void_p], [c_void_p] * 2, [c_void_p]
)


def _put(work: Sequence[Work], stream: Any) -> None:
    for each in work:
        each(stream)


class Driver(ABC):
    """One card, and one stream on it. Any thread may use it, and finds its own current device unchanged afterwards.

    A failure is a GpuError in the driver's words, or a MemoryError.
    """

    model: str
    architecture: str  # as its compiler spells it: sm_90, gfx90a
    lanes: int
    processors: int

    def __init__(self, graph_calls: GraphCalls | None) -> None:
        self._graphs = graph_calls
        self._stream = self._new_stream(blocking=True)
        # Captures have a stream of their own, so that they don't take in what other threads launch meanwhile.
        self._capture_stream = self._new_stream(blocking=False)
        self._capturing = threading.RLock()

    @property
    def stream_handle(self) -> int:
        return int(self._stream.handle)

    def run(self, call: Callable[[], T]) -> T:
        """Makes a call with this card current."""
        return before_exit(partial(self._run, call))

    def enqueue(self, work: Sequence[Work]) -> None:
        self.run(partial(_put, work, self._stream))

    def synchronize_all(self) -> None:
        """Waits for other libraries' streams on this card too."""
        with self._capturing:  # it would spoil a capture
            self._synchronize_card()

    @property
    def can_capture(self) -> bool:
        return self._graphs is not None

    def capture(self, work: Sequence[Work]) -> int:
        """An executable graph of the work, none of which is done now. It is the caller's to `destroy`."""
        with self._capturing:
            return self.run(partial(self._capture, work))

    def _capture(self, work: Sequence[Work]) -> int:
        assert self._graphs
        calls, stream, graph, executable = self._graphs, self._capture_stream, c_void_p(), c_void_p()
        try:
            try:
                calls.begin_capture(stream.handle, _RELAXED_CAPTURE)
                _put(work, stream)
            except BaseException:
                with suppress(GpuError):  # the stream leaves the capture all the same
                    calls.end_capture(stream.handle, byref(graph))
                raise
            calls.end_capture(stream.handle, byref(graph))
            calls.instantiate(byref(executable), graph, 0)
        finally:
            if graph:
                calls.destroy(graph)
        return executable.value or 0

    def replay(self, graph: int) -> Work:
        assert self._graphs
        launch = self._graphs.launch
        return lambda stream: launch(graph, stream.handle)

    def destroy(self, graph: int) -> None:
        assert self._graphs
        self.run(partial(self._graphs.destroy_executable, graph))

    @staticmethod
    @abstractmethod
    def start() -> list[str]:
        """Loads the driver and gives each card's architecture, or raises a GpuError that says what is missing."""

    @abstractmethod
    def _run(self, call: Callable[[], T]) -> T: ...
    @abstractmethod
    def _new_stream(self, *, blocking: bool) -> Any:
        """A blocking one keeps in order with the default stream, which other libraries use."""

    @abstractmethod
    def _synchronize_card(self) -> None: ...

    @abstractmethod
    def launch(self, kernel: Any, grid: tuple[int, ...], block: tuple[int, ...], arguments: bytes) -> Work: ...
    @abstractmethod
    def copy(self, target: int, source: int, nbytes: int) -> Work: ...
    @abstractmethod
    def zero(self, target: int, nbytes: int) -> Work: ...
    @abstractmethod
    def upload(self, target: int, source: Bytes) -> Work: ...
    @abstractmethod
    def download(self, target: Bytes, source: int) -> Work: ...
    @abstractmethod
    def record(self, event: Any) -> Work: ...

    # These act at once.

    @abstractmethod
    def synchronize(self) -> None: ...
    @abstractmethod
    def card_of(self, address: int) -> int:
        """The index of the card that has this memory; raises for memory that none has."""

    @abstractmethod
    def allocate(self, nbytes: int) -> int: ...
    @abstractmethod
    def free(self, address: int) -> None: ...
    @abstractmethod
    def allocate_pinned(self, nbytes: int) -> Bytes:
        """Page-locked host memory, which is never freed."""

    @abstractmethod
    def load(self, image: bytes) -> Any: ...
    @abstractmethod
    def kernel(self, module: Any, name: str) -> Any: ...
    @abstractmethod
    def event(self) -> Any: ...
    @abstractmethod
    def milliseconds(self, start: Any, end: Any) -> float:
        """Waits for the event `end`."""

    @abstractmethod
    def memory(self) -> tuple[int, int]:
        """The card's free bytes, and all of them."""
