from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caffe_lite._ext.tensor import Tensor

class Feeder:
    def __init__(
        self,
        inputs: list[tuple[str, np.dtype[Any] | None, tuple[int | None, ...] | None]],
        as_tensor: Callable[[str, NDArray[Any]], Tensor],
    ) -> None: ...
    def tensors(self, inputs: object) -> dict[str, Tensor] | None: ...

def borrow(value: object) -> Tensor | None: ...
def hand_over(
    names: Iterable[str],
    tensors: dict[str, Any],
    fresh: dict[str, Tensor],
    otherwise: Callable[..., NDArray[Any]],
    *arguments: object,
) -> list[NDArray[Any]]: ...
def first_overlap(values: list[Any], count: int) -> tuple[int, int] | None: ...
