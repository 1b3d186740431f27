"""FoldingBudget: how much a model may compute from its weights alone, where a few bytes could ask for any amount."""

from __future__ import annotations

from dataclasses import dataclass

from caffe_lite._ext import memory
from caffe_lite.ops import Cost

_WORK_PER_BYTE, _KEPT_PER_BYTE = 16, 8


def work_in(cost: Cost) -> int:
    """A unit of work is a floating-point operation, or a byte read or written."""
    return cost.flops + cost.bytes_read + cost.bytes_written


@dataclass(eq=False)
class FoldingBudget:
    work: int = 10**10
    most_kept: int = 2**30  # bytes of folded constants
    kept: int = 0

    def grant(self, weight_bytes: int) -> None:
        self.work += _WORK_PER_BYTE * weight_bytes
        self.most_kept += _KEPT_PER_BYTE * weight_bytes

    def may_fold(self, cost: Cost) -> bool:
        """Folded constants stay, so they take at most half of the free memory."""
        room = min(self.most_kept, (self.kept + memory.room()) // 2)
        return work_in(cost) <= self.work and self.kept + cost.bytes_written <= room

    def spend(self, cost: Cost) -> None:
        self.work -= work_in(cost)
        self.kept += cost.bytes_written
