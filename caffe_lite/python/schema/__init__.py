"""Nested records, stored as one tensor for each column. docs/data.md shows how to use them."""

from __future__ import annotations

from typing import Any

from caffe_lite.python.references import BlobReference
from caffe_lite.python.schema.builders import (
    Map,
    MapWithEvicted,
    NamedTuple,
    RawTuple,
    Tuple,
    as_record,
    from_blob_list,
    from_column_list,
    from_dtype,
)
from caffe_lite.python.schema.fields import (
    FIELD_SEPARATOR,
    FeatureSpec,
    Field,
    List,
    ListWithEvicted,
    Metadata,
    Scalar,
    Struct,
)
from caffe_lite.python.schema.records import (
    ConstRecord,
    FeedRecord,
    FetchRecord,
    InitEmptyRecord,
    NewRecord,
    data_type_for_dtype,
    dtype_for_core_type,
)

__all__ = [
    "FIELD_SEPARATOR",
    "BlobReference",
    "ConstRecord",
    "FeatureSpec",
    "FeedRecord",
    "FetchRecord",
    "Field",
    "InitEmptyRecord",
    "List",
    "ListWithEvicted",
    "Map",
    "MapWithEvicted",
    "Metadata",
    "NamedTuple",
    "NewRecord",
    "RawTuple",
    "Scalar",
    "Struct",
    "Tuple",
    "as_record",
    "attach_metadata_to_scalars",
    "data_type_for_dtype",
    "dtype_for_core_type",
    "equal_schemas",
    "from_blob_list",
    "from_column_list",
    "from_dtype",
    "is_schema_subset",
    "schema_check",
]


def is_schema_subset(schema: Field, original_schema: Field) -> bool:
    """By the columns' names."""
    return set(schema.field_names()) <= set(original_schema.field_names())


def equal_schemas(
    schema: Field,
    original_schema: Field,
    check_field_names: bool = True,
    check_field_types: bool = True,
    check_field_metas: bool = False,
) -> bool:
    return not (
        (check_field_names and schema.field_names() != original_schema.field_names())
        or (check_field_types and schema.field_types() != original_schema.field_types())
        or (check_field_metas and schema.field_metadata() != original_schema.field_metadata())
    )


def schema_check(schema: Any, previous: Field | None = None) -> Field:
    """`as_record`, for what must have the columns of `previous`."""
    record = as_record(schema)
    if previous is not None and not equal_schemas(record, previous):
        raise AssertionError(f"expected the schema {previous!r}, not {record!r}")
    return record


def attach_metadata_to_scalars(field: Field, metadata: Metadata) -> None:
    for scalar in field.all_scalars():
        scalar.set_metadata(metadata)
