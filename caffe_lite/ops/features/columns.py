"""What the operators share that have a table of values for each column of a batch."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from caffe_lite._ext.memory import require_objects
from caffe_lite.ops import Kernel, Spec, require
from caffe_lite.ops.schema.dtypes import INDICES, Array


def expect_column_lengths(lengths: Spec, data: Spec) -> None:
    """All of a row's items count as columns, so a vector has one."""
    lengths.expect(*INDICES)
    require(lengths.size == data.size_from(1), f"{lengths} must have an item for each column of {data}")


def split_by(lengths: Array, values: Array, what: str) -> list[Array]:
    """The runs of `values` that have these lengths."""
    require_objects(lengths.size, f"runs of {what}")
    sizes = lengths.ravel().tolist()
    require(min(sizes, default=0) >= 0, f"the lengths of {what} must not be negative")
    require(sum(sizes) == len(values), f"the lengths sum to {sum(sizes)}, but there are {len(values)} {what}")
    return [values[end - size : end] for size, end in zip(sizes, np.cumsum(sizes).tolist())]


def require_sorted(runs: list[Array], what: str) -> None:
    require(all(np.all(run[:-1] <= run[1:]) for run in runs), f"{what} must be in ascending order")


def from_tables(make: Callable[..., Kernel], width: int, largest: Spec, *others: Spec) -> Kernel:
    """`make(width, *the tables' values)`, kept while they stay the same, so that a new batch size costs little."""
    arrays = [other.value for other in others]
    key = make, width, *((array.dtype, array.tobytes()) for array in arrays)
    return largest.derive(key, lambda array: make(width, array, *arrays))
