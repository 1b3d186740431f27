"""Operators that make, move and suppress boxes.

An upright box is (x1, y1, x2, y2). A rotated one is (centre x, centre y, width, height, degrees anticlockwise).
"""

from __future__ import annotations

import math

from caffe_lite._ext.ops import detection
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT32
from caffe_lite.ops.schema.sizes import minimum

UPRIGHT, ROTATED = 4, 5
UNIT_WEIGHTS = (1.0, 1.0, 1.0, 1.0)
# The kernels keep an index in 32 bits.
INDEX_LIMIT = 1 << 31


def expect_rois(rois: Spec, fields: int) -> None:
    """Each row is a box, with or without its image's index in front."""
    rois.expect(FLOAT32, rank=2)
    require(rois.shape[1] in (fields, fields + 1), f"{rois} must have {fields} columns, or one more for the image")


class BoxOperator(Operator):
    legacy_plus_one: bool = arg(True, "Whether a box includes its last pixel, so that its width is x2 - x1 + 1.")


class BoxRegression(BoxOperator):
    """An operator that applies deltas to boxes, and clips the results to the image."""

    angle_bound_on: bool = arg(True, "Whether an angle outside the bounds moves by their difference towards them.")
    angle_bound_lo: int = arg(-90, "The lower bound of a rotated box's angle, in degrees.")
    angle_bound_hi: int = arg(90, "The upper bound, a multiple of 180 degrees above the lower.")
    clip_angle_thresh: float = arg(1.0, "A rotated box is clipped only if its angle is within so many degrees of 0.")

    def check_angles(self, rotated: bool) -> None:
        period = self.angle_bound_hi - self.angle_bound_lo
        require(
            not (rotated and self.angle_bound_on) or (period > 0 and period % 180 == 0),
            f"angle_bound_hi - angle_bound_lo must be a positive multiple of 180, not {period}",
        )

    def coder(self, rotated: bool, weights: tuple[float, ...] = UNIT_WEIGHTS) -> detection.BoxCoder:
        bounds = (self.angle_bound_lo, self.angle_bound_hi) if self.angle_bound_on else (-math.inf, math.inf)
        return detection.BoxCoder(rotated, self.legacy_plus_one, weights, bounds, self.clip_angle_thresh)


@register()
class BBoxTransform(BoxRegression):
    """Applies each class's deltas to each RoI, and clips the boxes to their image.

    `rois` is [R, 4], or [R, 5] with the image's index first. `deltas` and `boxes` are [R, 4 * classes]. A delta
    (dx, dy, dw, dh) moves the centre by dx widths and dy heights, and multiplies the sides by exp(dw) and exp(dh), at
    most 62.5. Rotated boxes and their deltas have a fifth number: an angle in degrees, and its change in radians.
    `im_info` is [images, 3]: height, width and scale. `roi_batch_splits` counts each image's RoIs.
    """

    inputs = "rois deltas im_info"
    outputs = "boxes roi_batch_splits?"

    weights: tuple[float, ...] = arg(UNIT_WEIGHTS, "The divisors of dx, dy, dw and dh.")
    apply_scale: bool = arg(True, "Whether the boxes are in the scaled image, as the RoIs are, or in the original.")
    rotated: bool = arg(False, "Whether the boxes are rotated.")

    def check_arguments(self) -> None:
        require(len(self.weights) == 4 and all(self.weights), f"weights must be 4 nonzero numbers, not {self.weights}")
        self.check_angles(self.rotated)

    def infer(self, rois: Spec, deltas: Spec, im_info: Spec) -> list[Spec]:
        fields = ROTATED if self.rotated else UPRIGHT
        expect_rois(rois, fields)
        deltas.expect(FLOAT32, rank=2)
        require(deltas.shape[0] == rois.shape[0], f"{deltas} must have a row for each of {rois}")
        require(deltas.shape[1] % fields == 0, f"{deltas} must have {fields} columns for each class")
        im_info.expect(FLOAT32, rank=2)
        im_info.expect(shape=(im_info.shape[0] if rois.shape[1] > fields else 1, 3))
        return [Spec(deltas.shape), Spec(im_info.shape[:1])]

    def cpu(self, rois: Spec, deltas: Spec, im_info: Spec) -> Kernel:
        return detection.TransformBoxes(self.coder(self.rotated, self.weights), self.apply_scale)

    def flops(self, rois: Spec, deltas: Spec, im_info: Spec) -> int:
        return deltas.size


@register("GenerateProposals", "GenerateProposalsCPP")
class GenerateProposals(BoxRegression):
    """Turns a region proposal network's outputs into RoIs.

    `anchors` is [A, 4], or [A, 5] for rotated boxes, and repeats at every cell of `scores` [N, A, H, W]. `deltas` is
    [N, 4 * A, H, W] or [N, 5 * A, H, W], and applies as in BBoxTransform. `im_info` is [N, 3]: height, width and scale.
    In each image the best anchors are moved and clipped, small boxes are dropped, and greedy non-maximum suppression
    thins the rest. Each row of `rois` is an image's index and a box; an image's rows come best first.
    """

    inputs = "scores deltas im_info anchors"
    outputs = "rois roi_scores"

    spatial_scale: float = arg(1 / 16, "The size of the score map over that of the image.")
    considered: int = arg(6000, "How many of an image's anchors to consider; all, if not positive.", "pre_nms_topN")
    most: int = arg(300, "The most RoIs for an image; no limit, if not positive.", "post_nms_topN")
    nms_thresh: float = arg(0.7, "A box is dropped if its intersection over union with a better one is above this.")
    min_size: float = arg(16.0, "The least width and height, in the original image.")

    def check_arguments(self) -> None:
        require(0 < self.spatial_scale < math.inf, f"spatial_scale must be positive, not {self.spatial_scale}")

    def infer(self, scores: Spec, deltas: Spec, im_info: Spec, anchors: Spec) -> list[Spec]:
        scores.expect(FLOAT32, rank=4)
        require(scores.size_from(1) < INDEX_LIMIT, f"{scores} has too many anchors")
        images, kinds, height, width = scores.shape
        anchors.expect(FLOAT32, rank=2)
        fields = ROTATED if anchors.shape[1] == ROTATED else UPRIGHT
        anchors.expect(shape=(kinds, fields))
        deltas.expect(FLOAT32, shape=(images, kinds * fields, height, width))
        im_info.expect(FLOAT32, shape=(images, 3))
        self.check_angles(fields == ROTATED)
        return [Spec([None, 1 + fields]), Spec([None])]

    def cpu(self, scores: Spec, deltas: Spec, im_info: Spec, anchors: Spec) -> Kernel:
        considered = capped(scores.size_from(1), self.considered)
        coder, most = self.coder(anchors.shape[1] == ROTATED), capped(considered, self.most)
        return detection.Propose(coder, 1 / self.spatial_scale, self.min_size, self.nms_thresh, considered, most)

    def flops(self, scores: Spec, deltas: Spec, im_info: Spec, anchors: Spec) -> int:
        return deltas.size


def capped(count: int, limit: int) -> int:
    """A limit that is not positive is no limit."""
    return minimum(count, limit) if limit > 0 else count


@register()
class BoxWithNMSLimit(BoxOperator):
    """Non-maximum suppression within each class but the background, then a limit on each image's detections.

    `scores` is [R, classes] and `boxes` is [R, 4 * classes], or 5 for each class if rotated; both may have two more
    dimensions of 1. `batch_splits` counts each image's rows, and without it there is one image.

    The detections come by image, then by class, then best first. Among equal scores the limit favours the lower class,
    then the lower row. `kept_splits` counts each image's detections, `keeps` gives each one's row within its image, and
    `keeps_size` [images, classes] counts them by class.
    """

    inputs = "scores boxes batch_splits?"
    outputs = "kept_scores kept_boxes kept_classes kept_splits? keeps? keeps_size?"

    score_thresh: float = arg(0.05, "Only scores above this count.")
    nms: float = arg(0.3, "A box is suppressed if its intersection over union (IoU) with a better one is above this.")
    detections_per_im: int = arg(100, "The most detections for an image; no limit, if not positive.")
    top_k: int = arg(0, "If positive, only this many of a class's best boxes take part, as in SSD. Caffe2 lacks it.")
    soft_nms_enabled: bool = arg(False, "Whether suppression lowers a box's score instead of dropping it.")
    soft_nms_method: str = arg("linear", "`linear`: times 1 - IoU, above `nms`. `gaussian`: times exp(-IoU² / sigma).")
    soft_nms_sigma: float = arg(0.5, "The Gaussian's sigma.")
    soft_nms_min_score_thres: float = arg(0.001, "Soft suppression drops a box whose score falls below this.")
    rotated: bool = arg(False, "Whether the boxes are rotated.")
    cls_agnostic_bbox_reg: bool = arg(False, "Whether a row has one box for all classes.")
    input_boxes_include_bg_cls: bool = arg(True, "If false, the background has no box, and the last score.")
    output_classes_include_bg_cls: bool = arg(True, "Whether the foreground classes count from 1, or else from 0.")

    def check_arguments(self) -> None:
        method = self.soft_nms_method
        require(method in ("linear", "gaussian"), f"soft_nms_method must be linear or gaussian, not {method!r}")
        require(self.top_k <= 0 or not self.soft_nms_enabled, "soft suppression takes no top_k")
        if self.soft_nms_enabled and method == "gaussian":
            require(self.soft_nms_sigma > 0, f"soft_nms_sigma must be positive, not {self.soft_nms_sigma}")

    def infer(self, scores: Spec, boxes: Spec, batch_splits: Spec | None = None) -> list[Spec]:
        for matrix in (scores, boxes):
            matrix.expect(FLOAT32, min_rank=2)
            require(matrix.shape[2:] in ((), (1, 1)), f"{matrix} must be a matrix")
        rows, classes = scores.shape[:2]
        require(classes > 0, f"{scores} must have a column for the background")
        require(max(scores.size, classes) < INDEX_LIMIT, f"{scores} is too large")
        fields = ROTATED if self.rotated else UPRIGHT
        per_row = 1 if self.cls_agnostic_bbox_reg else classes - (not self.input_boxes_include_bg_cls)
        boxes.expect(shape=(rows, per_row * fields, *boxes.shape[2:]))
        images = 1
        if batch_splits is not None:
            batch_splits.expect(FLOAT32, *INDICES, rank=1)
            images = batch_splits.size
        detections = [Spec([None]), Spec([None, fields]), Spec([None])]
        return [*detections, Spec([images]), Spec([None], INT32), Spec([images, classes], INT32)]

    def cpu(self, scores: Spec, boxes: Spec, batch_splits: Spec | None = None) -> Kernel:
        return detection.Suppress(
            rotated=self.rotated,
            plus=self.legacy_plus_one,
            score_threshold=self.score_thresh,
            threshold=self.nms,
            limit=self.detections_per_im,
            method=self.soft_nms_method if self.soft_nms_enabled else "hard",
            sigma=self.soft_nms_sigma,
            floor=self.soft_nms_min_score_thres,
            first_column=self.input_boxes_include_bg_cls,
            shared_boxes=self.cls_agnostic_bbox_reg,
            first_label=self.output_classes_include_bg_cls,
            top_k=self.top_k,
        )

    def flops(self, scores: Spec, boxes: Spec, batch_splits: Spec | None = None) -> int:
        return scores.size
