"""PyTorch's LSTM, as it was exported to Caffe2."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops import sequence
from caffe_lite._ext.ops.engines import Constant, StridedCopy
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines import copies
from caffe_lite.ops.schema.dtypes import FLOAT32, INT64

_SWAP = (1, 0, 2)  # the steps and the batch


@register()
class InferenceLSTM(Operator):
    """`torch.nn.LSTM` on X [T, N, features] in D directions, without a gradient. The states are as in Recurrent.

    For each layer and direction in turn, `weights` has the matrix for the input [4 * H, features], the one for the
    state [4 * H, H], and any biases [4 * H] of both.
    """

    inputs = "X hidden cell weights+"
    outputs = "Y last_hidden last_cell"
    num_layers: int = arg(1, "The number of layers.")
    has_biases: bool = arg(True, "Whether `weights` has the biases.")
    batch_first: bool = arg(False, "Whether X and Y have N before T.")
    bidirectional: bool = arg(False, "Whether each layer also reads the sequence backwards, which makes D 2.")

    def check_arguments(self) -> None:
        self.directions, self.parts = 1 + self.bidirectional, 4 if self.has_biases else 2
        self.runs = self.num_layers * self.directions
        wanted = self.runs * self.parts
        require(self.input_count - 3 == wanted, f"these layers take {wanted} weights, not {self.input_count - 3}")

    def infer(self, x: Spec, hidden: Spec, cell: Spec, *weights: Spec) -> list[Spec]:
        x.expect(FLOAT32, rank=3)
        hidden.expect(rank=3)
        width = hidden.shape[2]
        require(width > 0 and x.shape[2] > 0, f"{x} and {hidden} must have features")
        for state in (hidden, cell):
            state.expect(FLOAT32, shape=[self.runs, x.shape[not self.batch_first], width])
        for at, weight in enumerate(weights):
            run, part = divmod(at, self.parts)
            features = x.shape[2] if run < self.directions else self.directions * width
            weight.expect(FLOAT32, shape=[4 * width, *{0: [features], 1: [width]}.get(part, [])])
        return [Spec([*x.shape[:2], self.directions * width]), Spec(hidden.shape), Spec(hidden.shape)]

    def _joined(self, pipeline: Pipeline, weights: list[Spec], width: int) -> Spec:
        """As Recurrent has them: all matrices, and then all biases."""
        joined, start = Spec([sum(each.size for each in weights if each.rank == 2) + 8 * self.runs * width]), 0
        if not self.has_biases:
            pipeline.add(Constant(np.float32(0)), [], [joined])
        for weight in sorted(weights, key=lambda each: -each.rank):
            pipeline.add(StridedCopy([weight.size], [1], [1], 0, start), [weight], [joined])
            start += weight.size
        return joined

    def cpu(self, *inputs: Spec) -> Kernel:
        (x, hidden, cell, *weights), (y, *states) = inputs, self.infer(*inputs)
        pipeline, width, steps = Pipeline(inputs, [y, *states]), hidden.shape[2], y
        if self.batch_first:
            steps, swapped = copies.transposed(y, _SWAP), copies.transposed(x, _SWAP)
            pipeline.add(copies.transpose(x, _SWAP), [x], [swapped])
            x = swapped
        stack = sequence.Stack(False, width, self.num_layers, self.directions, 0.0, np.zeros(2, INT64))
        pipeline.add(
            stack, [x, hidden, cell, self._joined(pipeline, weights, width)], [steps, *states, Spec([0]), Spec([0])]
        )
        if self.batch_first:
            pipeline.add(copies.transpose(steps, _SWAP), [steps], [y])
        return pipeline.kernel()

    def flops(self, x: Spec, hidden: Spec, cell: Spec, *weights: Spec) -> int:
        return 2 * x.size_to(2) * sum(weight.size for weight in weights)
