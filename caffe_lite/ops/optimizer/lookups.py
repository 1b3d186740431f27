"""Updates of an embedding table straight from the gradient of its lookup, and counts of its rows' uses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from caffe_lite._ext.ops import optimizer
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.optimizer.base import NONE, Layout, Optimizer, expect_scalar, expect_size
from caffe_lite.ops.schema.dtypes import FLOAT64, INDICES, INT64


def _names(rule: str, lookup: str) -> tuple[str, str]:
    """Caffe2's `Approx` forms may read a row while it changes. Here they are exact."""
    name = f"{rule}FusedWithSparseLengths{lookup}Gradient"
    return name, f"{name}Approx"


@register(*_names("SparseAdagrad", "Sum"))
class FusedAdagrad(Optimizer):
    """SparseAdagrad for the table of a SparseLengthsSum, without a gradient row for each index.

    `grad` is the gradient of the lookup's output, with a row for each of `lengths`.
    """

    inputs = "param moment indices grad lr lengths"
    outputs = "new_param new_moment"
    rule = "sparse_adagrad"
    flops_per_item = 7
    mean: ClassVar[bool] = False
    epsilon: float = arg(1e-5, "Keeps the divisor away from zero.")
    weight_decay: float = arg(0.0, "This much of the parameter is added to its gradient first.")
    decay: float = arg(1.0, "The share of the moment that is kept; a row-wise moment keeps all.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.decay == 1 or "moment" in self.places, "row-wise Adagrad has no decay")

    def check_input(self, name: str, inputs: Sequence[Spec]) -> None:
        spec, param, indices, lengths = inputs[self.places[name]], inputs[0], inputs[self.places["indices"]], inputs[-1]
        if name == "lengths":
            spec.expect(*INDICES, rank=1)
        elif name == "grad":
            expect_size(spec, lengths.size * param.size_from(1), f": a row of {param} for each of {lengths}")
        elif name == "weights":
            expect_size(spec, indices.size, f", one for each of {indices}")
        else:
            super().check_input(name, inputs)

    def infer(self, *inputs: Spec) -> list[Spec]:
        return [*super().infer(*inputs)[:2], inputs[2]]

    def layout(self) -> Layout:
        return super().layout()._replace(inputs=[0, 1, self.places["grad"]], outputs=[0, 1])

    def cpu(self, *inputs: Spec) -> Kernel:
        weights = self.places.get("weights", NONE)
        return optimizer.FusedLookup(self.rule, self.settings(), self.layout(), self.mean, weights)


@register(*_names("SparseAdagrad", "Mean"))
class FusedMeanAdagrad(FusedAdagrad):
    """SparseAdagradFusedWithSparseLengthsSumGradient for a SparseLengthsMean."""

    mean = True


@register(*_names("SparseAdagrad", "WeightedSum"))
class FusedWeightedAdagrad(FusedAdagrad):
    """SparseAdagradFusedWithSparseLengthsSumGradient for a SparseLengthsWeightedSum.

    It also gives the gradient of the `weights`, of which there is one for each index, from the rows as they were.
    """

    inputs = "param moment weights indices grad lr lengths"
    outputs = "new_param new_moment weights_grad"


@register(*_names("RowWiseSparseAdagrad", "Sum"))
class FusedRowAdagrad(FusedAdagrad):
    """SparseAdagradFusedWithSparseLengthsSumGradient with the one moment a row of RowWiseSparseAdagrad."""

    inputs = "param row_moment indices grad lr lengths"
    outputs = "new_param new_row_moment"
    rule = "row_adagrad"
    flops_per_item = 4


@register(*_names("RowWiseSparseAdagrad", "Mean"))
class FusedMeanRowAdagrad(FusedRowAdagrad):
    """RowWiseSparseAdagradFusedWithSparseLengthsSumGradient for a SparseLengthsMean."""

    mean = True


@register(*_names("RowWiseSparseAdagrad", "WeightedSum"))
class FusedWeightedRowAdagrad(FusedRowAdagrad):
    """SparseAdagradFusedWithSparseLengthsWeightedSumGradient with the one moment a row of RowWiseSparseAdagrad."""

    inputs = "param row_moment weights indices grad lr lengths"
    outputs = "new_param new_row_moment weights_grad"


@register()
class RowWiseCounter(Operator):
    """Counts the recent uses of a table's rows, for RowWiseSparseAdagrad. For each of `indices`, in order:

    new_counter = 1 + counter * 0.5^((iter - prev_iter) / counter_halflife)
    new_prev_iter = iter

    `prev_iter` is int64 and `counter` float64, with an item for each row.
    """

    inputs = "prev_iter counter indices iter"
    outputs = "new_prev_iter new_counter"
    updates = {0: 0, 1: 1}
    counter_halflife: int = arg(-1, "In iterations. If it is not positive, nothing changes.")

    def infer(self, prev_iter: Spec, counter: Spec, indices: Spec, iteration: Spec) -> list[Spec]:
        prev_iter.expect(INT64)
        expect_size(counter, prev_iter.size, f", like {prev_iter}", FLOAT64)
        indices.expect(*INDICES)
        expect_scalar(iteration, INDICES)
        return [prev_iter, counter]

    def cpu(self, *inputs: Spec) -> Kernel:
        return optimizer.CountRows(self.counter_halflife)
