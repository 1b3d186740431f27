"""The straight-through gradients of fake quantization."""

from __future__ import annotations

from caffe_lite.ops import Kernel, Pipeline, Spec, register, require
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.quantize.fake import Levelled, Quantizing
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import Backward, gradient_rule


class StraightThrough(Levelled):
    inputs = "X limit dY"
    outputs = "dX dlimit?"
    in_place = {0: 2}

    @property
    def function(self) -> str:
        raise NotImplementedError

    def infer(self, x: Spec, limit: Spec, dy: Spec) -> list[Spec]:
        dy.expect(FLOAT32, shape=x.shape)
        return [x, self.limit_of(x, limit)]

    def cpu(self, x: Spec, limit: Spec, dy: Spec) -> Kernel:
        slope = self.level_map(f"{self.function}_slope", x)
        if self.output_count == 1:
            return slope
        dx, dlimit, terms = Spec(x.shape), Spec(limit.shape), Spec(self.layout(x))
        pipeline = Pipeline([x, limit, dy], [dx, dlimit])
        pipeline.add(self.level_map(f"{self.function}_term", x), [x, limit, dy], [terms])
        pipeline.add(reduce("sum", terms, [0, 2]), [terms], [dlimit])
        pipeline.add(slope, [x, limit, dy], [dx])
        return pipeline.kernel()

    def flops(self, x: Spec, limit: Spec, dy: Spec) -> int:
        return 3 * x.size * self.output_count


@register()
class FakeQuantizeGradient(Quantizing, StraightThrough):
    """The gradients of FakeQuantize with this `limit`, were its rounding the identity. Clipped items of X get 0."""


@register()
class FakeDequantizeGradient(StraightThrough):
    """The gradients of FakeDequantize."""

    function = "dequantize"


@gradient_rule("FakeQuantize", "FakeDequantize")
def _straight_through(g: Backward) -> None:
    """A limit that is measured counts as a constant."""
    measures = getattr(g.forward, "measures", False)
    require(not (measures and g.forward.is_learnable), "a limit that it measures cannot be learnt")
    if g.output_gradients[0] is None:
        return
    limit = (g.y if measures else g.x)[1:]
    if not limit:
        limit = [f"{g.dx()}_limit"]
        g.add("FakeQuantize", g.x, [f"{g.dx()}_levels", *limit], inherit=True)
    outputs = [g.dx(at) for at in range(1 + g.forward.is_learnable)]
    g.add(f"{g.definition.type}Gradient", [g.x[0], *limit, g.dy()], outputs, inherit=True)
