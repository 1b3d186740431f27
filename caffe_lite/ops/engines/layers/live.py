"""Filters that change from run to run, as in training, and so are packed inside the kernel."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from caffe_lite._ext.storage import Storage
from caffe_lite.ops.schema.dtypes import INT64, Array
from caffe_lite.ops.schema.spec import Spec


def offsets(sizes: Iterable[int], steps: Iterable[int], start: int = 0) -> Array:
    """Where each item of an array of these sizes lies, given the step along each dimension."""
    table = np.array(start, INT64)
    for size, step in zip(sizes, steps, strict=True):
        table = table[..., None] + np.arange(size, dtype=INT64) * step
    return table


@dataclass(frozen=True, eq=False)
class LiveFilters:
    """Output o's weight k is item `outputs[o] + inputs[k]` of `source`, or zero where `inputs[k]` is -1."""

    source: Spec
    outputs: Array
    inputs: Array  # [inputs / groups, height, width]
    bias: Spec | None = None
    kept: bool = True  # packed, until the source is written; otherwise they are packed into a temporary at every run

    finite = True  # the kernel looks before it skips zeros

    def then(self, key: Hashable, change: Callable[[Array], Array]) -> LiveFilters:
        """As Filters.then, for a change that treats every output alike."""
        return replace(self, inputs=change(self.inputs[None] + 1)[0] - 1)

    @property
    def operands(self) -> list[Spec]:
        return [self.source] if self.bias is None else [self.source, self.bias]

    @property
    def home(self) -> Storage | None:
        storage = self.source.tensor.storage if self.kept and self.source.tensor is not None else None
        return None if storage is None or storage.volatile else storage
