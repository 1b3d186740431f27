from typing import Any

from numpy.typing import NDArray

from caffe_lite._ext.kernel import Kernel

class Interleave(Kernel):
    def __init__(self, rows: int, sizes: NDArray[Any], splitting: bool) -> None: ...

class Gather(Kernel):
    def __init__(self, axis: int, wrap: bool, match_outer: bool) -> None: ...
