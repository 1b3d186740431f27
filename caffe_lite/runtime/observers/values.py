"""Observers of the values that operators write, for debugging and for calibrating quantization."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.proto.nets import nested_operators
from caffe_lite.runtime.observers.base import Observer, OperatorAttachingObserver


class Range(NamedTuple):
    """Two floats, or two arrays with a value for each channel."""

    min: Any
    max: Any


class Histogram:
    """Equal bins whose width is a power of two. When values leave them, bins merge in pairs, so counts stay exact."""

    def __init__(self, bins: int) -> None:
        self.counts = np.zeros(bins, np.int64)
        self.min, self.max = math.inf, -math.inf
        self._exponent, self._first = -1000, 0  # bin i starts at (first + i) * 2 ** exponent

    @property
    def edges(self) -> Array:
        return np.ldexp(self._first + np.arange(len(self.counts) + 1.0), self._exponent)

    def add(self, values: Array) -> None:
        """The values must be finite."""
        if values.size:
            self.min, self.max = min(self.min, float(values.min())), max(self.max, float(values.max()))
            self._cover()
            places = np.floor(np.ldexp(values.astype(np.float64), -self._exponent)) - self._first
            self.counts += np.bincount(places.astype(np.intp).ravel(), minlength=len(self.counts))

    def _cover(self) -> None:
        bins, span = len(self.counts), self.max / 2 - self.min / 2
        finest = math.frexp(max(span / bins, max(-self.min, self.max) * 2**-50))[1] if self.min or self.max else -1000
        exponent = max(self._exponent, finest)
        while (first := self._bin(self.min, exponent)) + bins <= self._bin(self.max, exponent):
            exponent += 1
        (used,) = np.nonzero(self.counts)
        merged = np.zeros_like(self.counts)
        np.add.at(merged, ((self._first + used) >> min(exponent - self._exponent, 62)) - first, self.counts[used])
        self.counts, self._exponent, self._first = merged, exponent, first

    @staticmethod
    def _bin(value: float, exponent: int) -> int:
        return math.floor(math.ldexp(value, -exponent))

    def range(self, keep: float = 1.0) -> Range:
        """The edges that hold at least this share of the values, with the rest split evenly between the tails."""
        if not 0 < keep <= 1:
            raise ValueError(f"keep must be above 0 and at most 1, not {keep}")
        sums = np.cumsum(self.counts)
        tail = sums[-1] * (1 - keep) / 2
        low, high = np.searchsorted(sums, tail, "right"), np.searchsorted(sums, sums[-1] - tail) + 1
        return Range(max(self.min, float(self.edges[low])), min(self.max, float(self.edges[high])))


class _ValueObserver(OperatorAttachingObserver):
    """Each copy keeps its own operator's results. Where operators write one blob, the last one's stand for it."""

    def __init__(self, blobs: Collection[object] | None = None) -> None:
        self._wanted = None if blobs is None else {str(name) for name in blobs}

    def attached(self) -> None:
        self._found: dict[str, Any] = {}
        self._not_finite: dict[str, int] = {}
        if self._wanted and not self.position:
            written = {name for operator in nested_operators(self.subject.definition.op) for name in operator.output}
            if unknown := sorted(self._wanted - written):
                warnings.warn(f"{type(self).__name__}: no operator writes {unknown}", stacklevel=3)

    def operator_observer(self, operator: Any) -> Observer | None:
        holds_nets = any(given.HasField("n") for given in operator.definition.arg)
        wanted = self._wanted is None or holds_nets or not self._wanted.isdisjoint(operator.definition.output)
        return self.copy() if wanted else None

    def _outputs(self) -> Iterator[tuple[str, Array, Array]]:
        """Each numeric output's name and values, and which of them are finite."""
        for spec in self.subject.outputs if self.position else ():
            if spec and spec.size and spec.dtype.kind in "fiu" and (self._wanted is None or spec.name in self._wanted):
                values = spec.tensor.to("cpu").numpy(writable=False)
                finite = np.isfinite(values)
                self._not_finite[spec.name] = self._not_finite.get(spec.name, 0) + spec.size - int(finite.sum())
                if finite.any():
                    yield spec.name, values, finite

    def _results(self) -> dict[str, Any]:
        return {name: found for each in (self, *self.descendants()) for name, found in each._found.items()}

    @property
    def not_finite(self) -> dict[str, int]:
        """How many NaNs and infinities each blob had, if any, in the order of the net. Other results leave them out."""
        return {name: n for each in (self, *self.descendants()) for name, n in each._not_finite.items() if n}

    def ranges(self) -> dict[str, Range]:
        raise NotImplementedError

    def debug_info(self) -> str:
        return "\n".join(f"{name!r}: {low} to {high}" for name, (low, high) in self.ranges().items())


class MinMaxObserver(_ValueObserver):
    """The least and the greatest value of each output, or of `blobs`; with `axis`, for each place along that."""

    def __init__(self, blobs: Collection[object] | None = None, axis: int | None = None) -> None:
        super().__init__(blobs)
        self._axis = axis

    def stop(self) -> None:
        for name, values, finite in self._outputs():
            axes = tuple(axis for axis in range(values.ndim) if self._axis not in (axis, axis - values.ndim))
            low = np.minimum.reduce(values, axes, np.float64, where=finite, initial=np.inf)
            high = np.maximum.reduce(values, axes, np.float64, where=finite, initial=-np.inf)
            before = self._found.get(name, Range(low, high))
            if np.shape(before.min) != low.shape:
                raise RuntimeError(f"MinMaxObserver: the size of {name!r} along axis {self._axis} has changed")
            self._found[name] = Range(np.minimum(low, before.min), np.maximum(high, before.max))

    def ranges(self) -> dict[str, Range]:
        return self._results()


class HistogramObserver(_ValueObserver):
    """A Histogram of each output, or of `blobs`."""

    def __init__(self, blobs: Collection[object] | None = None, bins: int = 2048) -> None:
        super().__init__(blobs)
        if not 2 <= bins <= 1 << 24:
            raise ValueError(f"a histogram has 2 to {1 << 24} bins, not {bins}")
        self._bins = bins

    def stop(self) -> None:
        for name, values, finite in self._outputs():
            self._found.setdefault(name, Histogram(self._bins)).add(values[finite])

    def histograms(self) -> dict[str, Histogram]:
        return self._results()

    def ranges(self, keep: float = 1.0) -> dict[str, Range]:
        """See `Histogram.range`: 0.9999 drops the outliers that would waste a quantizer's levels."""
        return {name: histogram.range(keep) for name, histogram in self.histograms().items()}
