"""Random draws whose seed is an argument, as in ONNX."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from caffe_lite._ext.ops import arrays
from caffe_lite.ops import Kernel, Spec, arg, register, require
from caffe_lite.ops.engines.seeding import RandomOperator
from caffe_lite.ops.schema.dtypes import FLOAT32, FLOAT64, INT64, Array
from caffe_lite.ops.tensor.random_fills import GaussianFill, UniformFill


class _Seeded(RandomOperator):
    seed: float | None = arg(None, "Makes the sequence of runs repeat. It overrides the device option's `random_seed`.")

    @cached_property
    def stream(self) -> Array:
        return super().stream if self.seed is None else np.array([self.seed, 0], FLOAT64).view(INT64)


@register()
class RandomNormal(GaussianFill, _Seeded):
    """GaussianFill with a `seed`."""


@register()
class RandomUniform(UniformFill, _Seeded):
    """UniformFill with a `seed`."""


@register()
class Multinomial(_Seeded):
    """Draws int64 classes [batch, sample_size], each with the probability that a softmax of its row gives it."""

    inputs = "logits"
    outputs = "classes"
    sample_size: int = arg(1, "How many to draw for each row.")

    def infer(self, logits: Spec) -> Spec:
        logits.expect(FLOAT32, rank=2)
        require(self.sample_size >= 0, f"sample_size must be 0 or more, not {self.sample_size}")
        return Spec([logits.shape[0], self.sample_size], INT64)

    def cpu(self, logits: Spec) -> Kernel:
        return arrays.Multinomial(self.stream)
