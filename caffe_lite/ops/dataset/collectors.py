"""Keeping the last, or a uniform sample, of all the rows or tensors that a net has seen."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from caffe_lite._ext.ops import dataset
from caffe_lite.ops import REQUIRED, Action, Spec, arg, register, require
from caffe_lite.ops.dataset.base import Creator, DataOperator
from caffe_lite.ops.engines.seeding import RandomOperator


class _Collector(DataOperator):
    num_to_collect: int = arg(REQUIRED, "How many to keep.")

    def check_arguments(self) -> None:
        require(0 < self.num_to_collect < 2**31, f"num_to_collect cannot be {self.num_to_collect}")


@register()
class LastNWindowCollector(_Collector):
    """Keeps the last rows of all `data` so far in `window`, a ring whose next row to write is `next`.

    The outputs are the inputs of the same names. An empty `window` starts the counts from 0. Shape inference gives the
    shape that it has once it is full.
    """

    inputs = "window next data mutex? visited?"
    outputs = "window next visited?"
    starts_empty = (0,)

    def check_arguments(self) -> None:
        super().check_arguments()
        require((self.input_count == 5) == (self.output_count == 3), "`visited` must be an input and an output")

    @property
    def state(self) -> Mapping[int, int]:
        return dict(zip(range(self.output_count), (0, 1, 4)))

    @property
    def mutex(self) -> int | None:
        return 3 if self.input_count > 3 else None

    def infer(self, window: Spec, next: Spec, data: Spec, *rest: Spec) -> list[Spec]:
        data.expect(min_rank=1)
        return [Spec([self.num_to_collect, *data.shape[1:]], data.dtype), next, *rest[1:]]

    def action(self) -> Action:
        return partial(dataset.collect_last, self.num_to_collect)


@register()
class ReservoirSampling(_Collector, RandomOperator):
    """Keeps a uniform sample of the rows of all `data` so far, whose number is the int64 `visited`.

    The outputs are the inputs of the same names, and an empty `sample` starts over. With `ids`, a row is passed over
    if its id is in the sample or came earlier in the batch. `places` is then a map with int64 keys, and `sampled_ids`
    gets the id of each row of the sample.
    """

    inputs = "sample visited data mutex ids? places? sampled_ids?"
    outputs = "sample visited places? sampled_ids?"

    def check_arguments(self) -> None:
        super().check_arguments()
        counts = self.input_count, self.output_count
        require(counts in ((4, 2), (7, 4)), "it takes 4 inputs and 2 outputs, or 7 and 4 with ids")

    @property
    def state(self) -> Mapping[int, int]:
        return dict(zip(range(self.output_count), (0, 1, 5, 6)))

    @property
    def mutex(self) -> int:
        return 3

    def action(self) -> Action:
        return partial(dataset.sample_rows, self.num_to_collect, self.stream)


@register()
class CreateTensorVector(Creator):
    """Makes an empty list of tensors, for CollectTensor."""

    outputs = "vector"

    def create(self) -> object:
        return dataset.TensorVector()


@register()
class CollectTensor(_Collector, RandomOperator):
    """Keeps copies of the tensors of a uniform sample of all runs so far: each in its vector, and all in one place."""

    inputs = "vectors+ tensors+"
    outputs = "vectors+"

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.input_count == 2 * self.output_count, "it takes a vector and a tensor for each output")

    @property
    def state(self) -> Mapping[int, int]:
        return {at: at for at in range(self.output_count)}

    def action(self) -> Action:
        return partial(dataset.sample_tensors, self.num_to_collect, self.stream)


@register()
class TensorVectorSize(DataOperator):
    """The number of a vector's tensors, as an int32 scalar."""

    inputs = "vector"
    outputs = "size"

    def action(self) -> Action:
        return dataset.vector_size


@register()
class ConcatTensorVector(DataOperator):
    """The rows of all of a vector's tensors."""

    inputs = "vector"
    outputs = "rows"

    def action(self) -> Action:
        return dataset.concat_vector
