"""Named counters that nets add to and export."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.counts import NamedCounts
from caffe_lite._ext.locking import BlobLock
from caffe_lite.ops import Action, BlobOperator, OperatorError, Spec, arg, register, require
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema.dtypes import BYTES, FLOAT64, INT64, Array
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.stored.contents import content_of, write_values
from caffe_lite.proto import caffe2_pb2

LEAST, MOST = -(2**63), 2**63 - 1


class StatRegistry:
    """Integer counters by name."""

    thread_safe = True

    def __init__(self) -> None:
        self._counts = NamedCounts()
        self.add = self._counts.add
        self._tallies: dict[bytes, Array] = {}  # each a count that a kernel keeps, and how much of it is in `_counts`
        self._lock = BlobLock()

    def tally(self, key: bytes) -> Array:
        """For a kernel that adds to a counter, in the first item."""
        with self._lock:
            return self._tallies.setdefault(key, np.zeros(2, INT64))

    def export(self, reset: bool) -> dict[bytes, int]:
        """Counts beyond int64 are given as its ends."""
        with self._lock:
            for key, tally in self._tallies.items():
                count, known = tally.tolist()
                self.add((key,), (count - known,))
                tally[1] = count
            counts = self._counts.take(reset)
        return {key: min(max(count, LEAST), MOST) for key, count in counts.items()}


PROCESS_STATISTICS = StatRegistry()


class Reporting(BlobOperator):
    any_device = keeps_to_its_blobs = True


@register()
class StatRegistryCreate(Reporting):
    """Makes a registry of named counters, apart from the process's own."""

    inputs = ""
    outputs = "registry"

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        outputs[0].reset(StatRegistry())


class _OnRegistry(Reporting):
    registry_input: ClassVar[int]

    def registry(self, inputs: Sequence[Blob]) -> StatRegistry:
        at = self.registry_input
        return content_of(inputs[at], self.definition.input[at], StatRegistry) if inputs[at:] else PROCESS_STATISTICS


@register()
class StatRegistryUpdate(_OnRegistry):
    """Adds int64 `amounts` to the counters that the strings in `keys` name, in a registry or else the process's."""

    inputs = "keys amounts registry?"
    outputs = ""
    registry_input = 2

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        keys, amounts = map(spec_of, inputs[:2], self.definition.input)
        keys.expect(BYTES)
        amounts.expect(INT64, shape=keys.shape)
        self.registry(inputs).add(tuple(keys.flat_items()), tuple(amounts.flat_items()))


@register()
class StatRegistryExport(_OnRegistry):
    """The counters of a registry, or else the process's: their names, their int64 counts, and the time for each.

    The time is in nanoseconds since 1970. A count that has outgrown int64 is given as its largest or least value.
    """

    inputs = "registry?"
    outputs = "keys counts times"
    registry_input = 0
    reset: bool = arg(True, "Whether the counters then start again from 0.")

    @classmethod
    def reaches_outside(cls, definition: caffe2_pb2.OperatorDef) -> str:
        return "" if definition.input else "read the process's statistics"

    def infer(self, *_: Spec) -> list[Spec]:
        return [Spec([None], dtype) for dtype in (BYTES, INT64, INT64)]

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        counts = self.registry(inputs).export(self.reset)
        write_values(outputs[0], list(counts), BYTES)
        write_values(outputs[1], list(counts.values()))
        write_values(outputs[2], [time.time_ns()] * len(counts))


class _Put(Reporting):
    inputs = "value"
    outputs = ""
    suffixes: ClassVar[tuple[str, ...]]
    stat_name: str | None = arg(None, "What the counters' names start with; by default the input's name.")
    magnitude_expand: int = arg(1, "The value is multiplied by this, and then cut to an integer.")
    bound: bool = arg(False, "Whether a value beyond int64 counts as its end, and NaN as 0. Otherwise they are errors.")
    default_value: float | None = arg(None, "The value of an empty tensor, which is otherwise an error.")

    def check_arguments(self) -> None:
        require(self.magnitude_expand > 0, f"magnitude_expand must be positive, not {self.magnitude_expand}")
        name = self.definition.input[0] if self.stat_name is None else self.stat_name
        self.keys = tuple(f"{name}/stat_value{suffix}".encode() for suffix in self.suffixes)

    def prepare(self, scope: Scope) -> Action:
        PROCESS_STATISTICS.add(self.keys, (0,) * len(self.keys))
        return self.run

    def amounts(self, value: int) -> tuple[int, ...]:
        raise NotImplementedError

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        whole = inputs[0].integer
        value = self._expanded(inputs[0]) if whole is None else whole * self.magnitude_expand
        if not LEAST <= value <= MOST:
            require(self.bound, f"{value:g}, the value times magnitude_expand, is no int64; see the argument bound")
            value = 0 if math.isnan(value) else MOST if value > 0 else LEAST
        PROCESS_STATISTICS.add(self.keys, self.amounts(int(value)))

    def _expanded(self, blob: Blob) -> float:
        x = spec_of(blob, self.definition.input[0])
        require(x.dtype != BYTES, "the value must be a number")
        value: float | None = x.value.item(0) if x.size else self.default_value
        if value is None:
            raise OperatorError("the value is empty, and there is no default_value")
        product = value * self.magnitude_expand
        if x.dtype.kind == "f" and x.dtype != FLOAT64 and LEAST <= product <= MOST:
            return float(np.float32(product))  # so that float32's 0.7 times 10 is 7
        return product


@register()
class IncrementPut(_Put):
    """Adds a tensor's first item to the process's counter `<stat_name>/stat_value`."""

    suffixes = ("",)

    def amounts(self, value: int) -> tuple[int, ...]:
        return (value,)


@register()
class AveragePut(_Put):
    """Adds a tensor's first item to the process's counter `<stat_name>/stat_value/sum`, and 1 to `.../count`."""

    suffixes = ("/sum", "/count")

    def amounts(self, value: int) -> tuple[int, ...]:
        return value, 1


@register()
class StdDevPut(_Put):
    """AveragePut, with two more counters for a standard deviation.

    `.../sumoffset` adds up each value less the operator's first, and `.../sumsqoffset` the squares of those.
    """

    suffixes = ("/sum", "/count", "/sumoffset", "/sumsqoffset")
    first: int | None = None

    def amounts(self, value: int) -> tuple[int, ...]:
        if self.first is None:
            self.first = value
        offset = value - self.first
        return value, 1, offset, offset * offset
