"""Shows images, filters and activations with matplotlib (the extra `draw`)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from caffe_lite.ops.schema.dtypes import Array

try:
    from matplotlib import pyplot
except ImportError as error:
    raise ImportError("showing images needs matplotlib: pip install 'caffe_lite[draw]'") from error


def ChannelFirst(arr: Array) -> Array:
    """HWC as CHW, for one image or a batch."""
    return np.moveaxis(arr, -1, -3)


def ChannelLast(arr: Array) -> Array:
    """CHW as HWC, for one image or a batch."""
    return np.moveaxis(arr, -3, -1)


def _show(image: Array, cmap: Any) -> Array:
    pyplot.imshow(image, cmap="gray" if cmap is None and image.ndim == 2 else cmap, interpolation="nearest")
    return image


class PatchVisualizer:
    """Draws channels-last patches on the current axes, `gap` pixels apart. Each method returns the image."""

    def __init__(self, gap: int = 1) -> None:
        self.gap = gap

    def get_patch_shape(self, patch: Array) -> tuple[int, ...]:
        """The patch's shape as an image. A flat one is taken to be square, in grey or else in colour."""
        if patch.ndim > 1:
            return tuple(patch.shape)
        for channels in ((), (3,)):
            side = math.isqrt(patch.size // math.prod(channels))
            if side * side * math.prod(channels) == patch.size:
                return (side, side, *channels)
        raise ValueError(f"{patch.size} values do not make a square image")

    def _image(self, patch: Array) -> Array:
        image = patch.reshape(self.get_patch_shape(patch))
        if image.shape[2:] not in ((), (1,), (3,), (4,)):
            raise ValueError(f"a patch of shape {patch.shape} is no image; ShowChannels shows any number of channels")
        return image[..., 0] if image.shape[2:] == (1,) else image

    def ShowSingle(self, patch: Array, cmap: Any = None) -> Array:
        return _show(self._image(patch), cmap)

    def ShowMultiple(
        self, patches: Array, ncols: int | None = None, cmap: Any = None, bg_func: Callable[[Array], Any] = np.mean
    ) -> Array:
        """A grid, square by default, on a background of `bg_func(patches)`."""
        images = [self._image(patch) for patch in patches]
        columns = ncols or math.ceil(math.sqrt(len(images)))
        height, width, *channels = images[0].shape
        down, across = height + self.gap, width + self.gap
        shape = (math.ceil(len(images) / columns) * down - self.gap, columns * across - self.gap, *channels)
        grid = np.full(shape, bg_func(patches), np.uint8 if images[0].dtype == np.uint8 else np.float64)
        for index, image in enumerate(images):
            grid[index // columns * down :, index % columns * across :][:height, :width] = image
        pyplot.axis("off")
        return _show(grid, cmap)

    def ShowImages(self, patches: Array, *args: Any, **kwargs: Any) -> Array:
        """ShowMultiple, with the values scaled to lie between 0 and 1."""
        shifted = np.asarray(patches, np.float64) - np.min(patches)
        return self.ShowMultiple(shifted / (shifted.max() or 1), *args, **kwargs)

    def ShowChannels(self, patch: Array, cmap: Any = None, bg_func: Callable[[Array], Any] = np.mean) -> Array:
        """A grid of one patch's channels."""
        if patch.ndim != 3:
            raise ValueError(f"a patch with channels has 3 dimensions, not the shape {patch.shape}")
        return self.ShowMultiple(ChannelFirst(patch), cmap=cmap, bg_func=bg_func)


def _channels_first(show: Callable[..., Array]) -> Callable[..., Array]:
    return lambda patch, *args, **kwargs: show(ChannelLast(patch), *args, **kwargs)


NHWC = PatchVisualizer()


class NCHW:
    """The methods of `NHWC`, for channels-first patches."""

    ShowSingle = staticmethod(_channels_first(NHWC.ShowSingle))
    ShowMultiple = staticmethod(_channels_first(NHWC.ShowMultiple))
    ShowImages = staticmethod(_channels_first(NHWC.ShowImages))
    ShowChannels = staticmethod(_channels_first(NHWC.ShowChannels))
