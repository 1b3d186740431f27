"""Keeping a slow reader's records in a database."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from caffe_lite.python.dataio import Reader
from caffe_lite.python.db_file_reader import DBFileReader
from caffe_lite.python.net import Net
from caffe_lite.python.nets.plans import ExecutionStep, execution_step
from caffe_lite.python.pipeline import pipe
from caffe_lite.python.scope import NameScope
from caffe_lite.python.task import Cluster, TaskGroup

_THREADS = 16  # the original reader may spend its time waiting


class CachedReader(DBFileReader):
    """Reads the database that `build_cache_step` has filled from `original_reader`."""

    default_name_suffix = "cached_reader"

    def __init__(
        self,
        original_reader: Reader,
        db_path: str | os.PathLike[str],
        db_type: str = "LevelDB",
        name: str | None = None,
        batch_size: int = 100,
        loop_over: bool = False,
    ) -> None:
        self.original_reader = original_reader
        super().__init__(db_path, db_type, name, batch_size, loop_over)

    def _init_reader_schema(self, field_names: Sequence[str] | None = None) -> Any:
        return self.original_reader.schema()

    def build_cache_step(self, overwrite: bool = False) -> ExecutionStep:
        """The step that writes the database. It is empty if that exists now, unless `overwrite`."""
        if os.path.exists(self.db_path) and not overwrite:
            return execution_step("build_step", [])
        start, save = Net("init"), Net("save")
        self._start_empty(start)
        with Cluster(), NameScope(self.name), TaskGroup() as copying:
            pipe(self.original_reader, self.ds.writer(), num_threads=_THREADS)
        save.Save(self.ds.get_blobs(), [], blob_name_overrides=self.ds.fields, **self._location)
        return execution_step("build_cache", [start, copying, save])
