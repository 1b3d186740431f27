"""Reads the `preprocessor_config.json` that a Hugging Face model has beside it."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from caffe_lite.proto.files import decoding, read_whole
from caffe_lite.runtime.inputs import PixelFormat

NAME = "preprocessor_config.json"
_BICUBIC, _FILTERS = 3, range(6)  # Pillow's numbers, which the file uses too
_KNOWN_STEPS = {"resize", "center_crop", "rescale", "normalize", "convert_rgb", "flip_channel_order", "flip_channels"}
_LABEL_STEPS = {"reduce_labels", "convert_annotations"}
_OTHER_STEPS = ("rescale_offset", "include_top", "keep_aspect_ratio", "size_divisor", "pad_size")
_SQUARE_BEFORE_CROP = ("Beit", "DeiT")  # for these a size of one number is a square's, and not the shorter side


@dataclass(frozen=True)
class Framing:
    """Which part of a photo a model sees, and at what size."""

    size: tuple[int, int] | None = None
    crop: float = 1.0  # the share of the largest central crop, or of each side if it is stretched
    stretch: bool = False
    edges: tuple[int, float] | None = None  # in place of a size: the shorter side, and the most for the longer
    resample: int = _BICUBIC


def find_config(model: Path) -> Path | None:
    """A repository keeps its ONNX files beside it, or in a folder `onnx`."""
    folder = model.absolute() if model.is_dir() else model.absolute().parent
    folders = [folder, folder.parent] if folder.name == "onnx" else [folder]
    return next((each / NAME for each in folders if (each / NAME).is_file()), None)


def _finite(values: Any) -> tuple[float, ...]:
    numbers = tuple(map(float, np.ravel(values)))
    if not numbers or not all(map(math.isfinite, numbers)):
        raise ValueError(f"{values!r} are not finite numbers")
    return numbers


def _pixels(config: Mapping[str, Any]) -> PixelFormat:
    """MobileViT swaps the channels last of all, so the mean and std are listed as RGB."""
    swapped = config.get("do_flip_channel_order") or config.get("do_flip_channels")
    channels, order = ("bgr", -1) if swapped else ("rgb", 1)
    (factor,) = _finite(config.get("rescale_factor", 1 / 255)) if config.get("do_rescale", True) else (1.0,)
    mean, std = config.get("image_mean"), config.get("image_std")
    if not config.get("do_normalize", mean is not None):
        mean, std = 0, 1
    elif mean is None or std is None:
        return PixelFormat(channels)
    mean, std = (tuple(value / factor for value in _finite(values)[::order]) for values in (mean, std))
    return PixelFormat(channels, mean, std)


def _side(value: Any) -> int:
    if type(value) is not int or not 0 < value < 100_000:
        raise ValueError(f"{value!r} is not a size")
    return value


def _height_and_width(size: Any) -> tuple[int, int]:
    if isinstance(size, Mapping):
        return _side(size["height"]), _side(size["width"])
    height, width = size if isinstance(size, list) else (size, size)
    return _side(height), _side(width)


def _framing(config: Mapping[str, Any]) -> Framing:
    plain, size = Framing(resample=config.get("resample", _BICUBIC)), config.get("size")
    if plain.resample not in _FILTERS:
        raise ValueError(f"{plain.resample!r} is not a resampling filter")
    cropped = config.get("do_center_crop", "crop_size" in config) and config.get("crop_size")
    if size is None or not config.get("do_resize", True):
        if cropped:
            raise ValueError("it crops without resizing, which is unsupported")
        return plain
    kind = str(config.get("image_processor_type") or config.get("feature_extractor_type"))
    by_edge = (cropped and not kind.startswith(_SQUARE_BEFORE_CROP)) or config.get("crop_pct") or "max_size" in config
    if isinstance(size, int) and by_edge:
        size = {"shortest_edge": size, "longest_edge": config.get("max_size")}
    if not (isinstance(size, Mapping) and size.get("shortest_edge")):
        outer = _height_and_width(size)
        inner = _height_and_width(cropped) if cropped else outer
        return replace(plain, size=inner, crop=inner[0] / outer[0], stretch=True)
    edge = _side(size["shortest_edge"])
    if config.get("crop_pct"):  # ConvNeXt's, which stretches from 384 pixels on
        (share,) = _finite(config["crop_pct"])
        return replace(plain, size=(edge, edge), crop=share if edge < 384 else 1, stretch=edge >= 384)
    if cropped:
        inner = _height_and_width(cropped)
        return replace(plain, size=inner, crop=min(inner) / edge)
    return replace(plain, edges=(edge, _side(size["longest_edge"]) if size.get("longest_edge") else math.inf))


def read_config(path: Path) -> tuple[PixelFormat, Framing]:
    """One that is not for images says nothing. One with a step that isn't done here raises ValueError."""
    with decoding(path, "an image processor's settings"):
        config = json.loads(read_whole(path))
        if not config.keys() & {"image_mean", "size", "rescale_factor", "do_rescale", "image_processor_type"}:
            return PixelFormat(), Framing()
        steps = [key for key in config if key.startswith("do_") and key[3:] not in _KNOWN_STEPS | _LABEL_STEPS]
        # Padding to a batch's largest image leaves a single one as it is.
        steps = [key for key in steps if key != "do_pad" or not _framing(config).edges]
        if unknown := [key for key in (*steps, *_OTHER_STEPS) if config.get(key)]:
            raise ValueError(f"its step {unknown[0]} is unsupported")
        framing = _framing(config)
        if not 0 < framing.crop <= 1:
            raise ValueError("it crops to more than its size, which is unsupported")
        return _pixels(config), framing
