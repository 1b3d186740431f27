"""The gradients of the reductions over segments, among them the embedding bags'."""

from __future__ import annotations

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import divisor, integers, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import launch_lines
from caffe_lite.ops.ragged.backward.segments import ReductionGradient
from caffe_lite.ops.ragged.gpu.offsets import BAD_ID, offsets_of
from caffe_lite.ops.schema.dtypes import INT64
from caffe_lite.ops.tensor.gpu.groups import BAD_ROW, Groups

_SOURCE = "ragged_gradients"


def _by_lengths(op: ReductionGradient, plan: Launches, lengths: Spec) -> tuple[Spec, Spec]:
    """Each position's segment, and the segments' offsets. The host waits only if no input counts the positions."""
    positions = plan.inputs[op.per_row[0]].shape[0] if op.per_row else -1
    offsets = offsets_of(plan, lengths, positions)
    segments = Spec([positions] if op.per_row else plan.read(offsets, lengths.size, 1), INT64, lengths.name)
    if op.output_count > 1 or plan.outputs[0].size_from(1):
        launch_each(plan, _SOURCE, "segments_by_offsets", segments.size, segments, offsets, lengths.size)
    return segments, offsets


@on_gpu(*(schema.__name__ for schema in ReductionGradient.__subclasses__()))
def spread(op: ReductionGradient, plan: Launches, *inputs: Spec) -> None:
    named, averages = dict(zip(op.names, inputs)), "Mean" in op.reducer
    gradient, weights, data, indices, reduced = (
        named["dreduced"],
        *map(named.get, ("weights", "data", "indices", "reduced")),
    )
    count, width, offsets = gradient.shape[0], gradient.size_from(1), None
    if "lengths" in named:
        segments, offsets = _by_lengths(op, plan, named["lengths"])
    else:
        segments = named["segment_ids"]
        if averages and width:
            offsets = Groups.of(plan, segments, count, BAD_ID).offsets(plan, count)
    drows, *dweights = (plan.size_output(at, segments.size) for at in range(op.output_count))
    members = integers(segments), count, divisor(width), gradient, plan.check(segments, BAD_ID)
    shares = weights, offsets if averages else None
    values = (None, None, False) if op.reducer in ("Sum", "Mean") else (data, reduced, op.reducer == "Max")
    launch_each(plan, _SOURCE, "spread_gradient", drows.size, members, drows, *shares, *values)
    if data and dweights:
        lookup = data, data.shape[0], integers(indices), plan.check(indices, BAD_ROW)
        launch_lines(plan, _SOURCE, "weight_gradient", (segments.size, width, 1), members, *dweights, *lookup)
