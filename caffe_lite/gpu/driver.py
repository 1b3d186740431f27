"""The little that caffe_lite needs of a GPU's driver."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

# A call to the driver with its arguments ready, for `Driver.run`.
Call = Callable[[], Any]
Bytes = NDArray[np.uint8]


class Driver(Protocol):
    """One card, and one stream on it. Any thread may use it, and finds its own current device unchanged afterwards.

    A failure is a GpuError in the driver's words, or a MemoryError.
    """

    model: str
    architecture: str  # as its compiler spells it: sm_90, gfx90a
    lanes: int
    processors: int

    @staticmethod
    def start() -> int:
        """Loads the driver and gives the number of cards, or raises a GpuError that says what is missing."""

    def __init__(self, index: int) -> None: ...

    @property
    def stream_handle(self) -> int: ...

    def run(self, calls: Iterable[Call]) -> Any:
        """Makes the calls, in order, with this card current; gives the last one's result."""

    # These give a Call, which puts work on the stream and doesn't wait for it.

    def launch(self, kernel: Any, grid: tuple[int, ...], block: tuple[int, ...], arguments: bytes) -> Call: ...
    def copy(self, target: int, source: int, nbytes: int) -> Call: ...
    def zero(self, target: int, nbytes: int) -> Call: ...
    def upload(self, target: int, source: Bytes) -> Call: ...
    def download(self, target: Bytes, source: int) -> Call: ...
    def record(self, event: Any) -> Call: ...

    # These act at once.

    def synchronize(self) -> None: ...
    def synchronize_all(self) -> None:
        """Waits for other libraries' streams on this card too."""

    def card_of(self, address: int) -> int:
        """The index of the card that has this memory; raises for memory that none has."""

    def allocate(self, nbytes: int) -> int: ...
    def free(self, address: int) -> None: ...
    def load(self, image: bytes) -> Any: ...
    def kernel(self, module: Any, name: str) -> Any: ...
    def event(self) -> Any: ...

    def milliseconds(self, start: Any, end: Any) -> float:
        """Waits for the event `end`."""

    def memory(self) -> tuple[int, int]:
        """The card's free bytes, and all of them."""
