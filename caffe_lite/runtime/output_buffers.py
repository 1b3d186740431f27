"""Arrays of the caller's that a call writes its outputs into."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from caffe_lite._ext.feeding import borrow, first_overlap
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops import Spec
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.runtime.inputs import listed


class OutputBuffers:
    """`tensors` are on the arrays' memory. A step that needs other memory moves its tensor there, and `fill` copies."""

    def __init__(self, arrays: Mapping[str, Array], outputs: Collection[str], inputs: Iterable[object]) -> None:
        self._arrays = dict(arrays)
        self.tensors: dict[str, Tensor] = {}
        for name, array in self._arrays.items():
            if name not in outputs:
                raise ValueError(f"`out` has an array for {name!r}, but the call gives {listed(list(outputs))}")
            tensor = borrow(array)
            if tensor is None or not array.flags.writeable:
                raise ValueError(
                    f"`out` needs a writable, C-contiguous and aligned NumPy array of numbers for {name!r}"
                )
            self.tensors[name] = tensor
        if overlap := first_overlap([*self._arrays.values(), *inputs], len(self._arrays)):
            names, (one, other) = list(self._arrays), overlap
            what = f"that for {names[other]!r}" if other < len(names) else "an input"
            raise ValueError(f"the array for {names[one]!r} in `out` overlaps {what}")
        self._addresses = {name: tensor.data_ptr for name, tensor in self.tensors.items()}

    def array_for(self, name: str, result: Any) -> Array:
        """The caller's array; raises unless it suits the result, which is a tensor or an array."""
        array = self._arrays[name]
        if not isinstance(result, Tensor | np.ndarray):
            raise RuntimeError(f"output {name!r} holds {type(result).__name__}, not a tensor")
        if result.shape != array.shape or result.dtype != array.dtype:
            found = Spec.of(result) if isinstance(result, Tensor) else Spec(result.shape, result.dtype)
            raise ValueError(f"output {name!r} is {found}, but its array in `out` is {Spec(array.shape, array.dtype)}")
        return array

    def fill(self, name: str, result: Any) -> Array:
        """The caller's array, with the result."""
        array = self.array_for(name, result)
        if result is not self.tensors[name] or result.data_ptr != self._addresses[name]:
            Tensor.from_numpy(array).copy_from(result)
        return array
