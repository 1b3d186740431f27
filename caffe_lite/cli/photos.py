"""Reads an image file of any size and depth as eight bits a channel."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from caffe_lite._ext.memory import require_room
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.proto.files import decoding

# In all the copies of an image: one that is opaque and has eight bits, and any other.
_BYTES_PER_PLAIN_PIXEL, _BYTES_PER_PIXEL = 10, 20
_STRETCHED_GREYS = {"L;2": 85, "L;4": 17}  # Pillow multiplies a PNG's pixels by these, but not its transparent one
_UNSIGNED, _WHITE_IS_ZERO = 1, 0  # TIFF's SampleFormat and PhotometricInterpretation


@contextmanager
def _any_size() -> Iterator[None]:
    """The memory limit takes the place of Pillow's limit on pixels, which a phone's photos exceed."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def _tiff_tag(image: Image.Image, tag: ExifTags.Base, default: int) -> int:
    return int(np.ravel(getattr(image, "tag_v2", {}).get(tag, default))[0])


def _white_of(image: Image.Image, values: Array) -> float:
    """A file of floats, or of signed or 32-bit integers, doesn't say. Only the two usual ranges are recognised."""
    if image.mode.startswith("I;16") or (image.format in ("PNG", "PPM") and image.mode == "I"):
        return float(2 ** _tiff_tag(image, ExifTags.Base.BitsPerSample, 16) - 1)
    low, high = values.min(), values.max()
    if image.mode == "F" and 0 <= low <= high <= 1:
        return 1
    if 0 <= low <= high <= 255 and np.array_equal(values, values.astype(np.uint8)):
        return 255
    raise ValueError(f"its values run from {low:g} to {high:g}, and it doesn't say which is white: add --white VALUE")


def _narrowed(image: Image.Image, white: float | None) -> Image.Image:
    """Grey of more than eight bits, which Pillow would clip."""
    values = np.asarray(image)
    if image.mode == "I" and _tiff_tag(image, ExifTags.Base.SampleFormat, _UNSIGNED) == _UNSIGNED:
        values = values.view(np.uint32)
    if np.isnan(values).any():
        raise ValueError("some of its values are NaN")
    levels = np.multiply(values, 255 / (white or _white_of(image, values)), dtype=np.float32)
    grey = np.rint(levels.clip(0, 255, out=levels), out=levels).astype(np.uint8)
    if _tiff_tag(image, ExifTags.Base.PhotometricInterpretation, 1) == _WHITE_IS_ZERO:
        grey = 255 - grey
    narrow = Image.fromarray(grey)
    if "transparency" in image.info:
        narrow.putalpha(Image.fromarray(values != image.info["transparency"]))
    return narrow


def _opaque_pixels(file: BinaryIO, image: Image.Image) -> Array:
    """Of a 16-bit colour PNG. Pillow keeps each value's high byte, so the file is read again for the low ones."""
    low: Any = Image.open(file)
    low.tile = [(*tile[:3], "RGB;16L") for tile in low.tile]
    ImageOps.exif_transpose(low, in_place=True)
    high_key, low_key = np.array(np.divmod(image.info["transparency"], 256), np.uint8)
    return np.asarray(((np.asarray(image) != high_key) | (np.asarray(low) != low_key)).any(axis=2))


def _decoded(file: BinaryIO, white: float | None) -> Image.Image:
    image: Any = Image.open(file)
    wide = image.mode.startswith(("I", "F"))
    room = _BYTES_PER_PIXEL if wide or image.has_transparency_data else _BYTES_PER_PLAIN_PIXEL
    require_room(room * image.width * image.height, f"{image.width} x {image.height} pixels")
    stored = image.tile[0][3] if image.format == "PNG" and "transparency" in image.info else None
    ImageOps.exif_transpose(image, in_place=True)
    image.load()
    if wide:
        return _narrowed(image, white)
    if stored == "RGB;16B":
        image.putalpha(Image.fromarray(_opaque_pixels(file, image)))
    elif stored in _STRETCHED_GREYS:
        image.info["transparency"] *= _STRETCHED_GREYS[stored]
    result: Image.Image = image
    return result


def open_photo(path: Path, mode: str = "RGB", white: float | None = None) -> Image.Image:
    """Upright, and laid over white unless the mode is RGBA. `white` is for grey of more than eight bits."""
    with path.open("rb") as file, decoding(path, "an image"), _any_size(), suppress(UnidentifiedImageError):
        image = _decoded(file, white)
        if image.has_transparency_data and mode != "RGBA":
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert(mode)
    raise ValueError(f"{path} is neither an image nor named .npy or .npz")
