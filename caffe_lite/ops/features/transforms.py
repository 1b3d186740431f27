"""Operators that map each column of a batch through a function of its own. NaN stays NaN."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from caffe_lite._ext.ops import features
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.features.columns import expect_column_lengths, from_tables, require_sorted, split_by
from caffe_lite.ops.schema.dtypes import FLOAT32, REALS, Array


class _ColumnMap(Operator):
    in_place = {0: 0}

    def flops(self, x: Spec, *others: Spec) -> int:
        return x.size


def _percentiles(runs: Sequence[Array]) -> Kernel:
    """A run for each column, with rows (value, percentile at it, just below it, just above it), sorted by value."""
    tables = [np.zeros((len(run) + 1, 4)) for run in runs]
    for table, run in zip(tables, runs):
        values, exact, below, above = run.astype(np.float64).T
        with np.errstate(all="ignore"):  # between equal values lies a piece that nothing falls in
            table[1:-1, :3] = np.stack([values[:-1], above[:-1], (below[1:] - above[:-1]) / np.diff(values)], axis=1)
        table[:-1, 3], table[-1, 1] = exact, 1
    bounds = np.concatenate([[], *(run[:, 0] for run in runs)])
    pieces = np.concatenate([np.zeros((0, 4)), *tables])
    return features.Piecewise(len(runs), range(len(runs)), [len(run) for run in runs], bounds, pieces)


def _sampled_percentiles(width: int, samples: Array, lengths: Array) -> Kernel:
    runs = split_by(lengths, samples[:, [0, 1, 1, 1]], "samples")
    require_sorted([run[:, 0] for run in runs], "each column's samples")
    return _percentiles(runs)


@register()
class Percentile(_ColumnMap):
    """The percentile of each value of `X` [N, D], interpolated between samples; 0 below them all and 1 above.

    Column d has the next `lengths[d]` rows of `samples` [M, 2], each a value and its percentile, ascending by value.
    """

    inputs = "X samples lengths"

    def infer(self, x: Spec, samples: Spec, lengths: Spec) -> Spec:
        x.expect(FLOAT32, rank=2)
        samples.expect(FLOAT32, rank=2)
        samples.expect(shape=[samples.shape[0], 2])
        expect_column_lengths(lengths, x)
        return x

    def cpu(self, x: Spec, samples: Spec, lengths: Spec) -> Kernel:
        return from_tables(_sampled_percentiles, x.shape[1], samples, lengths)


@register()
class BisectPercentile(_ColumnMap):
    """The percentile of each value of `X` [N, D], from samples given as arguments; 0 below them all and 1 above.

    A value that equals a sample takes its mapping. One between two samples is interpolated from the upper percentile
    of the first to the lower percentile of the second.
    """

    percentile_raw: tuple[float, ...] = arg((), "Each column's sampled values, in ascending order.")
    percentile_mapping: tuple[float, ...] = arg((), "The percentile of each sample.")
    percentile_lower: tuple[float, ...] = arg((), "The percentile just below each sample.")
    percentile_upper: tuple[float, ...] = arg((), "The percentile just above each sample.")
    lengths: tuple[int, ...] = arg((), "How many samples each column has.")

    def check_arguments(self) -> None:
        columns = self.percentile_raw, self.percentile_mapping, self.percentile_lower, self.percentile_upper
        require(len(set(map(len, columns))) == 1, "the four percentile arguments must be equally long")
        runs = split_by(np.array(self.lengths, np.int64), np.array(columns).T, "samples")
        require_sorted([run[:, 0] for run in runs], "each column's percentile_raw")
        for run in runs:  # of equal samples, the last gives the mapping
            run[:, 1] = run[np.maximum(np.searchsorted(run[:, 0], run[:, 0], "right") - 1, 0), 1]
        self.kernel = _percentiles(runs)

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32, rank=2)
        require(len(self.lengths) == x.shape[1], f"lengths must have an item for each column of {x}")
        return x

    def cpu(self, x: Spec) -> Kernel:
        return self.kernel


@register()
class PiecewiseLinearTransform(_ColumnMap):
    """Maps each column of `X` [N, D] through P lines: `slope * x + intercept` for x in (bound, next bound].

    Values outside a column's P + 1 bounds are first moved to the nearest. The three tables list one column after
    another, and are either all inputs or all arguments.
    """

    inputs = "X bounds? slopes? intercepts?"
    plain_inputs: ClassVar[int] = 1  # those that are not tables
    bounds: tuple[float, ...] = arg((), "D * (P + 1) values, ascending for each column.")
    slopes: tuple[float, ...] = arg((), "D * P values.")
    intercepts: tuple[float, ...] = arg((), "D * P values.")
    binary: bool = arg(
        False, "X is [N], [N, 1] or [N, 2], and only its last column is mapped; a first becomes 1 less the result."
    )

    def check_arguments(self) -> None:
        self.tables: list[Array] = [np.array(table) for table in (self.bounds, self.slopes, self.intercepts)]
        given = sum(table.size > 0 for table in self.tables)
        require(
            (self.input_count - self.plain_inputs, given) in ((0, 3), (3, 0)),
            "bounds, slopes and intercepts must be either all arguments or all inputs",
        )

    def infer(self, x: Spec, *tables: Spec) -> Spec:
        x.expect(FLOAT32, rank=None if self.binary else 2, min_rank=1)
        require(not self.binary or x.shape[1:] in ((), (1,), (2,)), f"{x} must be [N], [N, 1] or [N, 2] when binary")
        for table in tables:
            table.expect(FLOAT32)
        sizes = [table.size for table in (tables or self.tables)]
        count = 1 if self.binary else x.shape[1]
        require(
            count and sizes[1] and sizes[1] % count == 0 and sizes == [sizes[1] + count, sizes[1], sizes[1]],
            f"{sizes[0]} bounds, {sizes[1]} slopes and {sizes[2]} intercepts do not make {count} functions",
        )
        return x

    def lines(self, x: Spec, tables: Sequence[Spec]) -> list[Array]:
        """The bounds, slopes and intercepts, with a row for each column that is mapped."""
        given = [table.value for table in tables] if tables else self.tables
        found = [np.array(table, np.float64).reshape(1 if self.binary else x.shape[1], -1) for table in given]
        require(np.all(found[0][:, :-1] <= found[0][:, 1:]), "each column's bounds must be in ascending order")
        return found

    def cpu(self, x: Spec, *tables: Spec) -> Kernel:
        width = x.size_from(1)
        columns = range(width - 1 if self.binary else 0, width)
        bounds, slopes, intercepts = self.lines(x, tables)
        pieces = np.zeros((len(columns), bounds.shape[1] + 1, 4))
        with np.errstate(all="ignore"):
            at_ends = slopes * bounds[:, 1:] + intercepts
            pieces[:, 0, 1] = pieces[:, 0, 3] = slopes[:, 0] * bounds[:, 0] + intercepts[:, 0]
        at_ends = np.where(bounds[:, 1:] == bounds[:, -1:], at_ends[:, -1:], at_ends)  # where the last bound repeats
        pieces[:, 1:-1, 1:] = np.stack([intercepts, slopes, at_ends], axis=2)
        pieces[:, -1, 1] = at_ends[:, -1]
        lengths, complement = [bounds.shape[1]] * len(columns), len(columns) < width
        return features.Piecewise(width, columns, lengths, bounds.ravel(), pieces.reshape(-1, 4), complement)


@register()
class BatchBoxCox(_ColumnMap):
    """The Box-Cox transform of `X` [N, ...], with a `power` and a `shift` for each item of a row.

    With z = max(X + shift, 1e-6), it is (z^power - 1) / power, or log(z) where the power is 0.
    """

    inputs = "X power shift"

    def infer(self, x: Spec, *tables: Spec) -> Spec:
        x.expect(*REALS, min_rank=1)
        for table in tables:
            table.expect(x.dtype)
            require(table.size == x.size_from(1) or not x.size, f"{table} must have an item for each column of {x}")
        return x

    def cpu(self, *inputs: Spec) -> Kernel:
        return features.BoxCox()
