"""Reading batches of a data set's records. Threads may share a cursor: each record goes to one of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.ops import dataset
from caffe_lite.ops import Action, arg, register, require
from caffe_lite.ops.dataset.base import Batched, Creator, DataOperator, WithFields
from caffe_lite.ops.engines.seeding import RandomOperator
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema.dtypes import INT64, Array


@register()
class CreateTreeCursor(Creator, WithFields):
    """Makes a cursor at the first record of any data set with these columns. Saving it saves its position.

    A column `x:lengths` gives the length of a list for each of its rows, and must come before the columns `x:...` that
    hold the lists' items. Each such group of columns is a domain; the columns in no list are domain 0.
    """

    outputs = "cursor"

    def create(self) -> object:
        return dataset.TreeCursor(self.fields)


@register()
class ResetCursor(DataOperator):
    """Puts a cursor back at the first record."""

    inputs = "cursor"
    outputs = ""

    def action(self) -> Action:
        return dataset.reset_cursor


@register()
class GetCursorOffset(DataOperator):
    """How many rows of each domain a cursor has passed, as int32; nothing before its first read."""

    inputs = "cursor"
    outputs = "offsets"

    def action(self) -> Action:
        return dataset.cursor_offsets


@register()
class ReadNextBatch(Batched):
    """The columns of the next records. After the last record they have no rows."""

    inputs = "cursor columns+"
    outputs = "batch+"
    enforce_batch_size: bool = arg(False, "Whether a last batch that is smaller is dropped.")

    def action(self) -> Action:
        return partial(dataset.read_next, self.batch_size, self.enforce_batch_size)


@register()
class ComputeOffset(DataOperator):
    """For ReadRandomBatch: where each record starts in each domain, and where the last ends. Resets the cursor."""

    inputs = "cursor columns+"
    outputs = "offsets"

    def action(self) -> Action:
        return dataset.compute_offsets


@register()
class ReadRandomBatch(ReadNextBatch):
    """The columns of the next records that `indices` lists. `offsets` is from ComputeOffset."""

    inputs = "cursor indices offsets columns+"
    loop_over: bool = arg(False, "Whether the first batch follows the last.")

    def action(self) -> Action:
        return partial(dataset.read_listed, self.batch_size, self.enforce_batch_size, self.loop_over)


@register()
class SortAndShuffle(Batched, RandomOperator):
    """An order for ReadRandomBatch in which each batch has similar records, such as sentences of like lengths.

    It sorts the records, shuffles each run of `shuffle_size` batches, and then shuffles the whole batches. With a
    `random_seed` in the device option, each run of the net draws another order. Without one it is Caffe2's order, which
    is the same every time, and leaves the last run of batches unmixed.
    """

    inputs = "cursor columns+"
    outputs = "indices"
    batch_size: int = arg(1, "The records in a batch.")
    shuffle_size: int = arg(1, "The batches whose records are mixed.")
    sort_by_field_idx: int = arg(-1, "The column to sort by, which has one value for each record; -1 for none.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.shuffle_size > 0, f"shuffle_size must be positive, not {self.shuffle_size}")

    def _sorted(self, inputs: Sequence[Blob]) -> Array:
        (layout, count), column = dataset.measure_table(inputs), self.sort_by_field_idx
        if column == -1:
            return np.arange(count, dtype=INT64)
        require(0 <= column < layout.count, f"sort_by_field_idx is {column}, but there are {layout.count} columns")
        keys = spec_of(inputs[1 + column], self.definition.input[1 + column])
        require(
            layout.is_top_level(column) and keys.size == count, f"{keys} lacks one value for each record to sort by"
        )
        values = keys.value.reshape(-1)
        if values.dtype.kind == "i" and np.array_equal(narrow := values.astype(np.int16), values):
            values = narrow  # which NumPy sorts by radix
        return np.argsort(values, kind="stable").astype(INT64, copy=False)

    def _shuffled(self, order: Array) -> Array:
        run, batches = self.batch_size * self.shuffle_size, order.size // self.batch_size
        if self.definition.device_option.HasField("random_seed"):
            dataset.shuffle_runs(self.stream, order, min(run, order.size))
            dataset.shuffle_runs(self.stream, places := np.arange(batches, dtype=INT64), batches)
        else:
            if order.size > run:
                runs = order[: (order.size - 1) // run * run].reshape(-1, run)
                runs[:] = runs[:, dataset.fixed_permutation(run)]
            places = dataset.fixed_permutation(batches)
        if batches:
            whole = order[: batches * self.batch_size].reshape(batches, -1)
            whole[:] = whole[places]
        return order

    def action(self) -> Action:
        return lambda inputs, outputs: outputs[0].get_mutable_tensor().copy_from(self._shuffled(self._sorted(inputs)))
