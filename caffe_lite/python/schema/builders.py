"""Short ways to make a schema or a record."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from caffe_lite.python.references import BlobReference
from caffe_lite.python.schema.fields import (
    FIELD_SEPARATOR,
    Field,
    List,
    ListWithEvicted,
    Scalar,
    Self,
    Struct,
    as_field,
)


def Map(keys: Any, values: Any, keys_name: str = "keys", values_name: str = "values", lengths_blob: Any = None) -> List:
    """A List of pairs."""
    return List(Struct((keys_name, keys), (values_name, values)), lengths_blob)


def MapWithEvicted(
    keys: Any,
    values: Any,
    keys_name: str = "keys",
    values_name: str = "values",
    lengths_blob: Any = None,
    evicted_values: Any = None,
) -> ListWithEvicted:
    return ListWithEvicted(Struct((keys_name, keys), (values_name, values)), lengths_blob, evicted_values)


def NamedTuple(name_prefix: str, *fields: Any) -> Struct:
    """A Struct whose fields are numbered: `prefix_0`, `prefix_1` and so on."""
    return Struct(*((f"{name_prefix}_{place}", field) for place, field in enumerate(fields)))


def Tuple(*fields: Any) -> Struct:
    return NamedTuple("field", *fields)


def RawTuple(num_fields: int, name_prefix: str = "field") -> Struct:
    """A tuple of columns without dtypes."""
    if num_fields < 0:
        raise AssertionError(f"a tuple cannot have {num_fields} fields")
    return NamedTuple(name_prefix, *[Scalar()] * num_fields)


def from_dtype(dtype: Any, _outer_shape: tuple[int, ...] = ()) -> Field:
    """A Scalar, or a Struct for a structured dtype."""
    dtype = np.dtype(dtype)
    base, shape = dtype.base, _outer_shape + dtype.shape
    if base.names is None:
        return Scalar((base, shape) if shape else base)
    return Struct(*((name, from_dtype(base[name], shape)) for name in base.names))


def _tree(columns: list[tuple[str, Scalar]]) -> Field:
    """The field with columns at these paths."""
    if any(not path for path, _ in columns):
        if len(columns) > 1:
            raise ValueError("a column's name is repeated, or is the start of another's")
        return columns[0][1]
    below: dict[str, list[tuple[str, Scalar]]] = {}
    for path, column in columns:
        name, _, rest = path.partition(FIELD_SEPARATOR)
        below.setdefault(name, []).append((rest, column))
    parts = {name: _tree(inner) for name, inner in below.items()}
    if parts.keys() == {"lengths", "values"}:
        return List(parts["values"], parts["lengths"])
    if parts.keys() == {"lengths", "values", "_evicted_values"}:
        return ListWithEvicted(parts["values"], parts["lengths"], parts["_evicted_values"])
    if parts.keys() == {"lengths", "keys", "values"}:
        return Map(parts["keys"], parts["values"], lengths_blob=parts["lengths"])
    return Struct(*parts.items())


def from_column_list(
    col_names: Sequence[str],
    col_types: Sequence[Any] | None = None,
    col_blobs: Sequence[Any] | None = None,
    col_metadata: Sequence[Any] | None = None,
) -> Any:
    """The schema whose `field_names` these are, in any order."""
    details = [[None] * len(col_names) if each is None else each for each in (col_types, col_blobs, col_metadata)]
    if any(len(each) != len(col_names) for each in details):
        raise AssertionError(f"col_types, col_blobs and col_metadata must each have {len(col_names)} items")
    return _tree([(name, Scalar(*rest)) for name, *rest in zip(col_names, *details)])


def from_blob_list(schema: Self, values: Any, throw_on_type_mismatch: bool = False) -> Self:
    """A record of this schema, with an array or a BlobReference for each column."""
    if not isinstance(schema, Field):
        raise AssertionError(f"expected a schema, not {type(schema).__name__}")
    record = schema.clone_schema()
    scalars, values = record.all_scalars(), [values] if isinstance(values, BlobReference) else values
    if len(scalars) != len(values):
        raise AssertionError(f"the schema has {len(scalars)} columns, but there are values for {len(values)}")
    for scalar, value in zip(scalars, values):
        scalar.set_value(value, throw_on_type_mismatch)
    return record


def as_record(value: Any) -> Field:
    """A field as it is; a Struct of a dictionary or of (name, value) pairs; a Tuple of another list; or a Scalar."""
    if isinstance(value, dict):
        value = list(value.items())
    if not isinstance(value, list | tuple):
        return value if isinstance(value, Field) else as_field(value)
    if all(isinstance(each, tuple) and len(each) == 2 and isinstance(each[0], str) for each in value):
        return Struct(*((name, as_record(each)) for name, each in value))
    return Tuple(*map(as_record, value))
