"""Export rules for detection with upright boxes, in standard operators and for any number of images."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from caffe_lite.onnx.draft import Size, Term, need
from caffe_lite.onnx.exporting.builder import Graph, exports
from caffe_lite.onnx.exporting.ragged import add_by_id, spread
from caffe_lite.onnx.exporting.windows import in_either_order
from caffe_lite.ops.detection.boxes import ROTATED, UPRIGHT
from caffe_lite.ops.schema.dtypes import FLOAT32, INT32, INT64

_LARGEST_GROWTH = math.log(62.5)
_NO_ROTATION = "rotated boxes have no ONNX form"


def _halves(g: Graph, boxes: Term) -> tuple[Term, Term]:
    return g.cut(boxes, -1, 0, 2), g.cut(boxes, -1, 2, 4)


def _column(g: Graph, matrix: Term, index: int) -> Term:
    return g.Gather(matrix, np.int64(index), axis=1)


def _images_and_boxes(g: Graph, rois: Term) -> tuple[Term, Term]:
    if rois.rank == 1:
        rois = g.reshape(rois, [0, UPRIGHT])
    if rois.fixed(1) == UPRIGHT:
        return g.filled([g.size(rois, 0)], 0, INT64), rois
    return g.cast(_column(g, rois, 0), INT64), g.cut(rois, 1, 1)


def _moved(g: Graph, op: Any, boxes: Term, deltas: Term, size: Term) -> tuple[Term, Term]:
    """Both corners of the boxes after their deltas, clipped to an image whose width and height are `size`."""
    (low, high), (shift, growth), plus = _halves(g, boxes), _halves(g, deltas), int(op.legacy_plus_one)
    sides = high - low + plus
    centre, half = low + sides * 0.5 + shift * sides, sides * g.Exp(g.Min(growth, _LARGEST_GROWTH)) * 0.5
    return g.Max(g.Min(centre - half, size - plus), 0), g.Max(g.Min(centre + half - plus, size - plus), 0)


def _suppress(g: Graph, op: Any, boxes: Term, scores: Term, overlap: float, floor: float, most: int) -> Term:
    """Greedy suppression in each group of `boxes` [groups, n, 4]: the survivors' [group, row], best first in each."""
    need(overlap >= 0, "a negative overlap threshold has no ONNX form")
    low, high = _halves(g, boxes)
    boxes = g.Concat(low, g.Max(high + int(op.legacy_plus_one), low), axis=-1)
    thresholds = np.array([min(overlap, 1)], FLOAT32), np.array([floor], FLOAT32)
    kept = g.NonMaxSuppression(boxes, g.Unsqueeze(scores, [1]), [most if most > 0 else 2**31 - 1], *thresholds)
    return g.Gather(kept, [0, 2], axis=1)


def _best(g: Graph, scores: Term, most: int) -> list[Term]:
    """The largest in each row, and their columns; of equals the first."""
    count = g.vector([g.size(scores, 1)])
    return g.node("TopK", [scores, g.Min(count, most) if most > 0 else count], 2, axis=1)


@exports("GenerateProposals", "GenerateProposalsCPP")
def propose(g: Graph, op: Any, scores: Term, deltas: Term, im_info: Term, anchors: Term) -> list[Term]:
    need(anchors.fixed(1) != ROTATED, _NO_ROTATION)
    images, kinds, height, width = g.sizes(scores)
    cells, count = g.vector([height * width]), kinds * height * width
    best, chosen = _best(g, g.matrix(scores, 1), op.considered)
    cell, width = g.Unsqueeze(g.Mod(chosen, cells), [2]), g.vector([width])
    corner = g.cast(g.Concat(*[g.Mod(cell, width), cell / width] * 2, axis=2), FLOAT32) * (1 / op.spatial_scale)
    deltas = g.transpose(g.reshape(deltas, [images, kinds, UPRIGHT, cells]), [0, 1, 3, 2])
    deltas = g.GatherND(g.reshape(deltas, [images, count, UPRIGHT]), g.Unsqueeze(chosen, [2]), batch_dims=1)
    size, scale = (g.Unsqueeze(g.Gather(im_info, columns, axis=1), [1]) for columns in ([1, 0], [2]))
    low, high = _moved(g, op, g.Gather(anchors, chosen / cells) + corner, deltas, g.Floor(size))
    sides = high - low + int(op.legacy_plus_one)
    fits = g.And(g.GreaterOrEqual(sides, scale * op.min_size), g.Less(low + sides * 0.5, size))
    # Suppression goes by rank, which is 0 for a box that doesn't fit.
    ranks = g.cast(g.size(chosen, 1) - g.count_to(g.size(chosen, 1)), FLOAT32)
    ranks = g.reduce("Min", g.cast(fits, FLOAT32), [2]) * ranks
    boxes = g.Concat(low, high, axis=2)
    kept = _suppress(g, op, boxes, ranks, op.nms_thresh, 0.5, op.most)
    rois = g.Concat(g.cast(g.cut(kept, 1, 0, 1), FLOAT32), g.GatherND(boxes, kept), axis=1)
    return [g.shaped(rois, [-1, 1 + UPRIGHT]), g.GatherND(best, kept)]


@exports("BBoxTransform")
def transform(g: Graph, op: Any, rois: Term, deltas: Term, im_info: Term) -> list[Term]:
    need(not op.rotated, _NO_ROTATION)
    (images, boxes), (rows, columns) = _images_and_boxes(g, rois), g.sizes(deltas)
    info = g.Unsqueeze(g.Gather(im_info, images), [1])
    scale = g.Gather(info, [2], axis=2)
    changes = g.reshape(deltas, [rows, columns // UPRIGHT, UPRIGHT]) / np.array(op.weights, FLOAT32)
    size = g.Floor(g.Gather(info, [1, 0], axis=2) / scale + 0.5)
    moved = g.Concat(*_moved(g, op, g.Unsqueeze(boxes, [1]) / scale, changes, size), axis=2)
    counts = add_by_id(g, g.filled([rows], 1, FLOAT32), images, g.size(im_info, 0))
    return [g.reshape_like(moved * scale if op.apply_scale else moved, deltas), counts]


@exports("BoxWithNMSLimit")
def detect(g: Graph, op: Any, scores: Term, boxes: Term, splits: Term | None = None) -> list[Term]:
    """Each class of each image is one group. A spare row that never counts keeps every tensor from being empty."""
    need(not op.rotated, _NO_ROTATION)
    need(not op.soft_nms_enabled, "soft suppression has no ONNX form")
    scores, boxes = (g.Pad(g.matrix(matrix, 1), [0, 0, 1, 0]) for matrix in (scores, boxes))
    first, classes = int(op.input_boxes_include_bg_cls), scores.fixed(1) - 1
    need(classes > 0, "it has no class but the background")
    lengths = g.vector([g.size(scores, 0) - 1]) if splits is None else g.cast(splits, INT64)
    rows, present = spread(g, lengths, spare=1)
    images, longest = g.sizes(rows)
    scores = g.Where(g.Unsqueeze(present, [2]), g.Gather(g.cut(scores, 1, first, first + classes), rows), -math.inf)
    scores = g.reshape(g.transpose(scores, [0, 2, 1]), [images * classes, longest])
    if op.top_k > 0:
        best, columns = _best(g, scores, op.top_k)
        scores = g.ScatterElements(g.filled(g.sizes(scores), -math.inf, FLOAT32), columns, best, axis=1)
    boxes = g.reshape(boxes, [g.size(boxes, 0), g.size(boxes, 1) // UPRIGHT, UPRIGHT])
    own = [0] * classes if op.cls_agnostic_bbox_reg else range(first, first + classes)
    boxes = g.transpose(g.Gather(g.Gather(boxes, own, axis=1), rows), [0, 2, 1, 3])
    boxes = g.reshape(boxes, [images * classes, longest, UPRIGHT])
    kept = _suppress(g, op, boxes, scores, op.nms, op.score_thresh, op.detections_per_im)
    if op.detections_per_im > 0:
        kept = _limit(g, scores, kept, [images, longest * classes], op.detections_per_im)
    group = _column(g, kept, 0)
    counts = g.reshape(add_by_id(g, g.filled(g.sizes(group), 1, FLOAT32), group, images * classes), [images, classes])
    return [
        g.GatherND(scores, kept),
        g.shaped(g.GatherND(boxes, kept), [-1, UPRIGHT]),
        g.cast(g.Mod(group, classes) + int(op.output_classes_include_bg_cls), FLOAT32),
        g.reduce("Sum", counts, [1]),
        g.cast(_column(g, kept, 1), INT32),
        g.cast(g.Pad(counts, [0, 1, 0, 0]), INT32),
    ]


def _limit(g: Graph, scores: Term, kept: Term, by_image: list[Size], most: int) -> Term:
    """The rows of `kept` that are among their image's best."""
    survivors = g.ScatterND(g.filled(g.sizes(scores), -math.inf, FLOAT32), kept, g.GatherND(scores, kept))
    _, best = _best(g, g.reshape(survivors, by_image), most)
    marks = g.ScatterElements(g.filled(by_image, 0, FLOAT32), best, g.filled(g.sizes(best), 1, FLOAT32), axis=1)
    return g.Gather(kept, g.Squeeze(g.NonZero(g.GatherND(g.reshape_like(marks, scores), kept)), [0]))


@exports("RoIAlign")
@in_either_order
def align(g: Graph, op: Any, x: Term, rois: Term) -> Term:
    images, boxes = _images_and_boxes(g, rois)
    return g.RoiAlign(
        x,
        boxes,
        images,
        output_height=op.pooled_h,
        output_width=op.pooled_w,
        sampling_ratio=max(op.sampling_ratio, 0),
        spatial_scale=op.spatial_scale,
        coordinate_transformation_mode="half_pixel" if op.aligned else "output_half_pixel",
    )


@exports("RoIPool", "RoIPoolF")
def pool_regions(g: Graph, op: Any, x: Term, rois: Term) -> Term:
    rois = g.Pad(rois, [0, 1, 0, 0]) if rois.fixed(1) == UPRIGHT else rois
    return g.MaxRoiPool(x, rois, pooled_shape=[op.pooled_h, op.pooled_w], spatial_scale=op.spatial_scale)
