"""The gradients of the reductions over segments, among them the embedding bags'."""

from __future__ import annotations

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.ragged.backward.segments import ReductionGradient
from caffe_lite.ops.tensor.gpu.members import Members


@on_gpu(*(schema.__name__ for schema in ReductionGradient.__subclasses__()))
def spread(op: ReductionGradient, plan: Launches, *inputs: Spec) -> None:
    named, mean = dict(zip(op.names, inputs)), "Mean" in op.reducer
    if "lengths" in named:
        count = inputs[op.per_row[0]].shape[0] if op.per_row else None
        members = Members.by_lengths(plan, named["dreduced"], named["lengths"], count, mean=mean)
    else:
        members = Members.by_ids(plan, named["dreduced"], named["segment_ids"], mean=mean)
    drows, *dweights = (plan.size_output(at, members.count) for at in range(op.output_count))
    if op.reducer in ("Sum", "Mean"):
        members.spread(drows, named.get("weights"))
    else:
        members.spread(drows, None, named["data"], named["reduced"], op.reducer == "Max")
    if dweights:
        members.weigh(dweights[0], named["data"], named.get("indices"))
