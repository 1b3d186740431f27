from typing import Any

from numpy.typing import NDArray

from caffe_lite._ext.kernel import Kernel
from caffe_lite._ext.storage import Storage

class Cell(Kernel):
    def __init__(self, has_lengths: bool, drop_states: bool, forget_bias: float = 0) -> None: ...

class CellGradient(Cell): ...
class Pack(Kernel): ...
class Unpack(Kernel): ...
class Reverse(Kernel): ...

class Recurrence(Kernel):
    def __init__(
        self,
        gates: int,
        width: int,
        functions: list[list[tuple[int, float, float]]],
        clip: float,
        *,
        reverse: bool,
        batch_first: bool,
        has_lengths: bool,
        linear_before_reset: bool = False,
        couples_gates: bool = False,
        word_items: int = 0,
    ) -> None: ...
    def pack(self, weights: NDArray[Any]) -> Storage: ...
    def use(self, packed: Storage) -> None: ...

class Mask(Kernel):
    def __init__(self, rows: int, columns: int, repeats: int, before: int, after: int, fill: float) -> None: ...

class Sinusoid(Kernel):
    def __init__(self, alpha: float, amplitude: float) -> None: ...

class GreedyDecoder(Kernel):
    def __init__(self, merge_repeated: bool) -> None: ...

class BeamDecoder(Kernel):
    def __init__(self, width: int, threshold: float, wanted: int) -> None: ...

class Viterbi(Kernel): ...
class SwapBest(Kernel): ...

class Stack(Kernel):
    def __init__(
        self, is_gru: bool, width: int, layers: int, directions: int, dropout: float, stream: NDArray[Any]
    ) -> None: ...

class StackGradient(Stack): ...

class CopyWeights(Kernel):
    def __init__(self, start: int) -> None: ...
