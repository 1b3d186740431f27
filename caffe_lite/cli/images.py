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
from caffe_lite.ops.dtypes import Array
from caffe_lite.proto.files import decoding
from caffe_lite.runtime.inputs import Expected

if TYPE_CHECKING:
    from PIL.Image import Image

_USUAL_SIZE = (224, 224)
_BYTES_PER_PIXEL = 20  # in all of Pillow's copies of an image
_CHANNELS = {"bgr": [2, 1, 0], "rgb": [0, 1, 2], "grey": [0]}


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d{0,4})(?:[x,]([1-9]\d{0,4}))?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 224 or 480x640")
    return int(match[1]), int(match[2] or match[1])


def numbers(text: str) -> list[float]:
    values = [float(part) for part in text.split(",")]
    if not all(map(math.isfinite, values)):
        raise ValueError(text)
    return values


def add_arguments(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--size", type=_size, metavar="H[xW]", help="default: the model's own if it tells, or 224")
    fitting = group.add_mutually_exclusive_group()
    fitting.add_argument(
        "--crop", type=float, default=1.0, metavar="SHARE", help="how much of the largest central crop to keep (1)"
    )
    fitting.add_argument("--stretch", action="store_true", help="resize the whole image instead of cropping it")
    group.add_argument("--channels", choices=_CHANNELS, help="default: bgr, as in Caffe2; grey for a one-channel model")
    group.add_argument("--layout", choices=["nchw", "nhwc"], help="default: that of the model's first convolution")
    group.add_argument(
        "--mean", type=numbers, default=[0.0], metavar="M[,M,M]", help="subtracted from pixels of 0 to 255 (0)"
    )
    group.add_argument(
        "--std", type=numbers, default=[1.0], metavar="S[,S,S]", help="what they are then divided by (1)"
    )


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

    if not 0 < options.crop <= 1:
        raise ValueError(f"--crop must be above 0 and at most 1, not {options.crop:g}")
    scale = min(image.width / width, image.height / height) * options.crop
    left, top = max(image.width - width * scale, 0) / 2, max(image.height - height * scale, 0) / 2
    box = None if options.stretch else (left, top, image.width - left, image.height - top)
    return image.resize((width, height), Resampling.BICUBIC, box)


def read(path: Path, expected: Expected, options: argparse.Namespace) -> tuple[Array, str]:
    """A float32 batch of one, and how it was made, in words."""
    last = options.layout == "nhwc" if options.layout else expected.channels_last
    example = expected.example if expected.example and len(expected.example) == 4 else None
    shape = expected.shape if expected.shape and len(expected.shape) == 4 else example
    channels = options.channels or ("grey" if shape and shape[-1 if last else 1] == 1 else "bgr")
    for name, values in (("mean", options.mean), ("std", options.std)):
        if len(values) not in (1, len(_CHANNELS[channels])):
            raise ValueError(f"--{name} has {len(values)} values, which doesn't suit a {channels} image")
    if not all(options.std):
        raise ValueError("--std cannot be 0")
    height, width = options.size or ((example[1:3] if last else example[2:]) if example else _USUAL_SIZE)
    require_room(_BYTES_PER_PIXEL * height * width, f"{width} x {height} pixels")  # the model may choose the size
    image = _fit(_open(path, "L" if channels == "grey" else "RGB"), height, width, options)
    pixels = np.atleast_3d(np.asarray(image))[..., _CHANNELS[channels]]
    pixels = ((pixels - np.array(options.mean)) / options.std).astype(np.float32)
    mean, std = (",".join(f"{value:g}" for value in values) for values in (options.mean, options.std))
    return (pixels if last else pixels.transpose(2, 0, 1))[None], f"{channels}, mean {mean}, std {std}"
