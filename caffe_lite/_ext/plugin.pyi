from collections.abc import Sequence
from typing import Any

import numpy as np

from caffe_lite._ext.kernel import Kernel

class Entry:
    name: str
    doc: str
    inputs: str
    outputs: str
    gradient_of: str
    arguments: list[tuple[str, str, str, Any, bool]]
    dtypes: list[np.dtype[Any]]
    changes: list[str]
    has_infer: bool
    has_gpu: bool
    has_effects: bool

def entries(address: int) -> list[Entry]: ...

class Function(Kernel):
    def __init__(self, entry: Entry, values: Sequence[Any]) -> None: ...
    def infer(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[tuple[list[int | None], np.dtype[Any]]]: ...
    def flops(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> int: ...
    def record(self, recorder: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> None: ...
