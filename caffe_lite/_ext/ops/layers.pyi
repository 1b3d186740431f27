from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from caffe_lite._ext.kernel import Kernel
from caffe_lite._ext.storage import Storage

LANES: int
PANEL_LANES: int
MAX_LINKS: int
WORD_ITEMS: int
QUADS_FLIP: int
CAN_BALANCE: bool
HAS_FLOAT28: bool
HAS_SMALL_QUADS: bool

class Balance(NamedTuple):
    factors: NDArray[Any]
    terms: NDArray[Any]
    gains: NDArray[Any]
    pairs: NDArray[Any]

class Float28(NamedTuple):
    unit: float
    exceptions: NDArray[Any]

class Packed(NamedTuple):
    storage: Storage
    dtype: str
    finite: bool
    balance: Balance | None = None
    float28: Float28 | None = None

def from_float28(packed: Packed) -> NDArray[Any]: ...

class Layer:
    def __init__(
        self, kind: str, batch: int, y: object, x: object, inputs: int, outputs: int, **fields: object
    ) -> None: ...
    @property
    def kind(self) -> str: ...
    @property
    def outputs(self) -> int: ...
    @property
    def tile(self) -> int: ...
    @property
    def block(self) -> int: ...
    def pack(
        self,
        weights: NDArray[Any],
        scales: NDArray[Any] | None,
        may_narrow: bool,
        balances: bool = False,
        streamed: bool = False,
    ) -> Packed: ...
    def fall_back_on(self, direct: Layer) -> None: ...
    def use(self, packed: Packed) -> None: ...

class Chain(Kernel):
    def __init__(self, layers: Sequence[Layer], bands: Sequence[int], places: Sequence[tuple[int, int]]) -> None: ...
    @property
    def layers(self) -> tuple[Layer, ...]: ...

class DynamicChain(Chain):
    def __init__(
        self,
        layers: Sequence[Layer],
        bands: Sequence[int],
        places: Sequence[tuple[int, int]],
        zero_at: int,
        scale_at: int = 0,
    ) -> None: ...

class QuantizeToRange(Chain): ...

class LiveChain(Chain):
    def __init__(
        self,
        layers: Sequence[Layer],
        bands: Sequence[int],
        places: Sequence[tuple[int, int]],
        outputs: NDArray[Any],
        inputs: NDArray[Any],
        home: Storage | None = None,
    ) -> None: ...

class Correlation(Kernel):
    def __init__(self, batch: int, groups: int, rows: int, columns: int, **fields: object) -> None: ...

class MatMul(Kernel):
    def __init__(
        self,
        rows: int,
        columns: int,
        depth: int,
        stack: Sequence[tuple[int, int, int]] = (),
        *,
        start: int = 0,
        transposed_a: bool = False,
        transposed_b: bool = False,
        bias: NDArray[Any] | None = None,
        takes_bias: bool = False,
    ) -> None: ...
