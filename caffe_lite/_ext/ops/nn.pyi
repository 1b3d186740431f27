from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from caffe_lite._ext.kernel import Kernel

class ChannelMap(Kernel):
    def __init__(self, channels: int, inner: int) -> None: ...

class GivenBatchNorm(ChannelMap):
    def __init__(self, channels: int, inner: int, epsilon: float, momentum: float, batches: int) -> None: ...

class Standardize(Kernel):
    def __init__(
        self, samples: int, runs: int, groups: int, members: int, inner: int, epsilon: float, momentum: float = 0
    ) -> None: ...

class RowKernel(Kernel):
    def __init__(self, rows: int, width: int) -> None: ...

class Softmax(RowKernel): ...
class LogSoftmax(RowKernel): ...
class Gate(RowKernel): ...

class RowNorm(RowKernel):
    def __init__(self, rows: int, width: int, epsilon: float, centered: bool, affine: bool) -> None: ...

class UnitNorm(Kernel):
    def __init__(self, length: int, inner: int, p: int, least: float) -> None: ...

class Drop(Kernel):
    def __init__(self, ratio: float, stream: NDArray[Any]) -> None: ...

class Patches(Kernel):
    def __init__(self, planes: int, depth: int, channels_last: bool, axes: Sequence[Any], fold: bool) -> None: ...

class PowerPool(Kernel):
    def __init__(self, depth: int, axes: Sequence[Any], p: float) -> None: ...

MOST_POOLED_ROWS: int
WIDEST_POOL: int

class PlanePool(Kernel):
    def __init__(self, axes: Sequence[Any], is_max: bool, counts_padding: bool) -> None: ...

class Halving(Kernel):
    def __init__(self, width: int, is_max: bool) -> None: ...

BORDERS: tuple[str, ...]
ROUNDINGS: tuple[str, ...]
TRANSFORMATIONS: tuple[str, ...]

class Positions(Kernel):
    def __init__(self, size: int, steps: int) -> None: ...
    def indices(self) -> list[int]: ...

class Padded(Positions):
    def __init__(self, size: int, before: int, after: int, mode: str, start: int = 0) -> None: ...

class Scaled(Positions):
    def __init__(self, size: int, steps: int, scale: float) -> None: ...

class Stretched(Positions):
    def __init__(
        self,
        size: int,
        steps: int,
        transformation: str,
        rounding: str = "floor",
        scale: float = 0,
        start: float = 0,
        end: float = 1,
    ) -> None: ...
    def outside(self) -> list[bool]: ...

class GridKernel(Kernel):
    def __init__(self, down: Positions, across: Positions, depth: int) -> None: ...

class Regrid(GridKernel):
    def __init__(self, down: Positions, across: Positions, depth: int, fill: float = 0) -> None: ...

class Bilinear(GridKernel): ...

class Resample(Kernel):
    def __init__(
        self, axis: Stretched, inner: int, mode: str, antialias: bool, cubic_a: float, exclude_outside: bool
    ) -> None: ...
    def taps(self) -> tuple[NDArray[Any], NDArray[Any]]: ...

class Extrapolate(Kernel):
    def __init__(self, axis: Stretched, inner: int, value: float) -> None: ...

class NarrowTranspose(Kernel):
    def __init__(self, rows: int, columns: int) -> None: ...

class ActivationGradient(Kernel):
    def __init__(self, name: str, at: int, dy: int, p: float = 0, q: float = 0) -> None: ...

class SoftmaxGradient(RowKernel): ...

class DropGradient(Kernel):
    def __init__(self, ratio: float) -> None: ...

class PoolGradient(Kernel):
    def __init__(self, kind: str, channels: int, channels_last: bool, axes: Sequence[Any], p: float = 0) -> None: ...

class GridGradient(Bilinear): ...

class StandardizeGradient(Kernel):
    def __init__(
        self, samples: int, runs: int, groups: int, members: int, inner: int, fixed: bool = False, batches: int = 1
    ) -> None: ...

class RowNormGradient(RowKernel):
    def __init__(self, rows: int, width: int, centered: bool) -> None: ...

class UnitNormGradient(UnitNorm): ...

class LocalNormGradient(Kernel):
    def __init__(self, channels: int, inner: int, size: int, alpha: float, beta: float, bias: float) -> None: ...

class Attention(Kernel):
    def __init__(
        self,
        sizes: Sequence[int],
        strides: Sequence[Sequence[int]],
        scale: float,
        floor: float,
        zeroes_nan: bool,
        may_pair: bool,
    ) -> None: ...

class Rotary(Kernel):
    def __init__(self, shape: Sequence[int], strides: Sequence[Sequence[int]]) -> None: ...
