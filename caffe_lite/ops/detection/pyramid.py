"""Operators that move RoIs between the levels of a feature pyramid network (FPN)."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite._ext.ops import detection, tensor
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.detection.boxes import INDEX_LIMIT, BoxOperator, capped
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT32


def count_rois(levels: Sequence[Spec]) -> int:
    for rois in levels:
        rois.expect(FLOAT32, min_rank=1)
        if rois.shape != (0,):
            rois.expect(shape=(rois.shape[0], 5))
    total = sum(rois.shape[0] for rois in levels)
    require(total < INDEX_LIMIT, f"{total} RoIs are too many")
    return total


class Collector(Operator):
    inputs = "level_rois+ level_scores+"

    rpn_min_level: int = arg(2, "The level of the first input.")
    rpn_max_level: int = arg(6, "The last level that gives proposals.")
    most: int = arg(2000, "The most RoIs to keep; all, if not positive.", "rpn_post_nms_topN")

    def collected(self, inputs: Sequence[Spec]) -> Spec:
        levels = self.rpn_max_level - self.rpn_min_level + 1
        require(
            len(inputs) == 2 * levels,
            f"levels {self.rpn_min_level} to {self.rpn_max_level} call for {2 * levels} inputs, not {len(inputs)}",
        )
        total = count_rois(inputs[:levels])
        for rois, scores in zip(inputs, inputs[levels:]):
            scores.expect(FLOAT32)
            require(scores.size == rois.shape[0], f"{scores} must have a score for each of {rois}")
        return Spec([capped(total, self.most), 5])


class Distributor(BoxOperator):
    roi_min_level: int = arg(2, "The lowest level that takes RoIs.")
    roi_max_level: int = arg(5, "The highest level that takes RoIs.")
    roi_canonical_scale: int = arg(224, "The side of the smallest square that belongs to the canonical level.")
    roi_canonical_level: int = arg(4, "The canonical level. Each level takes sides twice as long as the one below.")

    @property
    def levels(self) -> int:
        return self.roi_max_level - self.roi_min_level + 1

    def distributed(self, rois: Spec, output_count: int) -> list[Spec]:
        require(self.roi_canonical_scale > 0, f"roi_canonical_scale must be positive, not {self.roi_canonical_scale}")
        require(
            output_count == self.levels + 1,
            f"levels {self.roi_min_level} to {self.roi_max_level} need an output each, but have {output_count - 1}",
        )
        return [*[Spec([None, 5])] * self.levels, Spec([count_rois([rois])], INT32)]

    def kernel(self, collects: bool) -> Kernel:
        canonical_index = self.roi_canonical_level - self.roi_min_level
        return detection.Pyramid(collects, self.levels, canonical_index, self.roi_canonical_scale, self.legacy_plus_one)


@register()
class CollectRpnProposals(Collector):
    """Merges the proposals of all levels, and keeps the best, best first.

    The inputs are each level's RoIs [R, 5], then each level's scores [R], as GenerateProposals gives them.
    """

    outputs = "rois"

    def infer(self, *inputs: Spec) -> Spec:
        return self.collected(inputs)

    def cpu(self, *inputs: Spec) -> Kernel:
        return detection.Pyramid(True)


@register()
class DistributeFpnProposals(Distributor):
    """Sends each row of `rois` [R, 5] to the level that suits its area.

    The outputs are each level's RoIs, then `restore` [R]: where each row stands once the levels are concatenated, which
    is what BatchPermutation takes.
    """

    inputs = "rois"
    outputs = "level_rois+ restore"

    def infer(self, rois: Spec) -> list[Spec]:
        return self.distributed(rois, self.output_count)

    def cpu(self, rois: Spec) -> Kernel:
        return self.kernel(collects=False)


@register()
class CollectAndDistributeFpnRpnProposals(Collector, Distributor):
    """CollectRpnProposals, then DistributeFpnProposals on its result; it gives the outputs of both."""

    outputs = "rois level_rois+ restore"

    def infer(self, *inputs: Spec) -> list[Spec]:
        rois = self.collected(inputs)
        return [rois, *self.distributed(rois, self.output_count - 1)]

    def cpu(self, *inputs: Spec) -> Kernel:
        return self.kernel(collects=True)


@register()
class BatchPermutation(Operator):
    """Reorders the rows of `X` [N, ...]: row i of `Y` is row `indices[i]`."""

    inputs = "X indices"

    def infer(self, x: Spec, indices: Spec) -> Spec:
        x.expect(min_rank=1)
        indices.expect(*INDICES, shape=x.shape[:1])
        return Spec(x.shape, x.dtype)

    def cpu(self, x: Spec, indices: Spec) -> Kernel:
        return tensor.Gather(0, wrap=False, match_outer=False)
