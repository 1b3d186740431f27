"""Turns weights into integers, and chooses the scales of activations."""

from __future__ import annotations

import numpy as np

from caffe_lite.ops.engines.layers.integer import Coding
from caffe_lite.ops.schema.dtypes import FLOAT32, INT8, UINT8, Array

BLOCK = 32  # how many 4-bit weights share a scale
_LEAST_SCALE = np.float32(1e-15)  # the product of two is still a normal number
_BINS = 2048


def by_channel(weights: Array, least_scales: Array | float = 0) -> tuple[Array, Array]:
    """Integers from -127 to 127, and a scale for each index of the first axis."""
    others = tuple(range(1, weights.ndim))
    largest = np.maximum(weights.max(others), -weights.min(others))
    scales = np.maximum(np.maximum(largest / 127, least_scales), _LEAST_SCALE).astype(FLOAT32)
    return np.rint(weights.T / scales).T.astype(INT8), scales


def by_block(weights: Array) -> tuple[Array, Array]:
    """A matrix as MatMulNBits holds it: each row's blocks, with two levels in a byte and 8 for zero, and the scales.

    A block's extreme value gets the level -8, whatever its sign. The scale is then fitted by least squares.
    """
    blocks = np.pad(weights, [(0, 0), (0, -weights.shape[1] % BLOCK)]).reshape(len(weights), -1, BLOCK)
    extremes = np.take_along_axis(blocks, abs(blocks).argmax(2)[..., None], 2)
    levels = np.rint(blocks / np.where(abs(extremes) > _LEAST_SCALE, extremes / -8, 1)).clip(-8, 7)
    scales = (levels * blocks).sum(2) / np.maximum((levels * levels).sum(2), 1)
    codes = (levels + 8).astype(UINT8)
    return codes[..., ::2] | codes[..., 1::2] << 4, scales


class Histogram:
    """Of a tensor's values, which lie between two limits."""

    def __init__(self, low: float, high: float) -> None:
        self._low, self._high = low, max(high, low + 255 * float(_LEAST_SCALE))
        self._counts = np.zeros(_BINS)

    def add(self, values: Array) -> None:
        """Zeros don't count, since every coding has them exactly."""
        bins = (values - np.float32(self._low)) * np.float32(_BINS / (self._high - self._low))
        self._counts += np.bincount(bins.astype(np.intp).clip(0, _BINS - 1).ravel(), (values != 0).ravel(), _BINS)

    def coding(self) -> Coding:
        """The unsigned one with the least squared error. The error of clipping counts fourfold, as samples are few."""
        centres = self._low + (np.arange(_BINS) + 0.5) * (self._high - self._low) / _BINS
        limits = np.linspace(1, 0.1, 46)[:, None] * max(-self._low, self._high)
        lows, highs = np.maximum(self._low, -limits), np.minimum(self._high, limits)
        steps = (highs - lows) / 255
        errors = (4 * (centres - centres.clip(lows, highs)) ** 2 + steps**2 / 12) @ self._counts
        best = errors.argmin()
        return Coding(UINT8, steps[best].item(), round(-lows[best].item() / steps[best].item()))
