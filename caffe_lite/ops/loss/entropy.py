"""Cross entropies of probabilities and of independent logits."""

from __future__ import annotations

from caffe_lite._ext.ops import loss as loops
from caffe_lite._ext.ops.engines import Map
from caffe_lite._ext.ops.math import Within
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.broadcast import broadcast
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES


def as_matrix(x: Spec) -> Spec:
    """A vector is one row."""
    x.expect(FLOAT32)
    return x.viewed(x.shape[0], x.size_from(1)) if x.rank > 1 else x.viewed(1, x.size)


def check_classes(x: Spec, labels: Spec) -> int:
    """The number of rows, each of which must have a class."""
    rows = as_matrix(x).shape[0]
    labels.expect(*INDICES)
    require(labels.size == rows, f"{labels} must have one item for each row of {x}")
    return rows


def check_distributions(x: Spec, labels: Spec) -> int:
    """The number of rows, each of which must have a probability for each column."""
    rows, columns = as_matrix(x).shape
    fits = as_matrix(labels).shape == (rows, columns) or (columns == 1 and labels.shape == (rows,))
    require(fits, f"{labels} must have the rows and columns of {x}")
    return rows


@register()
class LabelCrossEntropy(Operator):
    """Probabilities X [N, D], labels [N] -> [N]: -ln X[i, labels[i]], with X raised to at least 1e-20."""

    inputs = "X labels"

    def infer(self, x: Spec, labels: Spec) -> Spec:
        return Spec([check_classes(x, labels)])

    def cpu(self, x: Spec, labels: Spec) -> Kernel:
        return loops.LabelCrossEntropy()

    def flops(self, x: Spec, labels: Spec) -> int:
        return labels.size


@register()
class CrossEntropy(Operator):
    """Probabilities X [N, D], labels [N, D] in [0, 1] -> [N]: each row's sum of -labels * ln X.

    X is raised to at least 1e-20.
    """

    inputs = "X labels"

    def infer(self, x: Spec, labels: Spec) -> Spec:
        return Spec([check_distributions(x, labels)])

    def cpu(self, x: Spec, labels: Spec) -> Kernel:
        logs, y = Spec(as_matrix(x).shape), self.infer(x, labels)
        pipeline = Pipeline([x, labels], [y])
        pipeline.add(Within(1, 0, 1, "item %lld is not a probability"), [x, labels], [])
        pipeline.add(Map("floored_log", loops.LEAST_PROBABILITY), [x], [logs])
        pipeline.add(reduce("product", logs, [1], scale=-1), [logs, labels], [y])
        return pipeline.kernel()

    def flops(self, x: Spec, labels: Spec) -> int:
        return 3 * x.size


class LogisticLoss(Operator):
    """The mean, over the last axis, of a function of ops/engines/broadcast.py."""

    outputs = "loss"

    @property
    def function(self) -> str:
        return "logistic"

    def infer(self, logits: Spec, *others: Spec) -> Spec:
        for spec in (logits, *others):
            spec.expect(FLOAT32, shape=logits.shape)
        return Spec(logits.shape[:-1])

    def cpu(self, logits: Spec, targets: Spec, *weights: Spec) -> Kernel:
        losses, y = Spec(logits.shape), self.infer(logits)
        pipeline = Pipeline([logits, targets, *weights], [y])
        pipeline.add(broadcast(self.function, logits.shape, logits.shape), [logits, targets], [losses])
        pipeline.add(reduce("product" if weights else "sum", losses, [y.rank], mean=True), [losses, *weights], [y])
        return pipeline.kernel()

    def flops(self, *inputs: Spec) -> int:
        return sum(spec.size for spec in inputs)


class LogisticVariants(Operator):
    """The arguments that choose another loss than the plain cross entropy."""

    log_d_trick: bool = arg(False, "Use (2t - 1) * ln(1 + exp(-x)), for a GAN's generator.", name="log_D_trick")
    unjoined_lr_loss: bool = arg(
        False, "Use (1 - t) * ln(1 + exp(x)) - t * x, where positives also occur as negatives."
    )

    def check_arguments(self) -> None:
        require(not (self.log_d_trick and self.unjoined_lr_loss), "set log_D_trick or unjoined_lr_loss, not both")


@register()
class SigmoidCrossEntropyWithLogits(LogisticVariants, LogisticLoss):
    """logits [..., D], targets [..., D] -> [...]: the mean cross entropy of sigmoid(logits) over the last axis.

    For a logit x and a target t, that is ln(1 + exp(x)) - t * x.
    """

    inputs = "logits targets"

    @property
    def function(self) -> str:
        return "logistic_log_d" if self.log_d_trick else "logistic_unjoined" if self.unjoined_lr_loss else "logistic"


@register()
class WeightedSigmoidCrossEntropyWithLogits(LogisticLoss):
    """logits, targets, weights [..., D] -> [...]: the mean of weight * (ln(1 + exp(logit)) - target * logit)."""

    inputs = "logits targets weights"


@register()
class MakeTwoClass(Operator):
    """Probabilities X [...] in [0, 1] -> [..., 2], which holds 1 - X and X."""

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32)
        return Spec([*x.shape, 2])

    def cpu(self, x: Spec) -> Kernel:
        return loops.TwoClasses()

    def flops(self, x: Spec) -> int:
        return x.size


@register()
class BernoulliJSD(Operator):
    """The Jensen-Shannon divergence between coins whose probabilities are the items of X and of `targets`."""

    inputs = "X targets"
    outputs = "loss"

    def infer(self, x: Spec, targets: Spec) -> Spec:
        x.expect(FLOAT32)
        targets.expect(FLOAT32)
        require(x.size == targets.size, f"{targets} must have as many items as {x}")
        return x

    def cpu(self, *_: Spec) -> Kernel:
        return loops.CoinDivergence()

    def flops(self, x: Spec, *_: Spec) -> int:
        return 20 * x.size
