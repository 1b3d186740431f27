"""Records in nets and workspaces."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffe_lite.ops.schema.dtypes import BY_CODE, BYTES, CODES, DType
from caffe_lite.python.references import BlobReference
from caffe_lite.python.schema.builders import from_blob_list
from caffe_lite.python.schema.fields import Field, Self
from caffe_lite.python.workspaces.handles import Workspace


def data_type_for_dtype(dtype: DType) -> int:
    """The `core.DataType` of a column's items."""
    base = np.dtype(dtype).base
    base = BYTES if base.kind in "SU" else base
    if base not in CODES:
        raise TypeError(f"no tensor holds {base}")
    return CODES[base]


def dtype_for_core_type(core_type: int) -> type:
    if core_type not in BY_CODE:
        raise TypeError(f"{core_type} is not the DataType of any tensor")
    dtype = BY_CODE[core_type]
    return str if dtype == BYTES else dtype.type


def _references(record: Field) -> list[BlobReference]:
    if not isinstance(record, Field) or not all(isinstance(blob, BlobReference) for blob in record.field_blobs()):
        raise AssertionError("expected a record of BlobReferences, as NewRecord makes")
    return record.field_blobs()


def FetchRecord(blob_record: Self, ws: Workspace | None = None, throw_on_type_mismatch: bool = False) -> Self:
    """A record of the blobs' values, from this workspace or the current one."""
    arrays = [(ws or Workspace.current).fetch_blob(blob) for blob in _references(blob_record)]
    return from_blob_list(blob_record, arrays, throw_on_type_mismatch)


def FeedRecord(blob_record: Field, arrays: Any, ws: Workspace | None = None) -> None:
    """Feeds the blobs from a list of arrays or a record of them, column by column."""
    blobs, arrays = _references(blob_record), arrays.field_blobs() if isinstance(arrays, Field) else arrays
    if len(blobs) != len(arrays):
        raise AssertionError(f"the record has {len(blobs)} columns, but there are {len(arrays)} arrays")
    for blob, array in zip(blobs, arrays):
        (ws or Workspace.current).feed_blob(blob, array)


def NewRecord(net: Any, schema: Self) -> Self:
    """A record of blobs that are new to this net, named after the columns and under the name scope."""
    if not isinstance(schema, Field):
        raise AssertionError(f"expected a schema, not {type(schema).__name__}")
    return from_blob_list(schema, [net.NextScopedBlob(name or "unnamed_scalar") for name in schema.field_names()])


def ConstRecord(net: Any, array_record: Self) -> Self:
    """A record of new blobs, which the net fills with these arrays by `Const`."""
    record = NewRecord(net, array_record)
    for blob, array in zip(record.field_blobs(), array_record.field_blobs()):
        net.Const(array, blob)
    return record


def InitEmptyRecord(net: Any, schema_or_record: Self, enforce_types: bool = False) -> Self:
    """A record whose blobs the net makes with no rows. A column without a dtype is float, unless `enforce_types`."""
    record = schema_or_record if schema_or_record.has_blobs() else NewRecord(net, schema_or_record)
    for blob, dtype in zip(record.field_blobs(), record.field_types()):
        is_typed = enforce_types or dtype.base.kind != "V"
        net.ConstantFill([], blob, shape=[0, *dtype.shape], dtype=data_type_for_dtype(dtype) if is_typed else None)
    return record
