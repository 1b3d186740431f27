from typing import Any

from numpy.typing import NDArray

from caffe_lite._ext.kernel import Kernel

class NonZero(Kernel): ...

class GatherTuples(Kernel):
    def __init__(self, batch_dims: int) -> None: ...

class ScatterTuples(Kernel):
    def __init__(self, reduction: int) -> None: ...

class ScatterItems(Kernel):
    def __init__(self, reduction: int, axis: int) -> None: ...

class Cumulate(Kernel):
    def __init__(self, axis: int, multiplies: bool, exclusive: bool, reverse: bool) -> None: ...

class Product(Kernel):
    def __init__(self, first: int, end: int) -> None: ...

class Multinomial(Kernel):
    def __init__(self, stream: NDArray[Any]) -> None: ...
