"""Detection operators at the sizes of a Faster R-CNN on 800 by 600 images of 80 classes. Scale is the batch size."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

RNG = np.random.default_rng(0)
CLASSES, ROIS, OBJECTS = 81, 1000, 20


def boxes(count: int, rotated: bool) -> np.ndarray:
    """Row i lies near object i % OBJECTS."""
    objects = RNG.uniform([100, 100, 40, 40, -80], [700, 500, 200, 200, 80], (OBJECTS, 5))
    found = np.resize(objects, (count, 5)) + RNG.normal(0, 8, (count, 5))
    corners = np.hstack([found[:, :2] - found[:, 2:4] / 2, found[:, :2] + found[:, 2:4] / 2])
    return (found if rotated else corners).astype(np.float32)


def normal(*shape: int) -> np.ndarray:
    return 0.2 * RNG.standard_normal(shape, np.float32)


def cases(scale: int) -> Iterator[tuple[str, str, list[np.ndarray], int, dict[str, object]]]:
    rows = ROIS * scale
    info = np.tile(np.float32([600, 800, 1]), (scale, 1))
    images = np.repeat(np.arange(scale, dtype=np.float32), ROIS)
    logits = 5 * normal(rows, CLASSES)
    logits[np.arange(rows), 1 + np.arange(rows) % OBJECTS % 5] += 4
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    sides = np.float32([[side * ratio, side / ratio] for side in (32, 64, 128, 256, 512) for ratio in (0.7, 1, 1.4)])
    for rotated in (False, True):
        kind, fields, rois = " rotated" * rotated, 4 + rotated, boxes(rows, rotated)
        inputs = [np.column_stack([images, rois]), normal(rows, CLASSES * fields), info]
        yield f"BBoxTransform{kind}", "BBoxTransform", inputs, 2, {"rotated": rotated}

        angles = np.linspace(-70, 70, len(sides), dtype=np.float32)
        anchors = np.column_stack([0 * sides, sides, angles]) if rotated else np.hstack([-sides / 2, sides / 2])
        inputs = [RNG.random((scale, 15, 38, 50), np.float32), normal(scale, 15 * fields, 38, 50), info, anchors]
        yield f"GenerateProposals{kind}", "GenerateProposals", inputs, 2, {}

        inputs = [scores, np.tile(rois, CLASSES), np.full(scale, ROIS, np.float32)]
        yield f"BoxWithNMSLimit{kind}", "BoxWithNMSLimit", inputs, 4, {"rotated": rotated}
        for method in ("linear", "gaussian"):
            arguments: dict[str, object] = {"rotated": rotated, "soft_nms_enabled": True, "soft_nms_method": method}
            yield f"BoxWithNMSLimit{kind} {method}", "BoxWithNMSLimit", inputs, 4, arguments
