import itertools
from functools import partial

import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i32, integers, run, run_all


def random_boxes(count, rotated=False, seed=0):
    centres, sides = floats(count, 2, low=0, high=100, seed=seed), floats(count, 2, low=5, high=60, seed=seed + 1)
    if rotated:
        return np.column_stack([centres, sides, 90 * floats(count, seed=seed) ** 5])
    return np.column_stack([centres - sides / 2, centres + sides / 2])


def corners(box):
    """As complex numbers. The y axis points down, so anticlockwise is a negative argument."""
    x, y, width, height, degrees = box
    offsets = np.array([1, -1, -1, 1]) * width / 2 + 1j * np.array([1, 1, -1, -1]) * height / 2
    return x + 1j * y + offsets * np.exp(-1j * np.radians(degrees))


def cross(a, b):
    return (np.conj(a) * b).imag


def rotated_intersection(a, b):
    """The area within the crossings of any two sides' lines that lie in both boxes."""
    starts = np.concatenate([corners(a), corners(b)])
    sides = np.concatenate([np.roll(corners(box), -1) for box in (a, b)]) - starts
    i, j = np.nonzero(np.abs(cross(sides[:, None], sides)) > 1e-9)
    points = starts[i] + sides[i] * cross(starts[j] - starts[i], sides[j]) / cross(sides[i], sides[j])
    points = points[(cross(sides, points[:, None] - starts) > -1e-7).all(axis=1)]
    if len(points) < 3:
        return 0
    points = points[np.argsort(np.angle(points - points.mean()))]
    return cross(points, np.roll(points, -1)).sum() / 2


def overlap(a, b, plus):
    if len(a) == 5:
        shared, total = rotated_intersection(a, b), a[2] * a[3] + b[2] * b[3]
    else:
        shared = max(min(a[2], b[2]) - max(a[0], b[0]) + plus, 0) * max(min(a[3], b[3]) - max(a[1], b[1]) + plus, 0)
        total = sum((box[2] - box[0] + plus) * (box[3] - box[1] + plus) for box in (a, b))
    return shared / (total - shared)


def suppress(scores, boxes, threshold, plus, method="hard", sigma=0.5, floor=0.001):
    """(score, row) for each survivor, from {row: score}."""
    kept, boxes = [], np.asarray(boxes).tolist()
    while scores:
        best = min(scores, key=lambda row: (-scores[row], row))
        kept.append((scores.pop(best), best))
        for row in list(scores):
            ratio = overlap(boxes[best], boxes[row], plus)
            scores[row] *= np.exp(-(ratio**2) / sigma) if method == "gaussian" else 1 - ratio * (ratio > threshold)
            if ratio > threshold if method == "hard" else scores[row] < floor:
                del scores[row]
    return kept


def moved(box, delta, size, legacy_plus_one=True, clip_angle_thresh=1.0, angle_bound_on=True, **_):
    """`size` is the image's width and height."""
    plus, rotated = int(legacy_plus_one), len(box) == 5
    sides = box[2:4] if rotated else box[2:] - box[:2] + plus
    centre = (box[:2] if rotated else box[:2] + sides / 2) + delta[:2] * sides
    sides = sides * np.minimum(np.exp(delta[2:4]), 62.5)
    if not rotated:
        return np.clip([centre - sides / 2, centre + sides / 2 - plus], 0, size - plus).ravel()
    angle = box[4] + np.degrees(delta[4])
    if angle_bound_on:
        angle = (angle + 90) % 180 - 90
    if abs(angle) <= clip_angle_thresh:
        low, high = np.clip([centre - (sides - plus) / 2, centre + (sides - plus) / 2], 0, size - plus)
        centre, sides = (low + high) / 2, high - low + plus
    return np.array([*centre, *sides, angle])


def transform(rois, deltas, info, rotated=False, weights=(1, 1, 1, 1), apply_scale=True, **arguments):
    fields = 4 + rotated
    images = rois[:, 0].astype(int) if rois.shape[1] > fields else np.zeros(len(rois), int)
    boxes = np.empty_like(deltas)
    for row, image in enumerate(images):
        scale = np.array([info[image, 2]] * 4 + [1] * rotated)
        size = np.floor(info[image, 1::-1] / scale[0] + 0.5)
        changes = deltas[row].reshape(-1, fields) / [*weights, 1][:fields]
        found = np.array([moved(rois[row, -fields:] / scale, delta, size, **arguments) for delta in changes])
        boxes[row] = (found * scale if apply_scale else found).ravel()
    return boxes, np.bincount(images, minlength=len(info)).astype(float)


INFO = f32([[90.5, 120, 1.5], [100, 80, 0.7]])


def transform_case(classes=3, spread=1.0, **arguments):
    boxes = random_boxes(7, arguments.get("rotated", False))
    rois = np.column_stack([f32([1, 0, 0, 1, 1, 0, 1]), boxes])
    inputs = [rois, spread * floats(7, classes * boxes.shape[1]), INFO]
    return Case("BBoxTransform", inputs, partial(transform, **arguments), **arguments)


def propose(scores, deltas, info, anchors, spatial_scale=1 / 16, min_size=16, nms_thresh=0.7, **arguments):
    fields, plus, rows = anchors.shape[1], int(arguments.get("legacy_plus_one", True)), []
    considered, most = (arguments.get(name, 0) or None for name in ("pre_nms_topN", "post_nms_topN"))
    for image, (height, width, scale) in enumerate(info):
        boxes, candidates = [], {}
        for index in np.argsort(-scores[image].ravel(), kind="stable")[:considered]:
            kind, y, x = np.unravel_index(index, scores.shape[1:])
            anchor = anchors[kind] + np.array([x, y, x, y] if fields == 4 else [x, y, 0, 0, 0]) / spatial_scale
            delta = deltas[image, kind * fields : (kind + 1) * fields, y, x]
            box = moved(anchor, delta, np.trunc([width, height]), **arguments)
            sides = box[2:4] if fields == 5 else box[2:] - box[:2] + plus
            centre = box[:2] if fields == 5 else box[:2] + sides / 2
            if (sides >= min_size * scale).all() and (centre < [width, height]).all():
                candidates[len(boxes)] = scores[image, kind, y, x]
            boxes.append(box)
        rows += [[image, *boxes[row], score] for score, row in suppress(candidates, boxes, nms_thresh, plus)[:most]]
    rows = np.reshape(rows, (-1, fields + 2))
    return rows[:, :-1], rows[:, -1]


def proposal_case(kind="GenerateProposals", rotated=False, size=(3, 4), **arguments):
    anchors = random_boxes(3, rotated) - f32([40, 40, 0, 0, 0] if rotated else [40] * 4)
    inputs = [floats(2, 3, *size).round(2), 0.3 * floats(2, anchors.size, *size), INFO, anchors]
    return Case(kind, inputs, partial(propose, **arguments), **arguments)


def detect(scores, boxes, splits=None, **arguments):
    option = arguments.get
    fields, first = 4 + option("rotated", False), int(option("input_boxes_include_bg_cls", True))
    method = option("soft_nms_method", "linear") if option("soft_nms_enabled") else "hard"
    soft = (method, option("soft_nms_sigma", 0.5), option("soft_nms_min_score_thres", 0.001))
    scores, classes = scores.reshape(scores.shape[:2]), scores.shape[1]
    boxes = boxes.reshape(len(boxes), -1, fields)
    ends = np.cumsum([0, *([len(scores)] if splits is None else splits)]).astype(int)
    found, sizes = [], np.zeros((len(ends) - 1, classes), np.int32)
    for image, (start, end) in enumerate(itertools.pairwise(ends)):
        kept = []
        for k in range(classes - 1):
            column = enumerate(scores[start:end, first + k])
            candidates = {row: score for row, score in column if score > option("score_thresh", 0.05)}
            candidates = dict(sorted(candidates.items(), key=lambda item: -item[1])[: option("top_k")])
            own = boxes[start:end, 0 if option("cls_agnostic_bbox_reg") else first + k]
            survivors = suppress(candidates, own, option("nms", 0.3), option("legacy_plus_one", True), *soft)
            kept += [(score, k, row, *own[row]) for score, row in survivors]
        best = sorted(kept, key=lambda item: -item[0])[: option("detections_per_im", 100) or None]
        found += sorted(best, key=lambda item: item[1])
        np.add.at(sizes[image], [1 + item[1] for item in best], 1)
    found = np.reshape(found, (-1, 3 + fields))
    labels = found[:, 1] + option("output_classes_include_bg_cls", True)
    return found[:, 0], found[:, 3:], labels, sizes.sum(axis=1).astype(float), found[:, 2].astype(np.int32), sizes


def detection_case(splits=None, classes=3, ties=False, **arguments):
    rows = 20 if splits is None else int(splits.sum())
    per_row = 1 if "cls_agnostic_bbox_reg" in arguments else classes - ("input_boxes_include_bg_cls" in arguments)
    scores = floats(rows, classes, low=0).round(1 if ties else 6)
    inputs = [scores, random_boxes(rows * per_row, "rotated" in arguments).reshape(rows, -1)]
    return Case("BoxWithNMSLimit", inputs + [splits] * (splits is not None), partial(detect, **arguments), **arguments)


ROI, DELTA = f32([[0, 1, 1, 5, 5]]), floats(1, 4)
MAPS = [floats(2, 1, 2, 2), floats(2, 4, 2, 2), INFO, random_boxes(1)]
SCORED = [floats(4, 2), floats(4, 8)]

CASES = [
    transform_case(),
    transform_case(classes=130, spread=6, weights=[10.0, 9.0, 1.0, 2.0], apply_scale=False, legacy_plus_one=False),
    transform_case(rotated=True, spread=2.5),
    transform_case(rotated=True, clip_angle_thresh=30.0, angle_bound_on=False),
    Case("BBoxTransform", [random_boxes(3), floats(3, 8), INFO[:1]], lambda *inputs: transform(*inputs)[0]),
    Refusal("BBoxTransform", [ROI + 2, DELTA, INFO], "'in0': RoI 0 names an image that is not in the batch of 2"),
    Refusal("BBoxTransform", [ROI - 1, DELTA, INFO], "names an image", outputs=2),
    Refusal("BBoxTransform", [ROI, DELTA, 0 * INFO], "scale of image 0 is not positive"),
    Refusal("BBoxTransform", [ROI[:, 1:], DELTA, INFO], r"must have shape \[1, 3\]"),
    Refusal("BBoxTransform", [ROI, floats(1, 6), INFO], "4 columns for each class"),
    Refusal("BBoxTransform", [ROI, DELTA, INFO], "weights must be 4", weights=[1.0, 1.0]),
    Refusal("BBoxTransform", [ROI, floats(1, 5), INFO], "multiple of 180", rotated=True, angle_bound_hi=45),
    proposal_case(),
    proposal_case("GenerateProposalsCPP", min_size=2.0, nms_thresh=0.3, legacy_plus_one=False, post_nms_topN=4),
    proposal_case(size=(20, 25), spatial_scale=0.25, pre_nms_topN=90, post_nms_topN=0, min_size=1.0),
    proposal_case(rotated=True, nms_thresh=0.2, min_size=4.0, clip_angle_thresh=20.0, pre_nms_topN=0),
    proposal_case(min_size=1000.0),
    proposal_case(size=(0, 4)),
    Refusal("GenerateProposals", [*MAPS[:3], random_boxes(2)], r"must have shape \[1, 4\]", outputs=2),
    Refusal("GenerateProposals", [*MAPS[:2], INFO[:1], MAPS[3]], r"must have shape \[2, 3\]", outputs=2),
    Refusal("GenerateProposals", MAPS, "spatial_scale must be positive", outputs=2, spatial_scale=0.0),
    detection_case(),
    detection_case(f32([9, 0, 14]), classes=5, detections_per_im=6, ties=True, legacy_plus_one=False),
    detection_case(i32([150]), nms=0.6, detections_per_im=0, ties=True),
    detection_case(input_boxes_include_bg_cls=False, output_classes_include_bg_cls=False, detections_per_im=3),
    detection_case(cls_agnostic_bbox_reg=True, score_thresh=0.5),
    detection_case(classes=1),
    detection_case(i32([30, 2]), top_k=5, ties=True),
    detection_case(rotated=True, nms=0.1),
    detection_case(i32([40, 5]), soft_nms_enabled=True, nms=0.1, soft_nms_min_score_thres=0.2),
    detection_case(soft_nms_enabled=True, soft_nms_method="gaussian", soft_nms_sigma=0.1, detections_per_im=7),
    detection_case(soft_nms_enabled=True, rotated=True, nms=0.1),
    detection_case(soft_nms_enabled=True, rotated=True, soft_nms_method="gaussian"),
    Case("BoxWithNMSLimit", [floats(6, 2, 1, 1), random_boxes(12).reshape(6, 8, 1, 1)], lambda *a: detect(*a)[:3]),
    Refusal("BoxWithNMSLimit", [*SCORED, f32([3, 3])], "split 1 is not a count of the 1 boxes", outputs=3),
    Refusal("BoxWithNMSLimit", [*SCORED, i32([-1, 5])], "split 0 is not a count", outputs=3),
    Refusal("BoxWithNMSLimit", [*SCORED, f32([1.5, 2.5])], "split 0 is not a count", outputs=3),
    Refusal("BoxWithNMSLimit", [*SCORED, i32([1, 2])], "add up to 3, but there are 4", outputs=3),
    Refusal("BoxWithNMSLimit", SCORED, r"must have shape \[4, 10\]", outputs=3, rotated=True),
    Refusal("BoxWithNMSLimit", SCORED, "linear or gaussian", outputs=3, soft_nms_method="cubic"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("limit", [1, 7, 45, 1300])
def test_tied_scores_never_pass_the_limit(limit, soft):
    rows, classes = 40, 60
    apart = f32([[20 * row, 0, 20 * row + 5, 5] for row in range(rows)])
    inputs = [np.full((2 * rows, 1 + classes), 0.5, np.float32), np.tile(apart, (2, 1)), i32([rows, rows])]
    arguments = {"detections_per_im": limit, "soft_nms_enabled": soft, "cls_agnostic_bbox_reg": True}
    _, _, labels, splits, keeps = run("BoxWithNMSLimit", inputs, 5, **arguments)
    assert splits.tolist() == [limit, limit]
    assert ((labels - 1) * rows + keeps).tolist() == 2 * list(range(limit))


@pytest.mark.parametrize("threshold", [-1.0, 1.0, 5.0])
@pytest.mark.parametrize("angle", [0, 1, -1, 1.5, -1.5, -80])
def test_a_rotated_box_is_clipped_only_near_upright(angle, threshold):
    box, info = f32([[5, 5, 21, 41, angle]]), f32([[100, 100, 1]])
    want = f32([[7.5, 12.5, 16, 26, angle]]) if abs(angle) <= threshold else box
    assert_same(run("BBoxTransform", [box, 0 * box, info], rotated=True, clip_angle_thresh=threshold)[0], want)
    inputs = [np.ones((1, 1, 1, 1), np.float32), np.zeros((1, 5, 1, 1), np.float32), info, box]
    assert_same(run("GenerateProposals", inputs, 2, clip_angle_thresh=threshold)[0][:, 1:], want)


@pytest.mark.parametrize(
    ("other", "ratio"),
    [
        ([0, 0, 10, 10, 0], 1),
        ([0, 0, 10, 10, 90], 1),
        ([0, 0, 10, 10, 45], 2**-0.5),
        ([5, 0, 10, 10, 180], 1 / 3),
        ([10, 0, 10, 10, 0], 0),
        ([1, 1, 2, 3, 33], 0.06),
        ([0, 0, 0, 8, 20], 0),
    ],
)
def test_linear_suppression_shows_the_rotated_overlap(other, ratio):
    arguments = {"rotated": True, "soft_nms_enabled": True, "nms": 0.0, "soft_nms_min_score_thres": -1.0}
    inputs = [f32([[0, 2], [0, 1]]), np.tile(f32([[0, 0, 10, 10, 0], other]), 2)]
    assert_same(run("BoxWithNMSLimit", inputs, 3, **arguments)[0], f32([2, 1 - ratio]))


def test_proposals_rank_signs_and_infinities_with_nan_last():
    values = f32([np.nan, -np.inf, -2, -0.0, 0, 1e-30, 3, np.inf])
    scores = values[integers(1, 1, 1, 300, below=8)]
    inputs = [scores, np.zeros((1, 4, 1, 300), np.float32), f32([[10, 9000, 1]]), f32([[0, 0, 4, 4]])]
    rois, ranked = run("GenerateProposals", inputs, 2, min_size=0.0)
    order = np.argsort(-scores.ravel(), kind="stable")
    assert (rois[:, 1] / 16).tolist() == order.tolist()
    assert_same(ranked, scores.ravel()[order], 0)
