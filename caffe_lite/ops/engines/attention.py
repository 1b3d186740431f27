"""What every device's attention kernel is told."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class AttentionLayout(NamedTuple):
    """As _ext/kernels/attention.h explains."""

    sizes: Sequence[int]  # batch, heads, key_group, value_group, queries, keys, depth and width
    strides: Sequence[Sequence[int]]  # of Q, K, V, the mask and Y: the start, then between samples, heads and rows
    scale: float
    floor: float
    zeroes_nan: bool

    @property
    def flops(self) -> int:
        batch, heads, _, _, queries, keys, depth, width = self.sizes
        return 2 * batch * heads * queries * keys * (depth + width)
