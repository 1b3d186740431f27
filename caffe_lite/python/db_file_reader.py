"""Reading a data set whose columns were saved to a database."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from caffe_lite.ops.stored.serialization import saved_name
from caffe_lite.proto.db import Mode, create_db, format_of
from caffe_lite.python.dataio import Reader
from caffe_lite.python.dataset import Dataset, RandomReader
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobReference
from caffe_lite.python.schema import from_column_list
from caffe_lite.python.scope import NameScope


class DBFileReader(Reader):
    """Loads the whole database when its task starts, and reads the records in a shuffled order.

    The saved blobs are named after the columns. Without `field_names` those are all of them, in alphabetical order.
    """

    default_name_suffix = "db_file_reader"

    def __init__(
        self,
        db_path: str | os.PathLike[str],
        db_type: str,
        name: str | None = None,
        batch_size: int = 100,
        loop_over: bool = False,
        field_names: Sequence[str] | None = None,
    ) -> None:
        format_of(db_type)
        self.db_path, self.db_type = os.path.expanduser(db_path), db_type
        self.name = name or f"{os.path.splitext(os.path.basename(self.db_path))[0]}_{self.default_name_suffix}"
        self.batch_size, self.loop_over = batch_size, loop_over
        super().__init__(self._init_reader_schema(field_names))
        self.ds = Dataset(self.schema(), f"{self.name}_dataset")
        self.ds_reader: RandomReader | None = None

    def _init_reader_schema(self, field_names: Sequence[str] | None = None) -> Any:
        return from_column_list(field_names or sorted(self._saved_names()))

    def _saved_names(self) -> set[str]:
        names = set()
        with closing(create_db(self.db_type, self.db_path, Mode.read)) as database:
            cursor = database.new_cursor()
            while cursor.valid():
                names.add(saved_name(cursor))
                cursor.next()
        return names

    @property
    def _location(self) -> dict[str, Any]:
        """As arguments of Load and Save."""
        return {"db": os.fsencode(self.db_path), "db_type": self.db_type, "absolute_path": True}

    def _start_empty(self, net: Net) -> None:
        with NameScope(self.name):
            self.ds.init_empty(net)

    def setup_ex(self, init_net: Net, finish_net: Net) -> None:
        if self.ds_reader is None:
            self._start_empty(init_net)
            init_net.Load([], self.ds.get_blobs(), source_blob_names=self.ds.fields, **self._location)
            self.ds_reader = self.ds.random_reader(init_net, batch_size=self.batch_size, loop_over=self.loop_over)
            self.ds_reader.sort_and_shuffle(init_net)
            self.ds_reader.computeoffset(init_net)

    def read(self, read_net: Net) -> tuple[BlobReference, list[BlobReference]]:
        if self.ds_reader is None:
            raise AssertionError(f"a {type(self).__name__} needs setup_ex before it reads")
        return self.ds_reader.read(read_net)
