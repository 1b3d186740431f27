from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from caffe_lite._ext.kernel import Kernel

class Broadcast(Kernel):
    def __init__(self, name: str, loops: Sequence[Sequence[int]], constant: NDArray[Any] | None = None) -> None: ...

class Fold(Kernel):
    def __init__(self, name: str) -> None: ...

class WeightedSum(Kernel): ...
