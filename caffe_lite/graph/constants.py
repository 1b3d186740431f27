"""A model's weights, and constant folding: an operator on weights alone runs once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from caffe_lite._ext.tensor import Tensor
from caffe_lite.gpu.faults import checked_at_end
from caffe_lite.graph.budget import FoldingBudget
from caffe_lite.graph.instructions import Instruction
from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.execution.binding import run_once
from caffe_lite.ops.execution.devices import binder_for
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32, Array
from caffe_lite.ops.schema.spec import tensor_of

T = TypeVar("T")

FEWEST_DROPPED = 1 << 12  # items; a smaller weight keeps its tensor


class Weight(Spec):
    """A tensor that never changes. Once a packed copy can give its values back, that copy is the only one."""

    __slots__ = ("_derived", "_pinned", "_restore", "_tensor")

    def __init__(self, tensor: Tensor, name: str = "") -> None:
        self._derived: dict[Hashable, Any] = {}
        self._restore: Callable[[], Array] | None = None
        self._pinned = False
        super().__init__(tensor.shape, FLOAT32 if tensor.dtype is None else tensor.dtype, name, tensor)

    @property
    def tensor(self) -> Tensor:
        if (tensor := self._tensor) is not None:
            return tensor
        assert self._restore
        return tensor_of(self._restore())

    @tensor.setter
    def tensor(self, tensor: Tensor) -> None:
        self._tensor: Tensor | None = tensor

    @property
    def is_constant(self) -> bool:
        return True

    def pin(self) -> Tensor:
        """The tensor, for something that goes on reading it."""
        self._pinned = True
        self._tensor = tensor = self.tensor
        return tensor

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        found: T = self._derived[key] if key in self._derived else self._derived.setdefault(key, make())
        return found

    def stored_as(self, restore: Callable[[], Array]) -> None:
        if not self._pinned and self.size >= FEWEST_DROPPED:
            self._restore, self._tensor = restore, None


class WidenedWeight(Weight):
    """A float16 weight as float32. The wide form exists only while something reads it."""

    __slots__ = ("narrow",)

    def __init__(self, narrow: Weight, name: str) -> None:
        super().__init__(Tensor(), name)
        self.dims = self.shape = narrow.shape
        self.narrow, self._tensor = narrow, None
        self._restore = lambda: narrow.value.astype(FLOAT32)

    def stored_as(self, restore: Callable[[], Array]) -> None:
        self.narrow.stored_as(lambda: restore().astype(FLOAT16))


def _widens(operator: Operator, x: Spec) -> bool:
    return operator.type == "Cast" and x.dtype == FLOAT16 and operator.infer_all([x])[0].dtype == FLOAT32


def fold(instruction: Instruction, inputs: Sequence[Spec], budget: FoldingBudget) -> list[Weight] | None:
    """The operator's outputs, or None if they aren't constant or cost too much, and so are left to each run."""
    if not instruction.operator.is_pure or not all(spec.is_constant for spec in inputs):
        return None
    with instruction.place.blamed():
        cost = instruction.operator.cost(inputs)
    if inputs and isinstance(x := inputs[0], Weight) and x.size >= FEWEST_DROPPED and _widens(instruction.operator, x):
        return [WidenedWeight(x, instruction.writes[0])]
    if not budget.may_fold(cost):
        return None
    binder = binder_for(instruction.operator, instruction.place)
    with checked_at_end():
        outputs = run_once(binder, [spec.tensor for spec in inputs], len(instruction.writes))
    budget.spend(cost._replace(bytes_written=sum(tensor.nbytes for tensor in outputs)))
    return list(map(Weight, outputs, instruction.writes))


class Constants:
    """A Predictor's weights and what was computed from them. All of its graphs and threads share one."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.weights = {name: Weight(tensor, name) for name, tensor in tensors.items()}
        self._budget = FoldingBudget()
        self._budget.grant(sum(tensor.nbytes for tensor in tensors.values()))
        self._folded: dict[object, list[Weight]] = {}

    def fold(self, instruction: Instruction, inputs: Sequence[Spec]) -> list[Weight] | None:
        key = instruction, *inputs
        if key not in self._folded and (outputs := fold(instruction, inputs, self._budget)) is not None:
            self._folded[key] = outputs
        return self._folded.get(key)
