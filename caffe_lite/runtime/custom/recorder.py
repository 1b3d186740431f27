"""Takes what a custom operator's `gpu` function asks for into its Launches."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from caffe_lite.ops import Spec, require
from caffe_lite.ops.execution import gpu_launches
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import CODES, Array, DType
from caffe_lite.proto.arguments import make_operator

_MOST_THREADS = 1024


class Recorder:
    """C knows a tensor on the GPU by a handle, which is never 0."""

    def __init__(self, plan: gpu_launches.Launches, source: Path) -> None:
        self._plan, self._source = plan, str(source)
        self._specs: list[Spec] = []

    def handle(self, spec: Spec) -> int:
        """0 for an output that has no size yet."""
        self._specs.append(spec)
        return len(self._specs) if spec.known else 0

    def spec(self, handle: int) -> Spec:
        require(0 < handle <= len(self._specs), "a GPU tensor has no memory, or its handle was changed")
        return self._specs[handle - 1]

    def temporary(self, shape: Sequence[int], dtype: DType) -> int:
        return self.handle(Spec(shape, dtype))

    def size_output(self, index: int, sizes: Sequence[int]) -> Spec:
        require(min(sizes, default=0) >= 0, f"output {index} cannot have the sizes {sizes}")
        return self._plan.size_output(index, *sizes)

    def launch(self, kernel: str, blocks: int, threads: int, arguments: Sequence[object]) -> None:
        valid = 0 <= blocks < 2**31 and 0 < threads <= _MOST_THREADS
        require(valid, f"kernel {kernel} cannot have {blocks} blocks of {threads} threads")
        self._plan.launch(self._source, kernel, blocks, threads, *arguments)

    def copy(self, target: int | Array, source: int | Array) -> None:
        """Each is a handle, or an array on a CPU tensor's memory."""
        with np.errstate(all="ignore"):
            if not isinstance(target, int):
                assert isinstance(source, int)
                np.copyto(target, np.array(self._plan.read(self.spec(source)), self.spec(source).dtype), "unsafe")
            elif not isinstance(source, int):
                self._plan.copy(self._plan.table(source.astype(self.spec(target).dtype)), self.spec(target))
            else:
                self._cast(self.spec(target), self.spec(source))

    def _cast(self, target: Spec, source: Spec) -> None:
        """Cast's own binding writes the plan's first output, so the target stands in for that."""
        plan, binding = self._plan, gpu_launches.find_binding("Cast")
        assert binding
        operator = registry.create(make_operator("Cast", ["from"], ["to"], {"to": CODES[target.dtype]}))
        outputs, plan.outputs = plan.outputs, [target]
        try:
            binding(operator, plan, source)
        finally:
            plan.outputs = outputs
