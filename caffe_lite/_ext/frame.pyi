from typing import Any, TypeVar

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import Program
from caffe_lite._ext.sizes import SizeProgram
from caffe_lite._ext.storage import Storage
from caffe_lite._ext.tensor import Tensor

_Entry = TypeVar("_Entry")

class Frame:
    def __init__(
        self,
        sizes: SizeProgram,
        inputs: list[tuple[str, Blob, Any, int]],
        events: list[int],
        placed: list[tuple[Tensor, int]],
        size_tensors: list[Tensor],
        alignment: int,
    ) -> None: ...
    @property
    def sizes(self) -> SizeProgram: ...
    @property
    def nbytes(self) -> int: ...
    def reshape(self, tensors: dict[str, Any]) -> bool: ...
    def enter(self, tensors: dict[str, Any], arena: Storage) -> None: ...
    def leave(self) -> None: ...
    def leave_arena(self) -> None: ...

class Outputs:
    def __init__(
        self, computed: list[tuple[str, Blob]], copied: list[tuple[str, Blob]], passed: list[tuple[str, Blob]]
    ) -> None: ...
    def aim(self, targets: dict[str, Tensor]) -> None: ...
    def collect(self, tensors: dict[str, Any], fresh: dict[str, Tensor]) -> None: ...
    def clear(self) -> None: ...

class Cycle:
    def __init__(self, condition: Blob, carried: list[tuple[int, Blob]], collected: list[tuple[Any, Blob]]) -> None: ...

class Replay:
    def __init__(
        self, frame: Frame, program: Program, outputs: Outputs, arena: Storage, threads: int, weights_read: object
    ) -> None: ...

def replayed(idle: list[Any], tensors: dict[str, Any], threads: int | None) -> dict[str, Tensor] | None: ...
def truth_of(value: object) -> bool | None: ...
def call_on_values(instruction: object, given: list[Any], tensors: dict[str, Any]) -> None: ...
def take_turns(
    frame: Frame,
    program: Program,
    outputs: Outputs,
    body: _Entry,
    entry: _Entry,
    tensors: dict[str, Any],
    fresh: dict[str, Tensor],
    arena: Storage,
    cycle: Cycle | None,
) -> _Entry: ...
