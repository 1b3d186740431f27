"""Reading a file of lines with tabs between their fields."""

from __future__ import annotations

import codecs
import os
import weakref
from functools import partial

from caffe_lite._ext.ops import dataset
from caffe_lite.ops import REQUIRED, Action, arg, register, require
from caffe_lite.ops.dataset.base import Batched, Creator
from caffe_lite.ops.schema.dtypes import BYTES, NUMBERS
from caffe_lite.ops.schema.reading import dtype_of_code
from caffe_lite.ops.stored.paths import path_arg
from caffe_lite.proto.system import read_at


@register()
class CreateTextFileReader(Creator):
    """Opens a file with a record on each line, and tabs between its fields. Threads may share the reader.

    A zero byte makes the next one, such as a tab, part of the field. Windows's line ends and UTF-8's
    byte order mark belong to no field.
    """

    outputs = "reader"
    outside = "read or write files"
    filename: str = path_arg(REQUIRED, "The file's path.")
    field_types: tuple[int, ...] = arg(REQUIRED, "Each field's DataType: STRING, FLOAT, DOUBLE, INT32 or INT64.")
    num_passes: int = arg(1, "How many times the file is read.")

    def check_arguments(self) -> None:
        self.dtypes = [dtype_of_code(code) for code in self.field_types]
        require(self.dtypes, "field_types is empty")
        for dtype in self.dtypes:
            require(dtype in (BYTES, *NUMBERS), f"a field is a string, float32, float64, int32 or int64, not {dtype}")
        require(self.num_passes > 0, f"num_passes must be positive, not {self.num_passes}")

    def create(self) -> object:
        path = self.filename
        require(os.path.isfile(path), f"{path} {'is not a file' if os.path.exists(path) else 'does not exist'}")
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        read = partial(read_at, descriptor)
        weakref.finalize(read, os.close, descriptor)
        require(read(2, 0) not in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), f"{path} is UTF-16; save it as UTF-8")
        return dataset.TextFile(path, read, self.dtypes, self.num_passes)


@register()
class TextFileReaderRead(Batched):
    """A vector for each field of the next lines. After the last pass they are empty."""

    inputs = "reader"
    outputs = "fields+"

    def action(self) -> Action:
        return partial(dataset.read_lines, self.batch_size)
