from typing import Any

import numpy as np

from caffe_lite._ext.storage import Storage

RANK_LIMIT: int
DTYPES: dict[int, np.dtype[Any]]

class Flags:
    keep_on_shrink: bool
    max_keep_on_shrink_memory: int
    memory_limit: int
    @property
    def memory_in_use(self) -> int: ...

flags: Flags

class TensorImpl:
    def __init__(self, device: str = "cpu") -> None: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any] | None: ...
    @property
    def device(self) -> str: ...
    @property
    def storage(self) -> Storage | None: ...
