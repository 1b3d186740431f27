"""Pipeline: one operator made of several kernels."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite._ext.kernel import Kernel
from caffe_lite._ext.ops import engines
from caffe_lite.ops.schema.spec import Spec


class Pipeline:
    """Collects kernels and their operands, for shapes that are all known.

    An operand is one of the Spec objects given here, any other Spec (which is then a temporary), or a
    `Spec.viewed` of either.
    """

    def __init__(self, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> None:
        self._given = [*inputs, *outputs]
        self._slots = {spec: slot for slot, spec in enumerate(self._given)}
        self._temporaries: list[int] = []
        self._stages: list[tuple[Kernel, list[tuple[int, Spec]], list[tuple[int, Spec]]]] = []

    def add(self, kernel: Kernel, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> None:
        self._stages.append((kernel, list(map(self._operand, inputs)), list(map(self._operand, outputs))))

    def _operand(self, spec: Spec) -> tuple[int, Spec]:
        memory = spec.base or spec
        if memory not in self._slots:
            self._slots[memory] = len(self._given) + len(self._temporaries)
            self._temporaries.append(memory.nbytes)
        return self._slots[memory], spec

    def kernel(self) -> Kernel:
        return engines.Sequence(self._stages, self._temporaries)
