"""The gradients of the reductions over groups of rows. A table that is looked up gets a sparse gradient."""

from __future__ import annotations

from typing import ClassVar

from caffe_lite._ext.ops import ragged
from caffe_lite.ops import Kernel, Operator, Spec, register
from caffe_lite.ops.ragged.segments import SUMS
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES
from caffe_lite.ops.schema.gradients import Backward, GradientSlice, gradient_rule


class ReductionGradient(Operator):
    """The inputs are known by their names in the signature."""

    reducer: ClassVar[str]
    outputs = "drows"

    @classmethod
    def define(cls, name: str, reducer: str, inputs: str, outputs: str = "drows") -> None:
        doc = f"The gradient of each row that went into a segment's {reducer}"
        doc += ", and of its weight." if "dweights" in outputs else "."
        if reducer == "Max":
            doc += "\n\nEvery item that ties for the maximum gets it."
        members = {"__doc__": doc, "inputs": inputs, "outputs": outputs, "reducer": reducer.removeprefix("Weighted")}
        register()(type(name, (cls,), members))

    def check_arguments(self) -> None:
        self.names = self.inputs.split()
        by_position = ["segment_ids", "weights", "indices" if "indices" in self.names else "data"]
        self.per_row = [at for at, name in enumerate(self.names) if name in by_position]

    def infer(self, *inputs: Spec) -> list[Spec]:
        given = dict(zip(self.names, inputs))
        gradient = given["dreduced"]
        gradient.expect(FLOAT32, min_rank=1)
        for name, spec in given.items():
            if name == "lengths":
                spec.expect(*INDICES, shape=gradient.shape[:1])
            elif name == "reduced":
                spec.expect(FLOAT32, shape=gradient.shape)
            elif name == "data":
                if self.reducer not in SUMS or self.output_count > 1:  # or else only its shape is used
                    spec.expect(FLOAT32)
                spec.expect(min_rank=1, shape=spec.shape[:1] + gradient.shape[1:])
            elif name != "dreduced":
                spec.expect(*([FLOAT32] if name == "weights" else INDICES), rank=1)
        for at in self.per_row:
            inputs[at].expect(shape=inputs[self.per_row[0]].shape[:1] + inputs[at].shape[1:])
        return [Spec([None, *gradient.shape[1:]]), Spec([None])]

    def cpu(self, *inputs: Spec) -> Kernel:
        return ragged.Spread(self.reducer, self.names)

    def flops(self, *inputs: Spec) -> int:
        gradient = inputs[self.names.index("dreduced")]
        return inputs[self.per_row[0]].shape[0] * gradient.size_from(1) if self.per_row else gradient.size


def _rows_gradient(g: Backward) -> str:
    """Names the gradient of the rows that were reduced."""
    if not g.forward.indices:
        return g.dx()
    values = f"{g.dx()}_values"
    g.input_gradients[0] = GradientSlice(g.x[g.forward.indices], values)
    return values


def _looked_up_rows(g: Backward) -> str:
    if not g.forward.indices:
        return g.x[0]
    rows = f"{g.y[0]}_rows"
    g.add("Gather", [g.x[0], g.x[g.forward.indices]], [rows])
    return rows


def _wants_weights(g: Backward) -> bool:
    return any(given.name == "grad_on_weights" and given.i for given in g.definition.arg)


def _by_lengths(g: Backward) -> None:
    sparse, reducer = g.definition.type.split("Lengths")
    data, lengths, indices = g.x[0], g.x[-1], [g.x[-2]] if sparse else []
    if reducer == "Max":
        kind, inputs = "LengthsMaxWithMainInputAndForwardOutput", [g.y[0], g.dy(), lengths, _looked_up_rows(g)]
        if sparse:  # a row that is looked up twice ties with itself, so ties share the gradient
            inputs[1] = shares = f"{g.dx()}_shares"
            g.add("ConstantFill", g.y, [shares], value=1.0)
            g.add(f"{kind}Gradient", inputs, [f"{shares}_ties"])
            g.add("LengthsSum", [f"{shares}_ties", lengths], [shares])
            g.add("Div", [g.dy(), shares], [shares])
    elif reducer == "WeightedSum":
        kind = f"{'SparseLengthsIndicesInGradient' if sparse else 'Lengths'}WeightedSum"
        if _wants_weights(g):
            inputs = [g.x[1], g.dy(), lengths, data, *indices]
            g.add(f"{kind}WithMainInputGradient", inputs, [_rows_gradient(g), g.dx(1)], inherit=True)
            return
        inputs = [g.x[1], g.dy(), lengths, *indices]
    else:
        kind, inputs = f"{sparse}LengthsIndicesInGradient{reducer}", [g.dy(), lengths, *(indices or [data])]
    g.add(f"{kind}Gradient", inputs, [_rows_gradient(g)], inherit=True)


def _by_ids(g: Backward) -> None:
    weights, ids = g.x[1:2] if g.forward.weights else [], g.x[-1]
    kind = g.definition.type.removeprefix("Sparse")
    g.add(f"{kind}Gradient", [*weights, g.dy(), ids], [_rows_gradient(g)], inherit=True)
    if weights and _wants_weights(g):
        spread = f"{g.dx(1)}_rows"
        g.add("Gather", [g.dy(), ids], [spread])
        g.add("DotProduct", [spread, _looked_up_rows(g)], [g.dx(1)])


def _by_ranges(g: Backward) -> None:
    g.add(f"{g.definition.type}Gradient", [g.x[0], g.y[0], g.dy(), g.x[1]], [g.dx()], inherit=True)


@gradient_rule("SparseLengthsPositionalWeightedSum")
def _by_lengths_and_place(g: Backward) -> None:
    data, weights, indices, lengths = g.x
    places, used, dused = (f"{g.dx(1)}_{part}" for part in ("places", "used", "of_used"))
    g.add("LengthsRangeFill", [lengths], [places])
    g.add("Gather", [weights, places], [used])
    inputs = [used, g.dy(), lengths, data, indices]
    g.add("SparseLengthsWeightedSumWithMainInputGradient", inputs, [_rows_gradient(g), dused])
    g.add("SparseToDense", [places, dused, weights], [g.dx(1)])


_define = ReductionGradient.define
for _reducer in SUMS:
    _front = "weights dreduced" if _reducer == "WeightedSum" else "dreduced"
    for _sparse in ("", "Sparse"):
        gradient_rule(f"{_sparse}Lengths{_reducer}")(_by_lengths)
        _define(f"{_sparse}Lengths{_reducer}Gradient", _reducer, f"{_front} lengths")
        for _kind in ("Sorted", "Unsorted"):
            gradient_rule(f"{_sparse}{_kind}Segment{_reducer}")(_by_ids)
            _define(f"{_sparse}{_kind}Segment{_reducer}Gradient", _reducer, f"{_front} segment_ids")
    _define(f"SparseLengthsIndicesInGradient{_reducer}Gradient", _reducer, f"{_front} lengths indices")
for _reducer in ("Sum", "Mean"):
    _define(f"LengthsIndicesInGradient{_reducer}Gradient", _reducer, "dreduced lengths data")
for _kind in ("Lengths", "SparseLengths", "SparseLengthsIndicesInGradient"):
    _inputs = "weights dreduced lengths data" + " indices" * (_kind != "Lengths")
    _define(f"{_kind}WeightedSumWithMainInputGradient", "WeightedSum", _inputs, "drows dweights")

gradient_rule("LengthsMax", "SparseLengthsMax")(_by_lengths)
_define("LengthsMaxWithMainInputAndForwardOutputGradient", "Max", "reduced dreduced lengths data")
for _reducer in ("Sum", "Mean", "Max", "LogSumExp", "LogMeanExp"):
    gradient_rule(f"SortedSegmentRange{_reducer}")(_by_ranges)
    _define(f"SortedSegmentRange{_reducer}Gradient", _reducer, "data reduced dreduced segment_ids")
