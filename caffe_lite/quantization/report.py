"""What `quantize` found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class LayerLoss(NamedTuple):
    name: str  # of its output
    kind: str
    error: float  # relative to the size of its output, when it alone is quantized
    quantized: bool


@dataclass(frozen=True)
class Report:
    """Each pair is of the original, then of the result."""

    mode: str
    bits: int
    weight_bytes: tuple[int, int]
    seconds: tuple[float, float]  # for one call
    agreement: float  # of the output that agrees least; 1 if they are equal
    samples: int  # 0 if the inputs were made up
    layers: list[LayerLoss]  # those that lose most come first
