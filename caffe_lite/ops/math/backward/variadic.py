"""Gradients of the functions of any number of tensors."""

from __future__ import annotations

from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.broadcast import with_constant
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.math.backward.terms import apply, where_equal
from caffe_lite.ops.math.variadic import check_weighted
from caffe_lite.ops.schema.dtypes import FLOAT32, NUMBERS, REALS
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule


@gradient_rule("Sum", "SumInt")
def _sum(g: Backward) -> None:
    g.input_gradients = [g.output_gradients[0]] * len(g.x)


@gradient_of("Max", "Min")
class ExtremeGradient(Operator):
    """The gradients of Max or Min: dY for every input that equals Y, and 0 for the others."""

    inputs = "Y dY X+"
    outputs = "dX+"

    def check_arguments(self) -> None:
        require(self.output_count == self.input_count - 2, "it takes one output for each X")

    def infer(self, y: Spec, *others: Spec) -> list[Spec]:
        y.expect(*NUMBERS)
        for other in others:
            other.expect(y.dtype, shape=y.shape)
        return [Spec(y.shape, y.dtype) for _ in range(self.output_count)]

    def cpu(self, y: Spec, dy: Spec, *xs: Spec) -> Kernel:
        gradients = self.infer(y, dy, *xs)
        pipeline = Pipeline([y, dy, *xs], gradients)
        for x, dx in zip(xs, gradients):
            where_equal(pipeline, x, y, dy, dx)
        return pipeline.kernel()

    def flops(self, y: Spec, *_: Spec) -> int:
        return y.size * self.output_count


@gradient_of("Mean")
class MeanGradient(Operator):
    """The gradients of Mean: each is dY divided by the number of outputs."""

    inputs = "dY"
    outputs = "dX+"

    def infer(self, dy: Spec) -> list[Spec]:
        dy.expect(*REALS)
        return [Spec(dy.shape, dy.dtype) for _ in range(self.output_count)]

    def cpu(self, dy: Spec) -> Kernel:
        gradients = self.infer(dy)
        pipeline = Pipeline([dy], gradients)
        for dx in gradients:
            pipeline.add(with_constant("div", dy, len(gradients)), [dy], [dx])
        return pipeline.kernel()

    def flops(self, dy: Spec) -> int:
        return dy.size * self.output_count


@register()
class WeightedSumGradient(Operator):
    """The gradients of WeightedSum: those of the tensors, and then with `grad_on_w` those of the weights."""

    inputs = "dY X0 w0 more*"
    outputs = "gradients+"
    grad_on_w: bool = arg(False, "Whether the weights get gradients. Give it to WeightedSum.")

    def check_arguments(self) -> None:
        require(self.input_count % 2, f"it takes dY and pairs of a tensor and a weight, not {self.input_count} inputs")
        wanted = self.input_count // 2 * (1 + self.grad_on_w)
        require(self.output_count == wanted, f"it takes {wanted} outputs here, not {self.output_count}")

    def infer(self, dy: Spec, *pairs: Spec) -> list[Spec]:
        dy.expect(FLOAT32)
        check_weighted(dy, pairs)
        return [Spec(source.shape) for source in (*pairs[::2], *pairs[1::2])][: self.output_count]

    def cpu(self, dy: Spec, *pairs: Spec) -> Kernel:
        gradients = self.infer(dy, *pairs)
        pipeline = Pipeline([dy, *pairs], gradients)
        for weight, dx in zip(pairs[1::2], gradients):
            apply(pipeline, "mul", dy, weight.viewed(), dx)
        for x, dw in zip(pairs[::2], gradients[len(pairs) // 2 :]):
            pipeline.add(reduce("product", dy, range(dy.rank)), [dy, x], [dw])
        return pipeline.kernel()

    def flops(self, dy: Spec, *pairs: Spec) -> int:
        return dy.size * (len(pairs) // 2) * (1 + 2 * self.grad_on_w)


@gradient_rule("WeightedSum")
def _weighted_sum(g: Backward) -> None:
    on_weights = any(given.name == "grad_on_w" and given.i for given in g.definition.arg)
    tensors, weights = range(0, len(g.x), 2), range(1, len(g.x), 2)
    places = [*tensors, *weights] if on_weights else tensors
    g.add("WeightedSumGradient", [g.dy(), *g.x], [g.dx(index) for index in places], inherit=True)
