"""Reading a file of lines with tabs between their fields."""

from __future__ import annotations

import os

from caffe_lite.python.core import output_to_list
from caffe_lite.python.dataio import Reader
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobReference
from caffe_lite.python.schema import Scalar, Struct, data_type_for_dtype


class TextFileReader(Reader):
    """`schema` is a Struct of Scalars: str, float32, float64, int32 or int64. `init_net` gets the opening."""

    def __init__(
        self, init_net: Net, filename: str | os.PathLike[str], schema: Struct, num_passes: int = 1, batch_size: int = 1
    ) -> None:
        if not isinstance(schema, Struct) or not all(isinstance(f, Scalar) and not f.dtype.shape for f in schema):
            raise AssertionError("a text file's schema is a Struct of Scalars, each with one value in a row")
        super().__init__(schema)
        self._batch_size = batch_size
        types = [data_type_for_dtype(dtype) for dtype in schema.field_types()]
        self._file = init_net.CreateTextFileReader(
            [], filename=os.fsencode(filename), num_passes=num_passes, field_types=types
        )

    def read(self, read_net: Net) -> tuple[BlobReference, list[BlobReference]]:
        columns = read_net.TextFileReaderRead([self._file], len(self.schema()), batch_size=self._batch_size)
        columns = output_to_list(columns)
        return read_net.IsEmpty(columns[:1], read_net.NextName("should_stop")), columns
