"""Fake quantization: integer arithmetic's rounding, in float32."""

from __future__ import annotations

from caffe_lite._ext.ops import rounding
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines import copies
from caffe_lite.ops.schema.dtypes import FLOAT32


class Levelled(Operator):
    """What the fake quantizers and their gradients share."""

    bits: int = arg(8, "The width of a level, from 2 to 16.")
    signed: bool = arg(True, "Whether the levels run from -L to L = 2^(bits - 1) - 1, not from 0 to L = 2^bits - 1.")
    axis: int | None = arg(None, "The axis whose channels each have a limit. By default the tensor has one.")
    is_learnable: bool = arg(False, "Whether a given `limit` gets a gradient, as in learned step size quantization.")

    def check_arguments(self) -> None:
        require(2 <= self.bits <= 16, f"bits must be from 2 to 16, not {self.bits}")

    @property
    def levels(self) -> tuple[float, float]:
        """The lowest and the highest."""
        high = 2.0 ** (self.bits - self.signed) - 1
        return -high if self.signed else 0.0, high

    def layout(self, x: Spec) -> tuple[int, int, int]:
        """X as [outer, channels, inner]."""
        if self.axis is None or x.shape[axis := x.axis(self.axis)] == 1:
            return 1, 1, x.size
        return x.size_to(axis), x.shape[axis], x.size_from(axis + 1)

    def limit_of(self, x: Spec, limit: Spec | None) -> Spec:
        """Checks both, and gives the limit's Spec whether it is given or not."""
        x.expect(FLOAT32)
        channels = self.layout(x)[1]
        if limit is None:
            return Spec([channels])
        limit.expect(FLOAT32)
        require(limit.size == channels, f"{limit} must have {channels} value{'s' * (channels != 1)} for {x}")
        return Spec(limit.shape)

    def level_map(self, function: str, x: Spec) -> Kernel:
        return rounding.LevelMap(function, *self.layout(x)[1:], *self.levels)


class Quantizing(Levelled):
    """What FakeQuantize and its gradient share."""

    dequantize: bool = arg(False, "Multiply the levels by the step again, as FakeDequantize would.")

    @property
    def function(self) -> str:
        """In kernels/isa/rounding.c."""
        return "round_trip" if self.dequantize else "quantize"


@register()
class FakeQuantize(Quantizing):
    """Rounds X / step to the nearest level, ties to even, and gives that as a float32. A step is `limit` / L.

    Without the input `limit` it is the largest finite magnitude in X. With `moving_rate` the input is a running
    average of that, so write `used` over it; a limit of zero starts at the first batch's. Values past the limit are
    clipped, and NaN stays NaN. The gradient takes the rounding as the identity, and is zero where X was clipped.
    """

    inputs = "X limit?"
    outputs = "Y used?"
    in_place = {0: 0, 1: 1}
    moving_rate: float | None = arg(None, "The share of the limit that a run keeps. By default it keeps all.")
    is_test: bool = arg(False, "Ignore `moving_rate`.")

    def check_arguments(self) -> None:
        super().check_arguments()
        if self.moving_rate is not None:
            require(0 <= self.moving_rate <= 1, f"moving_rate must be from 0 to 1, not {self.moving_rate:g}")
            require(self.input_count == 2, "moving_rate needs the input limit")
            require(self.is_test or self.output_count == 2, "moving_rate needs a second output, for the new limit")

    @property
    def measures(self) -> bool:
        """Whether the limit depends on X."""
        return self.input_count == 1 or (self.moving_rate is not None and not self.is_test)

    def infer(self, x: Spec, limit: Spec | None = None) -> list[Spec]:
        return [x, self.limit_of(x, limit)]

    def cpu(self, x: Spec, *limit: Spec) -> Kernel:
        y, used = Spec(x.shape), self.infer(x, *limit)[1]
        pipeline = Pipeline([x, *limit], [y, used][: self.output_count])
        if self.measures:
            pipeline.add(rounding.Limits(*self.layout(x)[1:], self.moving_rate or 0), [x, *limit], [used])
        elif self.output_count == 2:
            pipeline.add(copies.plain_copy(used.size), limit, [used])
        else:
            return self.level_map(self.function, x)
        pipeline.add(self.level_map(self.function, x), [x, used if self.measures else limit[0]], [y])
        return pipeline.kernel()

    def flops(self, x: Spec, *limit: Spec) -> int:
        return x.size * (2 + self.measures + self.dequantize)


@register()
class FakeDequantize(Levelled):
    """Multiplies FakeQuantize's levels by their step, `limit` / L. Give both operators the same arguments."""

    inputs = "X limit"
    in_place = {0: 0}
    function = "dequantize"

    def infer(self, x: Spec, limit: Spec) -> Spec:
        self.limit_of(x, limit)
        return x

    def cpu(self, x: Spec, limit: Spec) -> Kernel:
        return self.level_map(self.function, x)

    def flops(self, x: Spec, limit: Spec) -> int:
        return x.size
