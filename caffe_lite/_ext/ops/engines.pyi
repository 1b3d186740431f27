from collections.abc import Iterable
from collections.abc import Sequence as _Sequence
from typing import Any

from numpy.typing import ArrayLike

from caffe_lite._ext.kernel import Kernel

_Operands = _Sequence[tuple[int, Any]]

class Map(Kernel):
    def __init__(self, name: str, p: float = 0, q: float = 0) -> None: ...

class Constant(Kernel):
    def __init__(self, values: ArrayLike) -> None: ...

class StridedCopy(Kernel):
    def __init__(
        self,
        shape: _Sequence[int],
        source_strides: Iterable[int],
        target_strides: Iterable[int],
        source_offset: int = 0,
        target_offset: int = 0,
    ) -> None: ...

class TypedProduct(Kernel):
    def __init__(self, rows: int, depth: int, width: int) -> None: ...

class Sizes(Kernel):
    def __init__(self, items: _Sequence[int]) -> None: ...

def merged_loops(nest: Iterable[tuple[int, int, int]]) -> list[tuple[int, int, int]]: ...

class Sequence(Kernel):
    def __init__(self, stages: _Sequence[tuple[Kernel, _Operands, _Operands]], temporaries: _Sequence[int]) -> None: ...

class Repeat(Kernel):
    def __init__(self, kernel: Kernel, turns: tuple[int, int], strides: _Sequence[int]) -> None: ...

class Flushing(Kernel):
    def __init__(self, kernel: Kernel) -> None: ...
