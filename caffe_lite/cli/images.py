"""Turns an image file into a model's input."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from caffe_lite._ext.memory import require_room
from caffe_lite.cli.display import warn
from caffe_lite.ops.schema.dtypes import FLOAT32, UINT8, Array
from caffe_lite.runtime.inputs import CAFFE2_PIXELS, CHANNELS, Declared, Expected, PixelFormat

if TYPE_CHECKING:
    from PIL.Image import Image

    from caffe_lite.cli.preprocessor import Framing

_USUAL_SIZE = (224, 224)
_BYTES_PER_PIXEL = 64  # in all the copies of a resized image
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_OPTIONS = ("preset", "channels", "mean", "std", "size", "crop", "stretch", "layout", "white")
_PRESETS = {
    "imagenet": PixelFormat("rgb", (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "clip": PixelFormat("rgb", (122.7709, 116.746, 104.0937), (68.5005, 66.6322, 70.3232)),
    "inception": PixelFormat("rgb", (127.5,), (127.5,)),
    "unit": PixelFormat("rgb", (0.0,), (255.0,)),
    "raw": PixelFormat("rgb", (0.0,), (1.0,)),
    "caffe2": CAFFE2_PIXELS,
}


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d{0,4})(?:[x,]([1-9]\d{0,4}))?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 224 or 480x640")
    return int(match[1]), int(match[2] or match[1])


def _numbers(text: str) -> tuple[float, ...]:
    with suppress(ValueError):
        values = tuple(float(part) for part in text.split(","))
        if all(map(math.isfinite, values)):
            return values
    raise argparse.ArgumentTypeError(f"{text!r} is not one number, or three such as 104,117,123")


def _channels(text: str) -> str:
    return text.lower().replace("gray", "grey")


def _white(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def add_pixel_arguments(group: argparse._ActionsContainer) -> None:
    """Each is None unless it is given."""
    group.add_argument("--preset", type=str.lower, choices=_PRESETS, help="the channels, mean and std, by name")
    group.add_argument(
        "--channels", type=_channels, choices=CHANNELS, help="default: what the model declares; bgr for Caffe2's nets"
    )
    group.add_argument("--mean", type=_numbers, metavar="M[,M,M]", help="subtracted from pixels of 0 to 255")
    group.add_argument("--std", type=_numbers, metavar="S[,S,S]", help="what they are then divided by")


def add_arguments(group: argparse._ActionsContainer) -> None:
    """Each is None unless it is given."""
    add_pixel_arguments(group)
    group.add_argument("--size", type=_size, metavar="H[xW]", help="default: the model's own if it tells, or 224")
    fitting = group.add_mutually_exclusive_group()
    fitting.add_argument("--crop", type=float, metavar="SHARE", help="how much of the largest central crop to keep (1)")
    fitting.add_argument(
        "--stretch", action="store_const", const=True, help="resize the whole image instead of cropping it"
    )
    group.add_argument(
        "--layout", type=str.lower, choices=["nchw", "nhwc"], help="default: that of the model's first convolution"
    )
    group.add_argument("--white", type=_white, metavar="VALUE", help="white's value in a grey image of over 8 bits")


def warn_of_unused_options(options: argparse.Namespace) -> None:
    """For a command that reads no image."""
    if given := [f"--{name}" for name in _OPTIONS if getattr(options, name, None) is not None]:
        warn(f"no input is an image, so this has no effect: {', '.join(given)}")


def _in_order(pixels: PixelFormat, channels: str) -> PixelFormat:
    """Each colour keeps its own mean and std."""
    old, new = CHANNELS[pixels.channels or channels], CHANNELS[channels]

    def moved(values: tuple[float, ...]) -> tuple[float, ...]:
        if len(set(values)) == 1:
            return values[:1]
        return tuple(values[old.index(colour)] for colour in new) if len(values) == len(old) == len(new) else values

    return replace(pixels, channels=channels, mean=moved(pixels.mean), std=moved(pixels.std))


def _agree(one: PixelFormat, other: PixelFormat) -> bool:
    if one.channels and other.channels and "grey" != one.channels != other.channels:
        return False
    ones, others = (np.resize(each.mean, 3).tolist() + np.resize(each.std, 3).tolist() for each in (one, other))
    return not (one.std and other.std) or bool(np.allclose(ones, others, rtol=1e-4))


def _declaration(expected: Expected, options: argparse.Namespace, model: Path | None) -> tuple[PixelFormat, Framing]:
    """What the model and the file beside it say. The options can do without a file that is of no use."""
    from caffe_lite.cli.preprocessor import Framing, find_config, read_config

    own, framing = expected.pixels, Framing()
    if model and (path := find_config(model)):
        overruled = options.preset or (options.channels and (options.mean or options.std))
        try:
            configured, framing = read_config(path)
            if expected.dtype is not None and expected.dtype.kind in "iu":  # the model scales them itself
                configured = PixelFormat(configured.channels)
            if isinstance(expected, Declared) and not _agree(own, configured):
                raise ValueError(f"{path} and the model declare different pixels")
        except ValueError as error:
            if not overruled:
                raise ValueError(f"{error}; give --preset, or --channels, --mean and --std") from None
        else:
            scale = configured if configured.std or not isinstance(expected, Declared) else own
            if configured.channels:
                own = PixelFormat(configured.channels, scale.mean, scale.std, own.linear)
    return own, framing


def _chosen(declared: PixelFormat, channel_count: int | None, options: argparse.Namespace) -> PixelFormat:
    """A --mean or --std amends a preset, but takes the place of both that a model declares."""
    pixels = _PRESETS[options.preset] if options.preset else declared
    if not options.preset and (options.mean or options.std or (options.channels and not pixels.std)):
        pixels = replace(pixels, mean=(0.0,), std=(1.0,))
    if channels := options.channels or ("grey" if channel_count == 1 else pixels.channels):
        pixels = _in_order(pixels, channels)
    pixels = replace(pixels, mean=options.mean or pixels.mean, std=options.std or pixels.std)
    for name, values in (("mean", pixels.mean), ("std", pixels.std)):
        if channels and len(values) not in (0, 1, len(CHANNELS[channels])):
            source = f"--{name}" if getattr(options, name) else f"the {name} of {options.preset or 'the model'}"
            raise ValueError(f"{source} has {len(values)} values, which doesn't suit a {channels} image")
    if not all(pixels.std):
        raise ValueError("--std cannot be 0" if options.std else "the model declares a std of 0")
    if options.std and all(0 < value < 1 for value in options.std):
        warn("pixels run from 0 to 255: multiply a --mean and --std that are meant for 0 to 1 by 255")
    return pixels


def pixel_formats(inputs: Mapping[str, Expected], options: argparse.Namespace) -> dict[str, PixelFormat]:
    """What `convert` should declare for the inputs that take images, where that is more than they do already."""
    images = {name: each for name, each in inputs.items() if each.channel_count in _MODES}
    if options.preset or options.channels or options.mean or options.std:
        if not images:
            raise ValueError("the model has no input that is known to take images, so there are no pixels to declare")
        declared = {name: _declaration(each, options, options.model)[0] for name, each in images.items()}
        return {name: _chosen(declared[name], each.channel_count, options) for name, each in images.items()}
    with suppress(ValueError):  # a model can be converted whatever lies beside it
        declared = {name: _declaration(each, options, options.model)[0] for name, each in images.items()}
        return {name: pixels for name, pixels in declared.items() if pixels != images[name].pixels}
    return {}


def _model_size(expected: Expected) -> tuple[int | None, ...]:
    """The height and width that the model declares, or that its stand-in has."""
    shape = expected.shape if isinstance(expected, Declared) else expected.example
    if not shape or len(shape) != 4:
        return None, None
    return shape[1:3] if expected.channels_last else shape[2:]


def _framed(image: Image, size: tuple[int, int], framing: Framing) -> Image:
    height, width = size
    require_room(_BYTES_PER_PIXEL * height * width, f"{width} x {height} pixels")  # the model may choose the size
    scale = min(image.width / width, image.height / height)
    across, down = image.size if framing.stretch else (width * scale, height * scale)
    left, top = max(image.width - across * framing.crop, 0) / 2, max(image.height - down * framing.crop, 0) / 2
    return image.resize((width, height), framing.resample, (left, top, image.width - left, image.height - top))


def _fit(image: Image, expected: Expected, framing: Framing, options: argparse.Namespace) -> tuple[Image, bool]:
    """The image at the model's size, and whether that size is a guess."""
    if options.crop is not None and not 0 < options.crop <= 1:
        raise ValueError(f"--crop must be above 0 and at most 1, not {options.crop:g}")
    if options.crop or options.stretch:
        framing = replace(framing, crop=options.crop or 1, stretch=bool(options.stretch))
    size = framing.size
    if framing.edges:
        scale = min(framing.edges[0] / min(image.size), framing.edges[1] / max(image.size))
        size = max(int(image.height * scale + 1e-6), 1), max(int(image.width * scale + 1e-6), 1)
    fixed = options.size or _model_size(expected)
    height, width = (own or usual for own, usual in zip(fixed, size or _USUAL_SIZE))
    return _framed(image, (height, width), framing), not (size or all(fixed))


def _values(image: Image, pixels: PixelFormat, expected: Expected) -> Array:
    """By row, column and channel."""
    values = np.atleast_3d(np.asarray(image, np.float64))
    if pixels.linear:
        colours = values[..., :3] / 255
        values[..., :3] = 255 * np.where(colours <= 0.04045, colours / 12.92, ((colours + 0.055) / 1.055) ** 2.4)
    values = (values[..., CHANNELS[pixels.channels]] - pixels.mean) / pixels.std
    if expected.dtype is None or expected.dtype.kind not in "iu":
        return values.astype(FLOAT32)
    limits, ends = np.iinfo(expected.dtype), (np.array([[0], [255]]) - pixels.mean) / pixels.std
    if ends.min() < limits.min or ends.max() > limits.max or max(pixels.std) >= 2:  # or levels would be lost
        raise ValueError(f"the model takes {expected.dtype}, which cannot hold pixels as {pixels}")
    return np.rint(values).astype(expected.dtype)


def read(
    path: Path, expected: Expected, options: argparse.Namespace, model: Path | None = None
) -> tuple[Array, PixelFormat, bool]:
    """A batch of one, how it was made, and whether its size is a guess. `model` is the model's file or folder."""
    try:
        import PIL  # noqa: F401
    except ImportError:
        raise RuntimeError(f"reading {path} as an image needs Pillow: pip install 'caffe_lite[image]'") from None
    from caffe_lite.cli.photos import open_photo

    if options.layout:
        expected = replace(expected, channels_last=options.layout == "nhwc")
    declared, framing = _declaration(expected, options, model)
    if not declared.std and expected.dtype is not None and expected.dtype == UINT8:
        declared = replace(declared, mean=(0.0,), std=(1.0,))
    pixels = _chosen(declared, expected.channel_count, options)
    if not (pixels.channels and pixels.std):
        lack = "range" if pixels.channels else "channel order" if pixels.std else "channel order and range"
        raise ValueError(
            f"the model doesn't declare the {lack} of its pixels: add --preset {'|'.join(_PRESETS)} "
            "(most PyTorch models want --preset imagenet), or --channels, --mean and --std"
        )
    photo = open_photo(path, _MODES[len(CHANNELS[pixels.channels])], options.white)
    image, size_guessed = _fit(photo, expected, framing, options)
    values = _values(image, pixels, expected)
    return (values if expected.channels_last else values.transpose(2, 0, 1))[None], pixels, size_guessed
