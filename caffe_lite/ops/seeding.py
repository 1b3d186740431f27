"""The base of operators that draw random numbers."""

from __future__ import annotations

import os
from functools import cached_property

import numpy as np

from caffe_lite.ops.dtypes import INT64, Array
from caffe_lite.ops.operator import Operator


class RandomOperator(Operator):
    """A subclass gives `stream` to its kernel, which draws with _ext/ops/random.pxd."""

    @cached_property
    def stream(self) -> Array:
        """The seed and the number of runs so far. It belongs to the operator, so it goes on across bindings.

        The seed is the device option's `random_seed`, or else comes from the operating system.
        """
        option = self.definition.device_option
        seed = option.random_seed if option.HasField("random_seed") else int.from_bytes(os.urandom(7), "little")
        return np.array([seed, 0], INT64)

    @property
    def is_pure(self) -> bool:
        return False
