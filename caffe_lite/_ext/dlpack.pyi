from typing import Any

import numpy as np

from caffe_lite._ext.tensor import Tensor

KINDS: dict[int, str]

def device_of(tensor: Tensor) -> tuple[int, int]: ...
def device_named(device_type: int, index: int) -> str: ...
def export(
    tensor: Tensor, max_version: tuple[int, int] | None, dl_device: tuple[int, int] | None, copy: bool | None
) -> object: ...

class Taken:
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    dtype: np.dtype[Any]
    device: str
    read_only: bool
    def __init__(self, capsule: object) -> None: ...
