"""Iteration counts, counters and flags. They live on the CPU, whatever the operator's device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Action, BlobOperator, Kernel, OperatorError, Spec, arg, register, require
from caffe_lite.ops.control.statistics import PROCESS_STATISTICS
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import BOOL, INDICES, INT32, INT64, Array, DType
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.schema.reading import single_value
from caffe_lite.ops.stored.contents import AtomicBool, Counter, Mutex, content_of, write_values


def _plus(value: int, step: int, dtype: DType = INT64) -> int:
    limit = 1 << 8 * dtype.itemsize - 1
    if not -limit <= value + step < limit:
        raise OperatorError(f"{value} + {step} overflows {dtype}")
    return value + step


class _OnState(BlobOperator):
    any_device = stateless = True

    def item(self, inputs: Sequence[Blob], index: int, *dtypes: DType) -> Any:
        return single_value(spec_of(inputs[index], self.definition.input[index]), *dtypes)


@register()
class CreateMutex(_OnState):
    """Makes a mutex, which the atomic operators take. Nets that name the same one take turns."""

    inputs = ""
    outputs = "mutex"

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        outputs[0].reset(Mutex())


@register()
class Iter(_OnState):
    """Adds 1 to an integer tensor of one item. Without an input it counts in its output, from 0."""

    inputs = "iteration?"
    outputs = "next"

    def infer(self, *inputs: Spec) -> Spec:
        return inputs[-1] if inputs else Spec([1], INT64)

    def tally(self) -> Array | None:
        return None

    def shortcut(self, inputs: Sequence[Blob]) -> tuple[Kernel, Sequence[Spec]] | None:
        """Keeps Python out of a training step."""
        if not inputs or not inputs[-1].is_tensor("cpu") or "optimizer" not in registry.families():
            return None
        from caffe_lite._ext.ops import optimizer  # which a small build lacks

        count = spec_of(inputs[-1], self.definition.input[-1])
        return (optimizer.Increment(self.tally()), [count]) if count.size == 1 and count.dtype == INT64 else None

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        blob = outputs[0]
        if not inputs and blob.empty:
            write_values(blob, [0], INT64)
        count = spec_of((inputs or outputs)[-1], (self.definition.input or self.definition.output)[-1])
        value = single_value(count, *INDICES)
        require(value >= 0, "the iteration is negative")
        blob.get_mutable_tensor().copy_from(np.full(count.shape, _plus(value, 1, count.dtype), count.dtype))


@register()
class AtomicIter(Iter):
    """Adds 1 to an integer tensor of one item, under a mutex.

    The process's statistics count its runs, as `atomic_iter/stats/<iteration>/num_iter`.
    """

    inputs = "mutex iteration"

    @property
    def statistic(self) -> bytes:
        return f"atomic_iter/stats/{self.definition.input[1]}/num_iter".encode()

    def tally(self) -> Array:
        return PROCESS_STATISTICS.tally(self.statistic)

    def shortcut(self, inputs: Sequence[Blob]) -> tuple[Kernel, Sequence[Spec]] | None:
        content_of(inputs[0], self.definition.input[0], Mutex)
        return super().shortcut(inputs)

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        content_of(inputs[0], self.definition.input[0], Mutex)
        super().run(inputs, outputs)
        PROCESS_STATISTICS.add((self.statistic,), (1,))


@register()
class AtomicFetchAdd(_OnState):
    """The sum of two int32 tensors of one item, and the first as it was, as scalars, under a mutex."""

    inputs = "mutex value increment"
    outputs = "sum previous"
    dtype: ClassVar[DType] = INT32

    def infer(self, *inputs: Spec) -> list[Spec]:
        return [Spec([], self.dtype)] * 2

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        content_of(inputs[0], self.definition.input[0], Mutex)
        value, increment = self.item(inputs, 1, self.dtype), self.item(inputs, 2, self.dtype)
        write_values(outputs[0], _plus(value, increment, self.dtype), self.dtype)
        write_values(outputs[1], value, self.dtype)


@register()
class AtomicFetchAdd64(AtomicFetchAdd):
    """AtomicFetchAdd for int64."""

    dtype = INT64


@register()
class CreateAtomicBool(_OnState):
    """Makes a flag that is false."""

    inputs = ""
    outputs = "flag"

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        outputs[0].reset(AtomicBool())


@register()
class ConditionalSetAtomicBool(_OnState):
    """Makes a flag true if `condition`, a bool tensor of one item, is."""

    inputs = "flag condition"
    outputs = ""

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        flag = content_of(inputs[0], self.definition.input[0], AtomicBool)
        if self.item(inputs, 1, BOOL):
            flag.value = True


@register()
class CheckAtomicBool(_OnState):
    """A flag's value, as a bool vector of one item."""

    inputs = "flag"
    outputs = "value"

    def infer(self, flag: Spec) -> Spec:
        return Spec([1], BOOL)

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        write_values(outputs[0], [content_of(inputs[0], self.definition.input[0], AtomicBool).value], BOOL)


class _Starting(_OnState):
    init_count: int = arg(0, "The count to start from.")

    def check_arguments(self) -> None:
        require(self.init_count >= 0, f"init_count cannot be {self.init_count}")


@register()
class CreateCounter(_Starting):
    """Makes a counter."""

    inputs = ""
    outputs = "counter"

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        outputs[0].reset(Counter(self.init_count))


class _OnCounter(_OnState):
    """Gives an answer from a counter's count, and then moves that."""

    inputs = "counter"
    tells_done: ClassVar[bool] = False  # whether the answer is if the count is 0 or less, and not the count
    step: ClassVar[int] = 0

    def infer(self, counter: Spec) -> Spec:
        return Spec([], BOOL if self.tells_done else INT64)

    def move(self, counter: Counter) -> int:
        """Gives the count before that."""
        try:
            return counter.add(self.step)
        except OverflowError as error:
            raise OperatorError(str(error)) from None

    def prepare(self, scope: Scope) -> Action:
        name, tells_done = self.definition.input[0], self.tells_done

        def run(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            before = self.move(content_of(inputs[0], name, Counter))
            if outputs:
                outputs[0].set_scalar(before <= 0 if tells_done else before, BOOL if tells_done else INT64)

        return run


@register()
class RetrieveCount(_OnCounter):
    """A counter's count, as an int64 scalar."""

    outputs = "count"


@register()
class CheckCounterDone(_OnCounter):
    """Whether a counter's count is 0 or less, as a bool scalar."""

    outputs = "done"
    tells_done = True


@register()
class CountDown(CheckCounterDone):
    """Takes 1 from a counter. Gives whether its count was 0 or less before that, as a bool scalar."""

    step = -1


@register()
class CountUp(_OnCounter):
    """Adds 1 to a counter. Gives its count before that, as an int64 scalar."""

    outputs = "previous"
    step = 1


@register()
class ResetCounter(_OnCounter, _Starting):
    """Sets a counter to `init_count`. Gives its count before that, as an int64 scalar."""

    outputs = "previous?"

    def move(self, counter: Counter) -> int:
        return counter.exchange(self.init_count)
