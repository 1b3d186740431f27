"""Turns an image of any size into one of a batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from random import Random

import numpy as np

from caffe_lite._ext.ops import images
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.stored.image_settings import ImageSettings

_AREAS, _ASPECTS, _TRIES = (0.08, 1), (3 / 4, 4 / 3), 10  # of a random part, as for Inception
# The principal components of ImageNet's colours, as blue, green and red from 0 to 255, each times its eigenvalue.
_LIGHTS = 255 * np.array([[-0.5836, -0.5808, -0.5675], [-0.6948, -0.0045, 0.7192], [0.4203, -0.8140, 0.4009]])
_LIGHTS *= [[0.2175], [0.0188], [0.0045]]


def augment(pixels: Array, box: Sequence[int], settings: ImageSettings, random: Random, out: Array) -> None:
    pixels, crop, training = _within(pixels, box), settings.crop, not settings.is_test
    part = _random_part(pixels, random) if training and settings.scale_jitter_type else None
    if part is None:
        height, width = _scaled_size(pixels.shape[0], pixels.shape[1], settings, random)
    else:
        pixels, height, width = part, crop, crop
    top, left = (random.randint(0, side - crop) if training else (side - crop) // 2 for side in (height, width))
    mirror = training and settings.mirror and random.random() < 0.5
    images.crop_scaled(np.ascontiguousarray(pixels), height, width, top, left, mirror, out)
    means = settings.means
    if training and settings.color and settings.color_jitter:
        reaches = (settings.img_saturation, settings.img_contrast, settings.img_brightness)
        images.jitter(out, *(1 + random.uniform(-reach, reach) for reach in reaches))
    if training and settings.color and settings.color_lighting:
        means = tuple(means - np.dot([random.gauss(0, settings.color_lighting_std) for _ in _LIGHTS], _LIGHTS))
    images.normalize(out, means, settings.deviations)


def _within(pixels: Array, box: Sequence[int]) -> Array:
    top, left, height, width = box
    if min(box) < 0 or top + height > pixels.shape[0] or left + width > pixels.shape[1]:
        return pixels
    if not height or not width:
        raise ValueError(f"its box, {list(box)}, is empty")
    return pixels[top : top + height, left : left + width]


def _random_part(pixels: Array, random: Random) -> Array | None:
    rows, columns = pixels.shape[:2]
    for _ in range(_TRIES):
        area, aspect = math.ceil(random.uniform(*_AREAS) * rows * columns), random.uniform(*_ASPECTS)
        height, width = int(math.sqrt(area / aspect)), int(math.sqrt(area * aspect))
        if 0 < height <= rows and 0 < width <= columns:
            return _within(
                pixels, (random.randint(0, rows - height), random.randint(0, columns - width), height, width)
            )
    return None


def _scaled_size(rows: int, columns: int, settings: ImageSettings, random: Random) -> tuple[int, int]:
    side, shorter = random.randint(*settings.sides), min(rows, columns)
    if settings.scale <= 0 and side <= shorter:
        return rows, columns
    return (side, side) if settings.warp else (rows * side // shorter, columns * side // shorter)
