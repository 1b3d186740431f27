"""The product of float rows with weights of 8 or 4 bits, in the layout of isa/coded_product.h."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from caffe_lite._ext.ops import layers as native
from caffe_lite._ext.ops.layers import HAS_SMALL_QUADS, LANES, PANEL_LANES, WORD_ITEMS
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.engines.layers.base import Layer
from caffe_lite.ops.schema.dtypes import FLOAT32, UINT8, Array
from caffe_lite.ops.schema.spec import Spec

ROWS_AT_ONCE = 384  # that share the widening of a panel
LARGEST_ROUNDED_GROUP = 1 << 13  # whose sums a float32 holds exactly


class CodedMatrix(NamedTuple):
    """Item (k, n) stands for (codes[k, n] - zeros[k // group, n]) * scales[k // group, n]."""

    codes: Array
    scales: Array
    zeros: Array
    group: int


def _panels(matrix: Array) -> Array:
    """[panel, row, column]"""
    rows, columns = matrix.shape
    whole = np.pad(matrix, [(0, 0), (0, -columns % PANEL_LANES)]) if columns % PANEL_LANES else matrix
    return whole.reshape(rows, -1, PANEL_LANES).swapaxes(0, 1)


class PackedCodes:
    def __init__(self, matrix: CodedMatrix, *, may_round_rows: bool) -> None:
        codes, scales, zeros, self.group = matrix
        self._shape, self._dtype = codes.shape, codes.dtype
        self._least = min(int(codes.min()), int(zeros.min()))
        self.bits = 4 if max(int(codes.max()), int(zeros.max())) - self._least < 16 else 8
        in_words = self.bits == 4 and len(codes) % 8 == self.group % 8 == 0 and self.group <= LARGEST_ROUNDED_GROUP
        self.rounds_rows = may_round_rows and in_words and (WORD_ITEMS == 4 or HAS_SMALL_QUADS)
        self._row_bytes = PANEL_LANES * self.bits // 8
        panel_bytes = len(scales) * 5 * PANEL_LANES + len(codes) * self._row_bytes
        self._tensor = Tensor([math.ceil(codes.shape[1] / PANEL_LANES), panel_bytes])
        memory = self._tensor.mutable_data(UINT8)
        rows = _panels(self._unsigned(codes))
        if self.rounds_rows:
            halves = rows.reshape(len(rows), -1, 2, 4, PANEL_LANES)
            rows = (halves[:, :, 0] | halves[:, :, 1] << 4).swapaxes(2, 3).reshape(len(rows), len(codes), -1)
        elif self.bits == 4:
            pairs = rows.reshape(*rows.shape[:2], -1, 2, LANES)
            rows = (pairs[..., 0, :] | pairs[..., 1, :] << 4).reshape(*rows.shape[:2], -1)
        headers = np.ascontiguousarray(_panels(scales), FLOAT32).view(UINT8), _panels(self._unsigned(zeros))
        for index, (header, body) in enumerate(self._groups(memory)):
            header[:] = np.concatenate([part[:, index] for part in headers], 1)
            body[:] = rows[:, index * self.group :][:, : self.group]
        assert self._tensor.storage
        self.packed = native.Packed(self._tensor.storage, "float32", True)

    def _unsigned(self, codes: Array) -> Array:
        return codes.view(UINT8) - np.uint8(self._least % 256) if self._least else codes.view(UINT8)

    def _groups(self, memory: Array) -> list[tuple[Array, Array]]:
        """Views of each one's header [panel, byte] and rows [panel, row, byte]."""
        step, header = 5 * PANEL_LANES + self.group * self._row_bytes, 5 * PANEL_LANES
        parts = (memory[:, start : start + step] for start in range(0, memory.shape[1], step))
        return [(part[:, :header], part[:, header:].reshape(len(part), -1, self._row_bytes)) for part in parts]

    def codes(self) -> Array:
        rows = np.concatenate([body for _, body in self._groups(self._tensor.numpy(writable=False))], 1)
        if self.rounds_rows:
            words = rows.reshape(len(rows), -1, PANEL_LANES, 4).swapaxes(2, 3)
            rows = np.stack([words & 15, words >> 4], 2).reshape(len(rows), -1, PANEL_LANES)
        elif self.bits == 4:
            rows = rows.reshape(*rows.shape[:2], -1, LANES)
            rows = np.stack([rows & 15, rows >> 4], 3)
        unsigned = rows.swapaxes(0, 1).reshape(self._shape[0], -1)[:, : self._shape[1]]
        codes: Array = unsigned + np.uint8(self._least % 256)
        return codes.view(self._dtype)


@dataclass(frozen=True, eq=False, kw_only=True)
class CodedProduct(Layer):
    """activation(rows x weights + bias + residual)"""

    source: Spec  # of the codes
    weights: Callable[[], PackedCodes]
    bias: Array | None = None

    @property
    def flops(self) -> int:
        return 2 * super().flops * self.inputs

    def lower(self) -> list[native.Layer]:
        weights = self.weights()
        fields = {"segment": weights.group, "word_items": 32 // weights.bits, "block": ROWS_AT_ONCE}
        kind = "rounded_product" if weights.rounds_rows else "coded_product"
        layer = self._native(kind, bias=self.bias, small_quads=WORD_ITEMS != 4, **fields)
        layer.use(weights.packed)
        return [layer]
