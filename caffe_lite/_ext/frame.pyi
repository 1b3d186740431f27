from typing import Any

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.sizes import SizeProgram
from caffe_lite._ext.storage import Storage
from caffe_lite._ext.tensor import Tensor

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
    def leave_arena(self) -> None: ...

def truth_of(value: object) -> bool | None: ...
