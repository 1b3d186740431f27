from collections.abc import Callable, Iterable, Sequence
from typing import Any

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.tensor import Tensor

class Slot: ...

class Kept(Slot):
    def __init__(self, blob: Blob, contents: list[Any], written: bool) -> None: ...

class Window(Slot):
    def __init__(
        self, blob: Blob, name: str, whole: Tensor, shape: Sequence[int], first: int, steps: int, written: bool
    ) -> None: ...

def run_steps(run: Callable[[], object], slots: Iterable[Slot], steps: int, backwards: bool = False) -> None: ...
