"""The base of operators that draw random numbers."""

from __future__ import annotations

import os
import weakref
from functools import cached_property

import numpy as np

from caffe_lite.ops.schema.dtypes import INT64, Array
from caffe_lite.ops.schema.operator import Operator

_unseeded: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def _fresh_seed() -> int:
    return int.from_bytes(os.urandom(7), "little")


def _after_fork() -> None:
    for stream in list(_unseeded.values()):
        stream[0] = _fresh_seed()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class RandomOperator(Operator):
    """A subclass gives `stream` to its kernel, which draws with _ext/ops/random.pxd."""

    @cached_property
    def stream(self) -> Array:
        """The seed and the number of runs so far. It belongs to the operator, so it goes on across bindings.

        The seed is the device option's `random_seed`, or else comes from the operating system, anew in each process.
        """
        option = self.definition.device_option
        if option.HasField("random_seed"):
            return np.array([option.random_seed, 0], INT64)
        stream = np.array([_fresh_seed(), 0], INT64)
        _unseeded[id(stream)] = stream
        return stream

    @property
    def is_pure(self) -> bool:
        return False
