"""The scan that turns lengths into offsets."""

from __future__ import annotations

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import MAX_THREADS, MIN_THREADS, ceil_div, integers
from caffe_lite.ops.execution.gpu_launches import Launches
from caffe_lite.ops.schema.dtypes import INT64

BAD_ID = "id {} is out of range for {} segments"
UNLIMITED = 2**63 - 1
_LEAST_SHARE = 16 * MAX_THREADS  # lengths for one block, which needs no second launch
_MOST_BLOCKS = 1024


def offsets_of(
    plan: Launches, lengths: Spec, total: int = -1, *, limit: int = UNLIMITED, most: int = UNLIMITED
) -> Spec:
    """The size + 1 running sums, and then the longest length.

    They must come to `total` unless that is negative. A length counts as at most `limit`, and is refused above `most`.
    """
    count = lengths.size
    share = max(ceil_div(count, _MOST_BLOCKS), _LEAST_SHARE)
    blocks, threads = max(ceil_div(count, share), 1), MAX_THREADS if count > 4 * MIN_THREADS else MIN_THREADS
    given, offsets, totals = (integers(lengths), count, share, limit), Spec([count + 2], INT64), None
    if blocks > 1:
        totals = Spec([blocks, 2], INT64)
        plan.launch("tensor_scan", "lengths_totals", blocks, threads, given, totals)
    checks = (
        plan.check(lengths, "length {}, at position {}, is negative or too large"),
        plan.check(lengths, f"the lengths{', once cut,' * (limit < UNLIMITED)} sum to {{}}, but there are {{}} items"),
        plan.check(lengths, "length {} is above the packed width, {}"),
    )
    plan.launch("tensor_scan", "lengths_offsets", blocks, threads, given, totals, offsets, total, most, *checks)
    return offsets
