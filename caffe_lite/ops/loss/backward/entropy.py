"""The gradients of cross entropies. Labels, targets and weights get none."""

from __future__ import annotations

from caffe_lite._ext.ops import loss as loops
from caffe_lite._ext.ops.engines import Map
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, require
from caffe_lite.ops.engines.broadcast import broadcast, with_constant
from caffe_lite.ops.loss.entropy import BernoulliJSD, LogisticVariants, as_matrix, check_classes, check_distributions
from caffe_lite.ops.math.backward.terms import shares
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import gradient_of
from caffe_lite.ops.schema.sizes import maximum


@gradient_of("LabelCrossEntropy")
class LabelCrossEntropyGradient(Operator):
    """The gradient of LabelCrossEntropy."""

    inputs = "X labels dY"
    outputs = "dX"

    def infer(self, x: Spec, labels: Spec, dy: Spec) -> Spec:
        dy.expect(FLOAT32, shape=[check_classes(x, labels)])
        return x

    def cpu(self, x: Spec, labels: Spec, dy: Spec) -> Kernel:
        return loops.LabelCrossEntropyGradient()

    def flops(self, x: Spec, labels: Spec, dy: Spec) -> int:
        return labels.size


@gradient_of("CrossEntropy")
class CrossEntropyGradient(Operator):
    """The gradient of CrossEntropy."""

    inputs = "X labels dY"
    outputs = "dX"

    def infer(self, x: Spec, labels: Spec, dy: Spec) -> Spec:
        dy.expect(FLOAT32, shape=[check_distributions(x, labels)])
        return x

    def cpu(self, x: Spec, labels: Spec, dy: Spec) -> Kernel:
        dx = Spec(as_matrix(x).shape)
        pipeline = Pipeline([x, labels, dy], [dx])
        pipeline.add(with_constant("max", x, loops.LEAST_PROBABILITY), [x], [dx])
        pipeline.add(broadcast("div", dx.shape, dx.shape), [labels, dx], [dx])
        pipeline.add(broadcast("mul", dx.shape, (dy.size, 1)), [dx, dy], [dx])
        pipeline.add(Map("scale", -1), [dx], [dx])
        return pipeline.kernel()

    def flops(self, x: Spec, labels: Spec, dy: Spec) -> int:
        return 3 * x.size


class LogisticLossGradient(Operator):
    outputs = "dlogits"

    def infer(self, dloss: Spec, logits: Spec, *others: Spec) -> Spec:
        for spec in (logits, *others):
            spec.expect(FLOAT32, shape=logits.shape)
        dloss.expect(FLOAT32)
        require(dloss.size == logits.size_to(-1), f"{dloss} must have one item for each row of {logits}")
        return logits

    def add_slopes(self, pipeline: Pipeline, logits: Spec, targets: Spec, slopes: Spec) -> None:
        """The stages that differentiate each item's loss."""
        pipeline.add(Map("sigmoid"), [logits], [slopes])
        pipeline.add(broadcast("sub", slopes.shape, slopes.shape), [slopes, targets], [slopes])

    def cpu(self, dloss: Spec, logits: Spec, targets: Spec, *weights: Spec) -> Kernel:
        dx = Spec([dloss.size, logits.size_from(-1)])
        pipeline = Pipeline([dloss, logits, targets, *weights], [dx])
        self.add_slopes(pipeline, logits, targets, dx)
        if weights:
            pipeline.add(broadcast("mul", dx.shape, dx.shape), [dx, *weights], [dx])
        factors = shares(pipeline, dloss.viewed(dloss.size, 1), maximum(dx.shape[1], 1))
        pipeline.add(broadcast("mul", dx.shape, factors.shape), [dx, factors], [dx])
        return pipeline.kernel()

    def flops(self, dloss: Spec, *others: Spec) -> int:
        return sum(spec.size for spec in others)


@gradient_of("SigmoidCrossEntropyWithLogits")
class SigmoidCrossEntropyWithLogitsGradient(LogisticVariants, LogisticLossGradient):
    """The gradient of SigmoidCrossEntropyWithLogits."""

    inputs = "dloss logits targets"

    def add_slopes(self, pipeline: Pipeline, logits: Spec, targets: Spec, slopes: Spec) -> None:
        if not (self.log_d_trick or self.unjoined_lr_loss):
            super().add_slopes(pipeline, logits, targets, slopes)
            return
        # (1 - 2t) * sigmoid(-x), or (1 - t) * sigmoid(x) - t
        shape, factors = slopes.shape, Spec(slopes.shape)
        pipeline.add(Map("scale", -1 if self.log_d_trick else 1), [logits], [slopes])
        pipeline.add(Map("sigmoid"), [slopes], [slopes])
        pipeline.add(Map("scale", -2 if self.log_d_trick else -1), [targets], [factors])
        pipeline.add(with_constant("add", factors, 1), [factors], [factors])
        pipeline.add(broadcast("mul", shape, shape), [slopes, factors], [slopes])
        if self.unjoined_lr_loss:
            pipeline.add(broadcast("sub", shape, shape), [slopes, targets], [slopes])


@gradient_of("WeightedSigmoidCrossEntropyWithLogits")
class WeightedSigmoidCrossEntropyWithLogitsGradient(LogisticLossGradient):
    """The gradient of WeightedSigmoidCrossEntropyWithLogits."""

    inputs = "dloss logits targets weights"


@gradient_of("MakeTwoClass")
class MakeTwoClassGradient(Operator):
    """The gradient of MakeTwoClass."""

    inputs = "dY"
    outputs = "dX"

    def infer(self, dy: Spec) -> Spec:
        dy.expect(FLOAT32, shape=(*dy.shape[:-1], 2))
        return Spec(dy.shape[:-1])

    def cpu(self, dy: Spec) -> Kernel:
        return loops.TwoClassesGradient()

    def flops(self, dy: Spec) -> int:
        return dy.size // 2


@gradient_of("BernoulliJSD")
class BernoulliJSDGradient(BernoulliJSD):
    """The gradient of BernoulliJSD's X."""

    inputs = "dloss X targets"
    outputs = "dX"

    def infer(self, dloss: Spec, x: Spec, targets: Spec) -> Spec:  # type: ignore[override]
        super().infer(x, dloss)
        return super().infer(x, targets)
