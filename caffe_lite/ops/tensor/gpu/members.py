"""Gives each position its share of its segment's gradient, for the bags' gradients and the fused optimizers."""

from __future__ import annotations

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import divisor, integers, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches
from caffe_lite.ops.math.gpu.engines import launch_lines
from caffe_lite.ops.schema.dtypes import INT64
from caffe_lite.ops.tensor.gpu.groups import BAD_ROW, Groups
from caffe_lite.ops.tensor.gpu.offsets import BAD_ID, offsets_of

_SOURCE = "tensor_members"


class Members:
    """The positions that went into the segments of `gradient` [segments, ...]. Only a mean has `offsets`."""

    def __init__(self, plan: Launches, gradient: Spec, segments: Spec, offsets: Spec | None) -> None:
        self.plan, self.count, self._width, self._offsets = plan, segments.size, gradient.size_from(1), offsets
        check = plan.check(segments, BAD_ID)
        self._struct = integers(segments), gradient.shape[0], divisor(self._width), gradient, check

    @classmethod
    def by_lengths(cls, plan: Launches, gradient: Spec, lengths: Spec, count: int | None, *, mean: bool) -> Members:
        """Without a `count` of the positions, the host waits for it."""
        offsets = offsets_of(plan, lengths, -1 if count is None else count)
        segments = Spec(plan.read(offsets, lengths.size, 1) if count is None else [count], INT64, lengths.name)
        if count or gradient.size:
            launch_each(plan, _SOURCE, "segments_by_offsets", segments.size, segments, offsets, lengths.size)
        return cls(plan, gradient, segments, offsets if mean else None)

    @classmethod
    def by_ids(cls, plan: Launches, gradient: Spec, ids: Spec, *, mean: bool) -> Members:
        count = gradient.shape[0]
        offsets = Groups.of(plan, ids, count, BAD_ID).offsets(plan, count) if mean and gradient.size else None
        return cls(plan, gradient, ids, offsets)

    def spread(
        self, drows: Spec, weights: Spec | None, x: Spec | None = None, y: Spec | None = None, largest: bool = False
    ) -> None:
        """`x` and `y` are the rows and their reductions, unless those are sums or means."""
        arguments = self._struct, drows, weights, self._offsets, x, y, largest
        launch_each(self.plan, _SOURCE, "spread_gradient", drows.size, *arguments)

    def weigh(self, dweights: Spec, table: Spec, indices: Spec | None) -> None:
        lookup = table, table.shape[0], integers(indices), self.plan.check(indices, BAD_ROW)
        layout = self.count, self._width, 1
        launch_lines(self.plan, _SOURCE, "weight_gradient", layout, self._struct, dweights, *lookup)
