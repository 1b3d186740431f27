"""The layers of SSD and of Fast R-CNN. Boxes are left, top, right and bottom, as shares of the image."""

from __future__ import annotations

import math

import numpy as np

from caffe_lite.ops.schema.dtypes import INT64
from caffe_lite.proto.caffe_pb2 import PriorBoxParameter
from caffe_lite.runtime.caffe.draft import Layer, need, translates

_MOST_SETTINGS = 64  # sizes or aspect ratios of one layer's priors
_MOST_CLASSES = 1 << 20
_CORNERS = np.array([-0.5, -0.5, 0.5, 0.5])


@translates("ROIPooling", bottoms=2)
def roi_pooling(layer: Layer) -> str:
    p = layer.definition.roi_pooling_param
    outputs = [layer.temporary("pooled"), *([] if layer.draft.is_test else [layer.temporary("argmaxes")])]
    window = {"pooled_h": p.pooled_h, "pooled_w": p.pooled_w, "spatial_scale": p.spatial_scale}
    return layer.add("RoIPool", [layer.x, layer.Flatten(layer.bottoms[1])], outputs, **window)


def _prior_sizes(p: PriorBoxParameter) -> list[tuple[float, float]]:
    """The widths and heights of one cell's boxes. Caffe cuts `min_size` and `max_size` to whole pixels."""
    need(0 < len(p.min_size) <= _MOST_SETTINGS >= len(p.aspect_ratio), f"it takes 1 to {_MOST_SETTINGS} of min_size")
    need(len(p.max_size) in (0, len(p.min_size)), "it needs a max_size for each min_size, or none")
    given = (*p.min_size, *p.max_size, *p.aspect_ratio)
    need(all(0 < value < math.inf for value in given), "its sizes and aspect ratios must be positive")
    ratios = [1.0]
    for ratio in p.aspect_ratio:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if p.flip else [ratio]
    sizes: list[tuple[float, float]] = []
    for at, least in enumerate(map(int, p.min_size)):
        squares = [least, math.sqrt(least * int(p.max_size[at]))] if p.max_size else [least]
        sizes += [(side, side) for side in squares]
        sizes += [(least * math.sqrt(ratio), least / math.sqrt(ratio)) for ratio in ratios[1:]]
    return sizes


@translates("PriorBox", bottoms=2)
def prior_boxes(layer: Layer) -> str:
    """[1, 2, 4 * boxes]: the boxes around each cell of the first bottom, and their variances."""
    p, layer.top_rank = layer.definition.prior_box_param, 3
    need(len(p.variance) in (0, 1, 4), "it takes one variance or four")

    def sizes_of(bottom: str, fixed: tuple[float, float] = (0, 0)) -> str:
        return layer.constant(fixed * 2) if all(fixed) else layer.cast(layer.Shape(bottom, axes=[3, 2] * 2), "float")

    def cells(axis: int, direction: list[int]) -> str:
        places = layer.cast(layer.Range(layer.Shape(layer.x, axes=[axis])), "float")
        column = layer.reshape(layer.affine(places, 1, p.offset), [-1] + [1] * (5 - axis))
        return layer.Mul(column, layer.constant(direction * 2))

    image = sizes_of(layer.bottoms[1], (p.img_w or p.img_size, p.img_h or p.img_size))
    step = (p.step_w or p.step, p.step_h or p.step)
    steps = layer.constant(step * 2) if all(step) else layer.Div(image, sizes_of(layer.x))
    centres = layer.Mul(layer.Add(cells(2, [0, 1]), cells(3, [1, 0])), steps)
    boxes = layer.Div(layer.Add(centres, layer.constant(np.tile(_prior_sizes(p), 2) * _CORNERS)), image)
    boxes = layer.Clip(boxes, min=0.0, max=1.0) if p.clip else boxes
    variances = layer.Expand(layer.constant(list(p.variance) or [0.1]), layer.Shape(boxes))
    return layer.join([layer.reshape(each, [1, 1, -1]) for each in (boxes, variances)], 1)


def _decoded(layer: Layer, per_prior: int) -> str:
    """[images, priors, boxes for each, 4]"""
    p, (offsets, _, priors) = layer.definition.detection_output_param, layer.bottoms

    def halves(x: str, axis: int) -> list[str]:
        parts = [layer.temporary("first"), layer.temporary("second")]
        layer.add("Split", [x], parts, axis=axis)
        return parts

    priors, variances = halves(layer.reshape(priors, [2, -1, 1, 4]), 0)
    offsets = layer.reshape(offsets, [0, -1, per_prior, 4])
    offsets = offsets if p.variance_encoded_in_target else layer.Mul(offsets, variances)
    if p.code_type == PriorBoxParameter.CORNER:
        return layer.Add(priors, offsets)
    near, far = halves(priors, 3)
    sizes = layer.Sub(far, near)
    if p.code_type == PriorBoxParameter.CORNER_SIZE:
        return layer.Add(priors, layer.Mul(offsets, layer.join([sizes, sizes], 3)))
    shifts, growths = halves(offsets, 3)
    centres = layer.Add(layer.Scale(layer.Add(near, far), scale=0.5), layer.Mul(shifts, sizes))
    reaches = layer.Mul(layer.Exp(growths), layer.Scale(sizes, scale=0.5))
    return layer.join([layer.Sub(centres, reaches), layer.Add(centres, reaches)], 3)


@translates("DetectionOutput", bottoms=3)
def detections(layer: Layer) -> str:
    """[1, 1, detections, 7]: the image, the class, the score and the box."""
    p, layer.top_rank = layer.definition.detection_output_param, 4
    need(0 < p.num_classes <= _MOST_CLASSES, f"it takes 1 to {_MOST_CLASSES:,} classes")
    need(p.nms_param.eta == 1, "adaptive suppression (eta) is not supported")
    need(p.keep_top_k and (p.nms_param.top_k or not p.nms_param.HasField("top_k")), "a top_k of 0 keeps nothing")
    # BoxWithNMSLimit skips the first column, whichever class is put there.
    classes = [0, *(label for label in range(p.num_classes) if label != p.background_label_id)]
    boxes, scores = _decoded(layer, 1 if p.share_location else p.num_classes), layer.bottoms[1]
    boxes = layer.Clip(boxes, min=0.0, max=1.0) if p.clip else boxes
    splits = layer.Expand(layer.Shape(boxes, axes=[1]), layer.Shape(boxes, axes=[0]))
    scores = layer.reshape(scores, [-1, p.num_classes])
    if p.background_label_id:
        scores = layer.Gather(scores, columns := layer.constant(classes, INT64), axis=1)
        boxes = boxes if p.share_location else layer.Gather(boxes, columns, axis=2)
    kept = [layer.temporary(word) for word in ("scores", "boxes", "classes", "counts")]
    layer.add(
        "BoxWithNMSLimit",
        [scores, layer.Flatten(boxes, axis=2), splits],
        kept,
        score_thresh=p.confidence_threshold if p.HasField("confidence_threshold") else -math.inf,
        nms=p.nms_param.nms_threshold,
        top_k=p.nms_param.top_k,
        detections_per_im=p.keep_top_k,
        cls_agnostic_bbox_reg=p.share_location,
        legacy_plus_one=False,
    )
    images = layer.cast(layer.LengthsToSegmentIds(layer.cast(kept[3], "int32")), "float")
    labels = layer.Gather(layer.constant(classes), layer.cast(kept[2], "int32"))
    rows = layer.join([*(layer.ExpandDims(column, dims=[1]) for column in (images, labels, kept[0])), kept[1]], 1)
    return layer.ExpandDims(rows, dims=[0, 1])
