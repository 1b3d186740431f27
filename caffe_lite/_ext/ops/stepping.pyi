from collections.abc import Callable, Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.tensor import Tensor

class Slot: ...

class Kept(Slot):
    def __init__(self, blob: Blob, contents: list[Any], written: bool) -> None: ...

class Window(Slot):
    def __init__(
        self, blob: Blob, name: str, whole: Tensor, shape: Sequence[int], first: int, steps: int, written: bool
    ) -> None: ...

def rows_of(whole: Tensor, first: int, shape: Sequence[int]) -> Tensor: ...
def copy(source: Tensor, target: Blob, device: str) -> None: ...
def run_steps(run: Callable[[], object], slots: Iterable[Slot], steps: int, backwards: bool = False) -> None: ...

class LstmLoop:
    def __init__(self, forget_bias: float, drop_states: bool) -> None: ...
    def load(self, weights: Tensor, bias: Tensor, lengths: NDArray[Any], steps: int, backward: bool) -> None: ...
    def forward(self, sequence: Tensor, hidden: Tensor, cell: Tensor, gates: list[Tensor]) -> None: ...
    def backward(
        self,
        cell: Tensor,
        gates: list[Tensor],
        outputs: Sequence[Tensor | None],
        states: Sequence[Tensor],
        dsequence: Tensor,
    ) -> None: ...
