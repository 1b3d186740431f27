from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from caffe_lite._ext.kernel import Kernel

class Broadcast(Kernel):
    def __init__(self, name: str, a: Sequence[int], b: Sequence[int], constant: NDArray[Any] | None = None) -> None: ...

class Fold(Kernel):
    def __init__(self, name: str) -> None: ...

class WeightedSum(Kernel): ...

class Reduce(Kernel):
    def __init__(self, term: str, outer: int, count: int, inner: int, items: int = 1, scale: float = 1) -> None: ...

class ReducePrefixes(Kernel):
    def __init__(self, term: str, outer: int, count: int, inner: int, mean: bool) -> None: ...

class Locate(Kernel):
    def __init__(self, count: int, inner: int) -> None: ...

class WideMap(Kernel):
    def __init__(self, name: str, p: float = 0) -> None: ...

class Within(Kernel):
    def __init__(self, index: int, low: float, high: float, complaint: str) -> None: ...

class RootsOfScales(Kernel): ...

class ChainRule(Kernel):
    def __init__(self, gradient: int, name: str, p: float = 0, q: float = 0) -> None: ...

class SpreadPrefixes(Kernel):
    def __init__(self, count: int, inner: int, mean: bool) -> None: ...
