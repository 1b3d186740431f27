"""Data sets in memory: one blob for each column of a schema."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from caffe_lite.python.dataio import Reader, Writer
from caffe_lite.python.net import Net
from caffe_lite.python.nets.claims import unclaimed_blob
from caffe_lite.python.nets.plans import ExecutionStep, execution_step
from caffe_lite.python.references import BlobName, BlobReference
from caffe_lite.python.schema import InitEmptyRecord, Struct, from_blob_list, from_column_list
from caffe_lite.python.scope import NameScope
from caffe_lite.python.workspaces.handles import Workspace


def Const(net: Net, value: ArrayLike, dtype: DTypeLike | None = None, name: str | None = None) -> BlobReference:
    """A new external input of the net, which is fed to the current workspace at once."""
    blob: BlobReference = net.AddExternalInput(BlobReference(net.NextName(name)))
    Workspace.current.feed_blob(blob, np.array(value, dtype))
    return blob


def execution_step_with_progress(name: str, init_net: Net, substeps: Any, rows_read: BlobName) -> ExecutionStep:
    """Runs the substeps side by side, and prints `rows_read` every five seconds."""
    report = Net("report_net")
    report.Print([rows_read], [])
    return execution_step(name, substeps, report_net=report, report_interval=5, concurrent_substeps=True)


class SequentialReader(Reader):
    """What `Dataset.reader` gives."""

    def __init__(self, dataset: Dataset, name: str | None, batch_size: int, enforce_batch_size: bool) -> None:
        super().__init__(dataset.content())
        self.dataset, self.name = dataset, name or f"{dataset.name}_cursor"
        self.batch_size, self.enforce_batch_size = batch_size, enforce_batch_size
        self.cursor: BlobReference | None = None
        self._is_named = bool(name)

    def setup_ex(self, init_net: Net, finish_net: Net | None) -> None:
        if self.cursor is None:
            blob = init_net.NextScopedBlob(self.name) if self._is_named else unclaimed_blob(init_net, self.name)
            self.cursor = init_net.CreateTreeCursor([], blob, fields=self.dataset.fields)

    def _made_cursor(self) -> BlobReference:
        if self.cursor is None:
            raise AssertionError("the reader has no cursor: give it an init_net, or call setup_ex")
        return self.cursor

    def reset(self, net: Net) -> None:
        net.ResetCursor([self._made_cursor()], [])

    def read(self, read_net: Net) -> tuple[BlobReference, list[BlobReference]]:
        return self._read_by(read_net, "ReadNextBatch", [])

    def _read_by(self, net: Net, op_type: str, guides: list[Any], **more: Any) -> tuple[Any, list[BlobReference]]:
        inputs = [self._made_cursor(), *guides, *self.dataset.get_blobs()]
        with NameScope(net.NextName(self.name)):
            batch = [net.NextScopedBlob(column) for column in self.dataset.fields]
            sizes = {"batch_size": self.batch_size, "enforce_batch_size": self.enforce_batch_size}
            getattr(net, op_type)(inputs, batch, **sizes, **more)
            return net.IsEmpty(batch[:1]), [BlobReference(blob, net) for blob in batch]


class RandomReader(SequentialReader):
    """What `Dataset.random_reader` gives. It needs `computeoffset`, and `indices` or `sort_and_shuffle`."""

    indices: BlobName | None = None
    offsets: BlobReference | None = None
    loop_over = False

    def _derive(self, net: Net, op_type: str, name: str, **arguments: Any) -> Any:
        self.reset(net)
        cursor = self._made_cursor()
        return getattr(net, op_type)([cursor, *self.dataset.get_blobs()], cursor + f"/{name}", **arguments)

    def computeoffset(self, net: Net) -> None:
        """Adds the finding of where each record starts. Run that again after the data set has changed."""
        self.offsets = self._derive(net, "ComputeOffset", "offsets")

    def sort_and_shuffle(
        self,
        net: Net,
        sort_by_field: str | None = None,
        shuffle_size: int = 1,
        batch_size: int = 1,
        random_seed: int | None = None,
    ) -> None:
        """Adds a SortAndShuffle that gives the order. With a seed each run of the net gives another."""
        if sort_by_field and sort_by_field not in self.dataset.fields:
            raise AssertionError(f"there is no column {sort_by_field!r} among {self.dataset.fields}")
        column = self.dataset.fields.index(sort_by_field) if sort_by_field else -1
        sizes = {"shuffle_size": shuffle_size, "batch_size": batch_size}
        self.indices = self._derive(
            net, "SortAndShuffle", "indices", sort_by_field_idx=column, random_seed=random_seed, **sizes
        )

    def read(self, read_net: Net) -> tuple[BlobReference, list[BlobReference]]:
        if self.indices is None or self.offsets is None:
            raise AssertionError("a random reader needs computeoffset, and its indices or sort_and_shuffle")
        return self._read_by(read_net, "ReadRandomBatch", [self.indices, self.offsets], loop_over=self.loop_over)


class AppendingWriter(Writer):
    """What `Dataset.writer` gives. A batch is added to all the columns, or to none."""

    def __init__(self, content: Struct) -> None:
        self._content = content
        self.mutex: BlobReference | None = None

    def setup_ex(self, init_net: Net, finish_net: Net | None) -> None:
        if self.mutex is None:
            self.mutex = init_net.CreateMutex([])

    def write(self, writer_net: Net, fields: Sequence[BlobName]) -> None:
        columns = self._content.field_blobs()
        if self.mutex is None:
            raise AssertionError("the writer has no mutex: give it an init_net, or call setup_ex")
        if len(fields) != len(columns):
            raise AssertionError(f"the data set has {len(columns)} columns, but the batch has {len(fields)}")
        writer_net.CheckDatasetConsistency(fields, [], fields=self._content.field_names())
        writer_net.AtomicAppend([self.mutex, *columns, *fields], columns)


class Dataset:
    """Dataset(record) on a record's blobs. One of a schema, or of columns' names, needs `init_empty`."""

    def __init__(self, fields: Struct | list[str], name: str | None = None) -> None:
        if not isinstance(fields, Struct | list):
            raise AssertionError(f"a Dataset is made of a Struct or a list of names, not of {type(fields).__name__}")
        self.schema: Struct = from_column_list(fields) if isinstance(fields, list) else fields
        self.fields, self.field_types = self.schema.field_names(), self.schema.field_types()
        self.name = name or "dataset"
        self.field_blobs = self.schema.field_blobs() if self.schema.has_blobs() else None
        self._columns: list[BlobReference] = []  # from `init_empty`

    def init_empty(self, init_net: Net) -> None:
        """Takes blobs that no other data set has, which the net makes with no rows. Later calls empty the same."""
        self._columns = self._columns or [unclaimed_blob(init_net, name) for name in self.fields]
        self.field_blobs = InitEmptyRecord(init_net, from_blob_list(self.schema, self._columns)).field_blobs()

    def init_from_dataframe(self, net: Net, dataframe: Any) -> None:
        """Takes the columns of a pandas DataFrame, in their order, by `Const`."""
        if len(dataframe.columns) != len(self.fields):
            raise AssertionError(f"the schema has {len(self.fields)} columns, but the frame {len(dataframe.columns)}")
        columns = zip(self.fields, dataframe.columns)
        self.field_blobs = [Const(net, dataframe[column], name=name) for name, column in columns]

    def field_names(self) -> list[str]:
        return self.fields

    def get_blobs(self) -> list[BlobReference]:
        if not self.field_blobs:
            raise AssertionError(f"data set {self.name!r} has no blobs; init_empty makes them")
        return self.field_blobs

    def content(self) -> Struct:
        """The record of its blobs."""
        return from_blob_list(self.schema, self.get_blobs())

    def trim(self, net: Net, multiple_of: int) -> None:
        """Adds the dropping of the last records, so that their number is a multiple of this."""
        net.TrimDataset(self.get_blobs(), self.get_blobs(), fields=self.fields, multiple_of=multiple_of)

    def reader(
        self,
        init_net: Net | None = None,
        cursor_name: str | None = None,
        batch_size: int = 1,
        enforce_batch_size: bool = False,
    ) -> SequentialReader:
        """Reads the records in order. `init_net` gets the making of its cursor; without one a pipe sees to that."""
        reader = SequentialReader(self, cursor_name, batch_size, enforce_batch_size)
        if init_net is not None:
            reader.setup_ex(init_net, None)
        return reader

    def random_reader(
        self,
        init_net: Net | None = None,
        indices: BlobName | None = None,
        cursor_name: str | None = None,
        batch_size: int = 1,
        loop_over: bool = False,
        enforce_batch_size: bool = False,
    ) -> RandomReader:
        """Reads the records that the blob `indices` lists; over and over with `loop_over`."""
        reader = RandomReader(self, cursor_name, batch_size, enforce_batch_size)
        reader.indices, reader.loop_over = indices, loop_over
        if init_net is not None:
            reader.setup_ex(init_net, None)
        return reader

    def writer(self, init_net: Net | None = None) -> AppendingWriter:
        writer = AppendingWriter(self.content())
        if init_net is not None:
            writer.setup_ex(init_net, None)
        return writer
