"""What the optimizers share: their checks, and where a rule finds its operands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from caffe_lite._ext.ops.optimizer import Update
from caffe_lite.ops import Kernel, Operator, Spec, require
from caffe_lite.ops.schema.dtypes import FLOAT32, FLOAT64, INDICES, INT64, DType

NONE = -1

_ROW_STATES = {"row_moment": FLOAT32, "counter": FLOAT64, "last_seen": INT64}


class Layout(NamedTuple):
    """Places among an operator's inputs and outputs, for `Update`."""

    inputs: Sequence[int]  # the rule's, in its order
    outputs: Sequence[int]  # the same; NONE for an optional one that is left out
    param: int = 0
    rate: int = NONE
    iteration: int = NONE
    indices: int = NONE  # NONE for a dense update
    grad: int = NONE  # the input with a row for each index; the indices point into the rule's others
    tables: Mapping[int, int] = {}  # the operator's `updates`: the outputs that the indices point into


def expect_size(spec: Spec, size: int, why: str, dtype: DType = FLOAT32) -> None:
    spec.expect(dtype)
    require(spec.size == size, f"{spec} must have {size} item{'s' * (size != 1)}{why}")


def expect_scalar(spec: Spec, dtypes: Sequence[DType] = (FLOAT32,)) -> None:
    spec.expect(*dtypes)
    require(spec.size == 1, f"{spec} must have 1 item")


def expect_slices(slices: Spec, table: Spec, indices: Spec) -> None:
    expect_size(slices, indices.size * table.size_from(1), f": a row of {table} for each of {indices}", table.dtype)


class Optimizer(Operator):
    """The base of operators that apply a rule of kernels/isa/optimizer.c, which takes the tensors in their order.

    An input's name tells its part. `param`, or else `grad`, sets the size. With `indices` the update is sparse.
    `row_moment`, `counter` and `last_seen` have one value a row, and `n_z` two an item. Any other name is a state with
    one value an item. An output `new_<name>` replaces that input, and any other has the gradient's shape.
    """

    rule: ClassVar[str]
    engine: ClassVar[type[Update]] = Update
    dtype: ClassVar[DType] = FLOAT32
    flops_per_item: ClassVar[int]
    # The inputs with one item. They, the indices and an `ignored` input are not operands of the rule.
    scalars: ClassVar[tuple[str, ...]] = ("lr", "iter")

    def __init_subclass__(cls) -> None:
        inputs, outputs = (names.replace("?", "").split() for names in (cls.inputs, cls.outputs))
        replaced = {at: inputs.index(name[4:]) for at, name in enumerate(outputs) if name.startswith("new_")}
        indexed = "indices" in inputs
        cls.in_place = replaced
        cls.updates = {at: place for at, place in replaced.items() if indexed and inputs[place] != "grad"}
        cls.parameters = (inputs.index("param"),) if "param" in inputs else ()

    def check_arguments(self) -> None:
        self.places = {name: at for at, name in enumerate(self.inputs.replace("?", "").split()[: self.input_count])}

    def settings(self) -> dict[str, float]:
        """The fields of `cl_rule_settings` that the rule reads; by default, the arguments under their own names."""
        return {name: getattr(self, name) for name in self.arguments()}

    def _sizing(self, inputs: Sequence[Spec]) -> tuple[Spec, Spec | None]:
        """The parameter and the indices."""
        indices = inputs[self.places["indices"]] if "indices" in self.places else None
        return inputs[self.places.get("param", 0)], indices

    def _as_converted(self, name: str, spec: Spec) -> Spec:
        """A sparse update's moment may start as other numbers, such as the integer zeros that DLRM feeds."""
        converts = "indices" in self.places and name in ("moment", "row_moment") and spec.dtype in (*INDICES, FLOAT64)
        return Spec(spec.shape, FLOAT32, spec.name) if converts else spec

    def check_input(self, name: str, inputs: Sequence[Spec]) -> None:
        spec, (param, indices) = inputs[self.places[name]], self._sizing(inputs)
        if name in self.scalars:
            expect_scalar(spec, INDICES if name == "iter" else [FLOAT32])
        elif name == "indices":
            spec.expect(*INDICES)
        elif name == "grad" and indices:
            expect_slices(spec, param, indices)
        elif name in _ROW_STATES:
            expect_size(spec, param.shape[0], f", one a row of {param}", _ROW_STATES[name])
        elif name == "n_z":
            expect_size(spec, 2 * param.size, f", two for each of {param}")
        elif name not in ("param", "ignored"):
            expect_size(spec, param.size, f", like {param}", self.dtype)

    def infer(self, *inputs: Spec) -> list[Spec]:
        param, indices = self._sizing(inputs)
        param.expect(self.dtype, min_rank=1 if indices else 0)
        inputs = tuple(self._as_converted(name, spec) for name, spec in zip(self.places, inputs))
        for name in self.places:
            self.check_input(name, inputs)
        return [inputs[self.in_place.get(at, self.places.get("grad", 0))] for at in range(self.output_count)]

    def layout(self) -> Layout:
        places, others = self.places, (*self.scalars, "indices", "ignored")
        return Layout(
            inputs=[at for name, at in places.items() if name not in others],
            outputs=range(self.output_count),
            param=places.get("param", 0),
            rate=places.get("lr", NONE),
            iteration=places.get("iter", NONE),
            indices=places.get("indices", NONE),
            grad=places.get("grad", NONE),
            tables=self.updates,
        )

    def cpu(self, *inputs: Spec) -> Kernel:
        return self.engine(self.rule, self.settings(), self.layout())

    def flops(self, *inputs: Spec) -> int:
        param, indices = self._sizing(inputs)
        return self.flops_per_item * (indices.size * param.size_from(1) if indices else param.size)
