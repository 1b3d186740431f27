"""A softmax along the middle axis of [outer, classes, inner], as stages of a Pipeline."""

from __future__ import annotations

from caffe_lite._ext.ops.engines import Map
from caffe_lite.ops import Pipeline, Spec
from caffe_lite.ops.engines.broadcast import broadcast
from caffe_lite.ops.engines.reduction import reduce, reduced


def add_softmax(pipeline: Pipeline, x: Spec, p: Spec) -> tuple[Spec, Spec]:
    """Writes `p`, which has the three axes. Gives each line's largest item, and its sum of exp(X - largest)."""
    largest, sums = reduced(p, [1]), reduced(p, [1])
    pipeline.add(reduce("max", p, [1]), [x], [largest])
    pipeline.add(broadcast("sub", p.shape, largest.shape), [x, largest], [p])
    pipeline.add(Map("exp"), [p], [p])
    pipeline.add(reduce("sum", p, [1]), [p], [sums])
    pipeline.add(broadcast("div", p.shape, sums.shape), [p, sums], [p])
    return largest, sums
