"""Softmax together with its cross entropy."""

from __future__ import annotations

from caffe_lite._ext.ops.loss import SoftmaxLoss
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.softmax import add_softmax
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES


class SoftmaxAndLoss(Operator):
    """A subclass sees the logits as [outer, classes, inner]."""

    inputs = "logits labels weights?"
    outputs = "softmax loss"
    scale: float = arg(1.0, "What the loss is multiplied by; not negative.")
    order: str = arg("NCHW", "Only NCHW.")

    def check_arguments(self) -> None:
        require(self.scale >= 0, f"scale must not be negative, but is {self.scale:g}")
        require(self.order.upper() == "NCHW", f"order must be NCHW, not {self.order!r}")

    def check(self, x: Spec, labels: Spec, weights: Spec | None = None) -> None:
        raise NotImplementedError

    def layout(self, x: Spec) -> tuple[int, int, int]:
        raise NotImplementedError

    def loop(self, kind: type[SoftmaxLoss], x: Spec) -> Kernel:
        """The loop of the loss or of its gradient."""
        raise NotImplementedError

    def infer(self, *inputs: Spec) -> list[Spec]:
        self.check(*inputs)
        return [inputs[0], Spec(()), Spec([0])]

    def cpu(self, x: Spec, *others: Spec) -> Kernel:
        (labels, *weights), shape = others, self.layout(x)
        p, mean = Spec(shape), Spec(())
        pipeline = Pipeline([x, *others], [p, mean, Spec([0])][: self.output_count])
        largest, sums = add_softmax(pipeline, x, p)
        pipeline.add(self.loop(SoftmaxLoss, x), [x, labels, largest, sums, *weights], [mean])
        return pipeline.kernel()

    def flops(self, x: Spec, *_: Spec) -> int:
        return x.size


@register()
class SoftmaxWithLoss(SoftmaxAndLoss):
    """The softmax of the logits, seen as [N, D], and its mean cross entropy with the labels, a scalar.

    `labels` holds N classes, or with `label_prob` N distributions over D classes, against which probabilities count as
    at least 1e-20. `weights` [N] makes the mean a weighted one; the loss is 0 if they sum to 0.
    A third output is empty.
    """

    outputs = "softmax loss unused?"
    axis: int = arg(1, "The first of the axes that make up D.")
    label_prob: bool = arg(False, "The labels are probabilities, whose rows sum to 1.")
    average_by_batch_size: bool = arg(False, "Divide the weighted sum by N, and not by the sum of the weights.")

    def check(self, x: Spec, labels: Spec, weights: Spec | None = None) -> None:
        x.expect(FLOAT32)
        axis = x.axis(self.axis)
        rows = x.size_to(axis)
        if self.label_prob:
            labels.expect(FLOAT32)
            require((labels.size_to(axis), labels.size) == (rows, x.size), f"{labels} must have the shape of {x}")
        else:
            labels.expect(*INDICES)
            require(labels.size == rows, f"{labels} must have {rows} items, one for each row of {x}")
        if weights is not None:
            weights.expect(FLOAT32)
            require(weights.size == rows, f"{weights} must have {rows} items, one for each row of {x}")

    def layout(self, x: Spec) -> tuple[int, int, int]:
        axis = x.axis(self.axis)
        return x.size_to(axis), x.size_from(axis), 1

    def loop(self, kind: type[SoftmaxLoss], x: Spec) -> Kernel:
        return kind(*self.layout(x)[1:], self.scale, soft=self.label_prob, by_count=self.average_by_batch_size)


@register()
class SpatialSoftmaxWithLoss(SoftmaxAndLoss):
    """The softmax of logits [N, C, H, W] over C, and its mean cross entropy with labels [N, H, W], a scalar.

    Pixels labelled -1 are left out, and probabilities count as at least 1e-20. `weights` [N, H, W] makes the mean a
    weighted one; the loss is 0 if they sum to 0.
    """

    def check(self, x: Spec, labels: Spec, weights: Spec | None = None) -> None:
        x.expect(FLOAT32, rank=4)
        labels.expect(*INDICES, shape=(x.shape[0], *x.shape[2:]))
        if weights is not None:
            weights.expect(FLOAT32)
            require(weights.size == labels.size, f"{weights} must have one item for each of {labels}")

    def layout(self, x: Spec) -> tuple[int, int, int]:
        return x.shape[0], x.shape[1], x.size_from(2)

    def loop(self, kind: type[SoftmaxLoss], x: Spec) -> Kernel:
        return kind(*self.layout(x)[1:], self.scale, skips=True)
