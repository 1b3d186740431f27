"""Powers, and scaling by rows or across several tensors."""

from __future__ import annotations

from caffe_lite._ext.ops.engines import Map
from caffe_lite._ext.ops.math import RootsOfScales
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.broadcast import Broadcasting, broadcast, broadcast_shape, with_constant
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, REALS, DType

POWER_MAPS = {2: "square", 3: "cube", 0.5: "half_power", -1: "reciprocal"}


@register()
class Pow(Broadcasting):
    """X to the power of the second input, with broadcasting, or else to the power of the argument `exponent`."""

    inputs = "X exponent?"
    in_place = {0: 0}
    exponent: float | None = arg(None, "The power, where there is one input.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.input_count == 2 or self.exponent is not None, "it needs an exponent, as an argument or an input")

    def infer(self, x: Spec, exponent: Spec | None = None) -> Spec:
        x.expect(*REALS)
        if exponent is None:
            return x
        exponent.expect(x.dtype)
        return Spec(broadcast_shape(*self.aligned_shapes(x, exponent)), x.dtype)

    def cpu(self, x: Spec, exponent: Spec | None = None) -> Kernel:
        if exponent is not None:
            return broadcast("pow", *self.aligned_shapes(x, exponent))
        assert self.exponent is not None
        if x.dtype == FLOAT32 and self.exponent in POWER_MAPS:
            return Map(POWER_MAPS[self.exponent])
        return with_constant("pow", x, self.exponent)

    def flops(self, *inputs: Spec) -> int:
        return self.infer(*inputs).size

    @property
    def is_elementwise(self) -> bool:
        return True


@register()
class RowMul(Operator):
    """X [N, ...], with each row multiplied by its item of w [N]."""

    inputs = "X w"
    in_place = {0: 0}
    factor_dtypes: tuple[DType, ...] = (FLOAT32,)

    def infer(self, x: Spec, factors: Spec) -> Spec:
        x.expect(FLOAT32, min_rank=1)
        factors.expect(*self.factor_dtypes)
        require(factors.size == x.shape[0], f"{factors} must have one item for each row of {x}")
        return x

    def cpu(self, x: Spec, factors: Spec) -> Kernel:
        return broadcast("mul", (factors.size, x.size_from(1)), (factors.size, 1))

    def flops(self, x: Spec, factors: Spec) -> int:
        return x.size


@register()
class SquareRootDivide(RowMul):
    """X [N, ...], with each row divided by the square root of its item of scale [N]. A scale of 0 leaves the row."""

    inputs = "X scale"
    factor_dtypes = (FLOAT32, *INDICES)

    def cpu(self, x: Spec, factors: Spec) -> Kernel:
        roots, y = Spec([factors.size, 1]), Spec(x.shape)
        pipeline = Pipeline([x, factors], [y])
        pipeline.add(RootsOfScales(), [x, factors], [roots])
        pipeline.add(broadcast("div", (factors.size, x.size_from(1)), roots.shape), [x, roots], [y])
        return pipeline.kernel()


@register()
class ScaleBlobs(Operator):
    """Each input times `scale`, as the output in the same position."""

    inputs = "X+"
    outputs = "Y+"
    scale: float = arg(1.0, "The factor.")

    def check_arguments(self) -> None:
        require(self.input_count == self.output_count, "it takes as many outputs as inputs")
        self.in_place = {index: index for index in range(self.input_count)}  # type: ignore[misc]

    def infer(self, *inputs: Spec) -> list[Spec]:
        for x in inputs:
            x.expect(FLOAT32)
        return [Spec(x.shape) for x in inputs]

    def cpu(self, *inputs: Spec) -> Kernel:
        outputs = self.infer(*inputs)
        pipeline = Pipeline(inputs, outputs)
        for x, y in zip(inputs, outputs):
            pipeline.add(Map("scale", self.scale), [x], [y])
        return pipeline.kernel()

    def flops(self, *inputs: Spec) -> int:
        return sum(x.size for x in inputs)
