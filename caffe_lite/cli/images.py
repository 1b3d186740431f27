"""Turns an image file into a model's input."""

from __future__ import annotations

import argparse
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from caffe_lite._ext.memory import require_room
from caffe_lite.cli.display import warn
from caffe_lite.ops.dtypes import Array
from caffe_lite.proto.files import decoding
from caffe_lite.runtime.inputs import Expected

if TYPE_CHECKING:
    from PIL.Image import Image

_USUAL_SIZE = (224, 224)
_BYTES_PER_PIXEL = 20  # in all of Pillow's copies of an image
_CHANNELS = {"bgr": [2, 1, 0], "rgb": [0, 1, 2], "grey": [0]}
_OPTIONS = ("size", "crop", "stretch", "channels", "layout", "mean", "std")


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d{0,4})(?:[x,]([1-9]\d{0,4}))?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 224 or 480x640")
    return int(match[1]), int(match[2] or match[1])


def _numbers(text: str) -> list[float]:
    with suppress(ValueError):
        values = [float(part) for part in text.split(",")]
        if all(map(math.isfinite, values)):
            return values
    raise argparse.ArgumentTypeError(f"{text!r} is not one number, or three such as 104,117,123")


def _channels(text: str) -> str:
    return text.lower().replace("gray", "grey")


def add_arguments(group: argparse._ActionsContainer) -> None:
    """Each is None unless it is given."""
    group.add_argument("--size", type=_size, metavar="H[xW]", help="default: the model's own if it tells, or 224")
    fitting = group.add_mutually_exclusive_group()
    fitting.add_argument("--crop", type=float, metavar="SHARE", help="how much of the largest central crop to keep (1)")
    fitting.add_argument(
        "--stretch", action="store_const", const=True, help="resize the whole image instead of cropping it"
    )
    group.add_argument(
        "--channels", type=_channels, choices=_CHANNELS, help="default: bgr, as in Caffe2; grey for a one-channel model"
    )
    group.add_argument(
        "--layout", type=str.lower, choices=["nchw", "nhwc"], help="default: that of the model's first convolution"
    )
    group.add_argument("--mean", type=_numbers, metavar="M[,M,M]", help="subtracted from pixels of 0 to 255 (0)")
    group.add_argument("--std", type=_numbers, metavar="S[,S,S]", help="what they are then divided by (1)")


def warn_of_unused_options(options: argparse.Namespace) -> None:
    """For a command that reads no image."""
    if given := [f"--{name}" for name in _OPTIONS if getattr(options, name) is not None]:
        warn(f"no input is an image, so this has no effect: {', '.join(given)}")


def _open(path: Path, mode: str) -> Image:
    """Upright, in eight bits, with any transparency laid over white."""
    try:
        from PIL import Image, ImageOps, UnidentifiedImageError
    except ImportError:
        raise RuntimeError(f"reading {path} as an image needs Pillow: pip install 'caffe_lite[image]'") from None
    with path.open("rb") as file, decoding(path, "an image"), suppress(UnidentifiedImageError):
        opened = Image.open(file)
        require_room(_BYTES_PER_PIXEL * opened.width * opened.height, f"{opened.width} x {opened.height} pixels")
        image = ImageOps.exif_transpose(opened)
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey
            image = Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert(mode)
    raise ValueError(f"{path} is neither an image nor named .npy or .npz")


def _fit(image: Image, height: int, width: int, options: argparse.Namespace) -> Image:
    from PIL.Image import Resampling

    crop = 1.0 if options.crop is None else options.crop
    if not 0 < crop <= 1:
        raise ValueError(f"--crop must be above 0 and at most 1, not {crop:g}")
    scale = min(image.width / width, image.height / height) * crop
    left, top = max(image.width - width * scale, 0) / 2, max(image.height - height * scale, 0) / 2
    box = None if options.stretch else (left, top, image.width - left, image.height - top)
    return image.resize((width, height), Resampling.BICUBIC, box)


def _mean_and_std(channels: str, options: argparse.Namespace) -> tuple[list[float], list[float]]:
    mean, std = options.mean or [0.0], options.std or [1.0]
    for name, values in (("mean", mean), ("std", std)):
        if len(values) not in (1, len(_CHANNELS[channels])):
            raise ValueError(f"--{name} has {len(values)} values, which doesn't suit a {channels} image")
    if not all(std):
        raise ValueError("--std cannot be 0")
    if all(0 < value < 1 for value in std):
        warn("pixels run from 0 to 255: multiply a --mean and --std that are meant for 0 to 1 by 255")
    return mean, std


def known_size(expected: Expected, options: argparse.Namespace) -> tuple[int, ...] | None:
    """The height and width, if the options or the model tell them."""
    if options.size:
        return tuple(options.size)
    if not expected.example or len(expected.example) != 4:
        return None
    return expected.example[1:3] if _channels_last(expected, options) else expected.example[2:]


def _channels_last(expected: Expected, options: argparse.Namespace) -> bool:
    return bool(options.layout == "nhwc") if options.layout else expected.channels_last


def read(path: Path, expected: Expected, options: argparse.Namespace) -> tuple[Array, str]:
    """A float32 batch of one, and how it was made, in words."""
    channels_last = _channels_last(expected, options)
    shapes = [shape for shape in (expected.shape, expected.example) if shape and len(shape) == 4]
    one_channel = shapes and shapes[0][-1 if channels_last else 1] == 1
    channels = options.channels or ("grey" if one_channel else "bgr")
    mean, std = _mean_and_std(channels, options)
    height, width = known_size(expected, options) or _USUAL_SIZE
    require_room(_BYTES_PER_PIXEL * height * width, f"{width} x {height} pixels")  # the model may choose the size
    image = _fit(_open(path, "L" if channels == "grey" else "RGB"), height, width, options)
    pixels = np.atleast_3d(np.asarray(image))[..., _CHANNELS[channels]]
    pixels = ((pixels - np.array(mean)) / std).astype(np.float32)
    mean_text, std_text = (",".join(f"{value:g}" for value in values) for values in (mean, std))
    batch = (pixels if channels_last else pixels.transpose(2, 0, 1))[None]
    return batch, f"{channels}, mean {mean_text}, std {std_text}"
