"""Checking, growing, trimming and packing a data set's columns."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from caffe_lite._ext.ops import dataset
from caffe_lite.ops import Action, arg, register, require
from caffe_lite.ops.dataset.base import DataOperator, WithFields


@register()
class CheckDatasetConsistency(WithFields):
    """Fails unless columns side by side have as many rows, and each `lengths` adds up to the rows below it."""

    inputs = "columns+"
    outputs = ""

    def action(self) -> Action:
        return partial(dataset.check_table, self.layout)


@register()
class AtomicAppend(DataOperator):
    """Adds rows to several tensors in place: to all of them, or to none.

    The inputs are a mutex, the tensors, and then the rows for each. A tensor with no rows takes any shape and dtype.
    """

    inputs = "mutex tensors+ rows+"
    outputs = "tensors+"

    def check_arguments(self) -> None:
        require(self.input_count == 1 + 2 * self.output_count, "it takes a mutex, and two inputs for each output")

    @property
    def state(self) -> Mapping[int, int]:
        return {at: 1 + at for at in range(self.output_count)}

    @property
    def mutex(self) -> int:
        return 0

    def action(self) -> Action:
        return dataset.append_columns


@register()
class TrimDataset(WithFields):
    """Drops a data set's last records in place, until their number is a multiple of `multiple_of`."""

    inputs = outputs = "columns+"
    multiple_of: int = arg(1, "What the number of records must be divisible by.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.multiple_of > 0, f"multiple_of must be positive, not {self.multiple_of}")
        require(self.input_count == self.output_count, "its outputs must be its inputs")

    @property
    def state(self) -> Mapping[int, int]:
        return {at: at for at in range(self.output_count)}

    def action(self) -> Action:
        return partial(dataset.trim_table, self.layout, self.multiple_of)


@register()
class PackRecords(WithFields):
    """A vector with one string for each record, which Gather, the collectors, queues and Save take like any other."""

    inputs = "columns+"
    outputs = "records"

    def action(self) -> Action:
        return partial(dataset.pack_records, self.layout)


@register()
class UnPackRecords(WithFields):
    """The columns of the records from PackRecords. With no records, they take the types of the `prototypes`."""

    inputs = "records prototypes*"
    outputs = "columns+"

    def check_arguments(self) -> None:
        super().check_arguments()
        count = len(self.fields)
        require(self.output_count == count, f"there are {count} fields, but {self.output_count} outputs")
        require(self.input_count in (1, 1 + count), f"it takes no prototypes, or one for each of {count} fields")

    def action(self) -> Action:
        return dataset.unpack_records
