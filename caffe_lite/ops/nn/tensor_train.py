"""A fully connected layer whose weights are a tensor train."""

from __future__ import annotations

import math
from typing import NamedTuple

from caffe_lite._ext.ops import layers as native
from caffe_lite.ops import REQUIRED, Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines import copies
from caffe_lite.ops.engines.broadcast import broadcast
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.spec import require_few


class Contraction(NamedTuple):
    """One core's product: [rows, depth] times the [depth, rank * outputs] at `start` among the cores."""

    rows: int
    depth: int
    rank: int
    outputs: int
    start: int

    @property
    def columns(self) -> int:
        return self.rank * self.outputs


def transposing(pipeline: Pipeline, source: Spec, rows: int, columns: int, target: Spec | None = None) -> Spec:
    matrix, target = source.viewed(rows, columns), target or Spec([columns, rows])
    pipeline.add(copies.transpose(matrix, (1, 0)), [matrix], [target])
    return target


class TrainLayer(Operator):
    """What TT shares with its gradient."""

    inp_sizes: tuple[int, ...] = arg(REQUIRED, "The factors of the number of inputs, one for each core.")
    out_sizes: tuple[int, ...] = arg(REQUIRED, "The factors of the number of outputs.")
    tt_ranks: tuple[int, ...] = arg(REQUIRED, "The rank before each core, and after the last. Both ends are 1.")

    def check_arguments(self) -> None:
        inputs, outputs, ranks = self.inp_sizes, self.out_sizes, self.tt_ranks
        require_few(len(inputs), "inp_sizes")
        fits = 0 < len(inputs) == len(outputs) == len(ranks) - 1
        require(fits, "inp_sizes and out_sizes need an item for each core, and tt_ranks one more")
        require(min(*inputs, *outputs, *ranks) > 0, "the sizes and the ranks must be positive")
        require(ranks[0] == ranks[-1] == 1, "tt_ranks must start and end with 1")

    def contractions(self, batch: int) -> list[Contraction]:
        """From the last core to the first. Each moves its outputs to the front, so that the next inputs are last."""
        found, start = [], 0
        for at in reversed(range(len(self.inp_sizes))):
            rows = math.prod(self.out_sizes[at + 1 :]) * batch * math.prod(self.inp_sizes[:at])
            depth = self.inp_sizes[at] * self.tt_ranks[at + 1]
            found.append(Contraction(rows, depth, self.tt_ranks[at], self.out_sizes[at], start))
            start += depth * found[-1].columns
        return found

    def result_of(self, x: Spec, cores: Spec) -> Spec:
        x.expect(FLOAT32, min_rank=2)
        inputs = math.prod(self.inp_sizes)
        require(x.size_from(1) == inputs, f"{x} must have {inputs} values in a row")
        cores.expect(FLOAT32, shape=[sum(step.depth * step.columns for step in self.contractions(1))])
        return Spec([x.shape[0], math.prod(self.out_sizes)])

    def contract(self, pipeline: Pipeline, step: Contraction, state: Spec, cores: Spec) -> Spec:
        product = Spec([step.rows, step.columns])
        pipeline.add(native.MatMul(step.rows, step.columns, step.depth, start=step.start), [state, cores], [product])
        return transposing(pipeline, product, step.rows * step.rank, step.outputs)

    def flops(self, x: Spec, *_: Spec) -> int:
        return sum(2 * step.rows * step.depth * step.columns for step in self.contractions(x.shape[0]))


@register()
class TT(TrainLayer):
    """An FC of X [N, inputs] whose weights are a tensor train; `tt_core` makes one.

    The vector `cores` holds them from the last to the first, core i as
    [inp_sizes[i], tt_ranks[i + 1], tt_ranks[i], out_sizes[i]].
    """

    inputs = "X b cores"
    parameters = (1, 2)

    def infer(self, x: Spec, b: Spec, cores: Spec) -> Spec:
        y = self.result_of(x, cores)
        b.expect(FLOAT32, shape=y.shape[1:])
        return y

    def cpu(self, x: Spec, b: Spec, cores: Spec) -> Kernel:
        y = self.infer(x, b, cores)
        if y.size == 0:
            return Kernel()
        pipeline, state = Pipeline([x, b, cores], [y]), x
        for step in self.contractions(x.shape[0]):
            state = self.contract(pipeline, step, state, cores)
        transposing(pipeline, state, y.shape[1], y.shape[0], y)
        pipeline.add(broadcast("add", y.shape, b.shape), [y, b], [y])
        return pipeline.kernel()
