"""Fields: a tree whose leaves are columns. One whose columns hold arrays or blobs is a record."""

from __future__ import annotations

import builtins
import itertools
import textwrap
import typing
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from caffe_lite.ops.schema.dtypes import Array, DType
from caffe_lite.python.references import BlobReference

FIELD_SEPARATOR = ":"
VOID = np.dtype(np.void)  # the dtype of a column that may hold anything

Self = TypeVar("Self", bound="Field")


class FeatureSpec(typing.NamedTuple):
    """Which features a column holds."""

    feature_type: Any = None
    feature_names: Any = None
    feature_ids: Any = None
    feature_is_request_only: Any = None
    desired_hash_size: Any = None
    feature_to_index: Any = None


class Metadata(typing.NamedTuple):
    """What is known of a column: a bound that its integers stay below, their mean, and its FeatureSpec."""

    categorical_limit: int | None = None
    expected_value: float | None = None
    feature_specs: Any = None


class Field:
    """A node of a schema. The `field_*` methods list its columns, depth first."""

    def __init__(self, children: Iterable[Field]) -> None:
        self._parent: tuple[Field | None, int] = (None, 0)
        self._field_offsets = list(itertools.accumulate((child._width() for child in children), initial=0))
        self._parts: dict[str, Field] = {}

    def _adopt(self, parts: dict[str, Field]) -> None:
        """Takes fields that belong to no other."""
        Field.__init__(self, parts.values())
        self._parts = parts
        for place, part in enumerate(parts.values()):
            part._parent = (self, place)

    def _width(self) -> int:
        return self._field_offsets[-1]

    def _first_column(self) -> int:
        parent, place = self._parent
        return 0 if parent is None else parent._first_column() + parent._field_offsets[place]

    def _find(self, path: str) -> Field | None:
        field = self
        for name in path.split(FIELD_SEPARATOR):
            if name not in field._parts:
                return None
            field = field._parts[name]
        return field

    def __getitem__(self, path: Any) -> Any:
        if (field := self._find(path)) is None:
            raise KeyError(f"there is no field {path!r} among {list(self._parts)}")
        return field

    def all_scalars(self) -> list[Scalar]:
        return [scalar for part in self._parts.values() for scalar in part.all_scalars()]

    def field_names(self) -> list[str]:
        return [
            f"{name}{FIELD_SEPARATOR}{inner}" if inner else name
            for name, part in self._parts.items()
            for inner in part.field_names()
        ]

    def field_types(self) -> list[DType]:
        return [scalar.dtype for scalar in self.all_scalars()]

    def field_metadata(self) -> list[Metadata | None]:
        return [scalar.metadata for scalar in self.all_scalars()]

    def field_blobs(self) -> list[Any]:
        return [scalar.get() for scalar in self.all_scalars()]

    def has_blobs(self) -> bool:
        return all(scalar._blob is not None for scalar in self.all_scalars())

    def slice(self) -> builtins.slice:
        """Where its columns are among those of the whole schema."""
        first = self._first_column()
        return slice(first, first + self._width())

    def clone(self: Self, keep_blobs: bool = True) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        copy._adopt({name: part.clone(keep_blobs) for name, part in self._parts.items()})
        return copy

    def clone_schema(self: Self) -> Self:
        return self.clone(keep_blobs=False)

    def __eq__(self, other: object) -> bool:
        """Compares the columns' names, dtypes and metadata, and not their values."""
        if not isinstance(other, Field):
            return NotImplemented
        return (
            self.field_names() == other.field_names()
            and self.field_types() == other.field_types()
            and self.field_metadata() == other.field_metadata()
        )

    def __repr__(self) -> str:
        lines = "".join(f"{name}={part!r},\n" for name, part in self._parts.items())
        return f"{type(self).__name__}(\n{textwrap.indent(lines, '  ')})"


def as_field(value: Any) -> Field:
    """A copy of a field, or a Scalar of this dtype or with these values."""
    if isinstance(value, Field):
        return value.clone()
    return Scalar(value) if isinstance(value, type | np.dtype) else Scalar(blob=value)


def _dtype_of(declared: Any) -> DType:
    if declared is None:
        return VOID
    if isinstance(declared, tuple):
        base, shape = declared
        if base is not None and np.dtype(base) == VOID:
            raise TypeError(f"a column without a dtype cannot have the shape {shape}")
        if np.dtype(base).itemsize == 0:  # NumPy has no rows of strings of any length
            base = object
        declared = (base, tuple(np.atleast_1d(shape).tolist()))
    dtype: DType = np.dtype(declared)
    if dtype.base.fields:
        raise AssertionError(f"a Scalar is one column, but {dtype} has several; use from_dtype")
    return dtype


def _as_column(values: Any, dtype: DType) -> Array:
    is_array = isinstance(values, np.ndarray)
    if dtype == VOID:
        if not is_array:
            raise AssertionError(f"a Scalar without a dtype takes an array or a blob, not {type(values).__name__}")
        return typing.cast(Array, values)
    if dtype.kind == "U" and is_array and values.dtype == object:  # as fetched; NumPy itself decodes only ASCII
        texts = [item.decode() if isinstance(item, bytes) else item for item in values.flat]
        values = np.array(texts, object).reshape(values.shape)
    array = np.array(values, dtype.base)
    if is_array:
        return array
    return np.atleast_1d(array) if array.size else array.reshape(0, *dtype.shape)


class Scalar(Field):
    """One column. A dtype such as `(np.float32, 3)` gives each row a shape; `blob` is its values or a BlobReference."""

    def __init__(self, dtype: Any = None, blob: Any = None, metadata: Metadata | None = None) -> None:
        super().__init__(())
        self._metadata: Metadata | None = None
        self.set(dtype, blob, metadata)

    def _width(self) -> int:
        return 1

    def all_scalars(self) -> list[Scalar]:
        return [self]

    def field_names(self) -> list[str]:
        return [""]

    def field_type(self) -> DType:
        return self.dtype

    def id(self) -> int:
        """Its place among the columns of the whole schema."""
        return self._first_column()

    def get(self) -> Any:
        if self._blob is None:
            raise AssertionError("the field has no values and no blob; NewRecord gives a schema blobs")
        return self._blob

    __call__ = get

    @property
    def metadata(self) -> Metadata | None:
        return self._metadata

    def set(self, dtype: Any = None, blob: Any = None, metadata: Metadata | None = None, unsafe: bool = False) -> None:
        """Replaces the dtype and the values, and the metadata if that is given. Values take the dtype."""
        if isinstance(blob, str | bytes):
            raise ValueError(f"{blob!r} may be a value or a blob's name; give an array or a BlobReference")
        declared = actual = _dtype_of(dtype)
        if blob is not None and not isinstance(blob, BlobReference):
            blob = _as_column(blob, declared)
            if blob.ndim > 1 and declared != VOID:
                actual = _dtype_of((declared.base, blob.shape[1:]))
        metadata = self._metadata if metadata is None else metadata
        _check_metadata(metadata, actual)
        self._declared, self.dtype, self._blob, self._metadata = declared, actual, blob, metadata

    def set_value(self, blob: Any, throw_on_type_mismatch: bool = False, unsafe: bool = False) -> None:
        if throw_on_type_mismatch and self.dtype != VOID:
            wanted, found = self.dtype.base, blob.dtype if isinstance(blob, np.ndarray) else type(blob).__name__
            if not isinstance(blob, np.ndarray) or not (found == wanted or {blob.dtype.kind, wanted.kind} <= {*"OSU"}):
                raise AssertionError(f"the field holds {wanted}, not {found}")
        self.set(self._declared, blob)

    def set_type(self, dtype: Any) -> None:
        declared = _dtype_of(dtype)
        _check_metadata(self._metadata, declared)
        self._declared = self.dtype = declared

    def set_metadata(self, value: Metadata) -> None:
        _check_metadata(value, self.dtype)
        self._metadata = value

    def clone(self, keep_blobs: bool = True) -> Scalar:
        copy = super().clone()
        copy.set(self._declared, self._blob if keep_blobs else None)
        return copy

    def __repr__(self) -> str:
        return f"Scalar({self.dtype!r}, {self._blob!r}, {self._metadata!r})"


def _check_metadata(metadata: object, dtype: DType) -> None:
    if metadata is None:
        return
    if not isinstance(metadata, Metadata):
        raise AssertionError(f"expected a Metadata, not {type(metadata).__name__}")
    if metadata.categorical_limit is not None and dtype.base.kind not in "iu":
        raise AssertionError(f"only a column of integers has a categorical_limit, not one of {dtype}")


def _column(given: Any, dtype: type) -> Field:
    if isinstance(given, Field) and not isinstance(given, Scalar):
        raise AssertionError(f"expected a Scalar or its values, not a {type(given).__name__}")
    return given.clone() if isinstance(given, Scalar) else Scalar(dtype, given)


class List(Field):
    """Any number of `values` for each row. Their columns follow one of `lengths`."""

    def __init__(self, values: Any, lengths_blob: Any = None) -> None:
        self._adopt({"lengths": _column(lengths_blob, np.int32), "values": as_field(values)})

    @property
    def lengths(self) -> Any:
        return self._parts["lengths"]

    @property
    def _items(self) -> Field:
        return self._parts["values"]

    def __getattr__(self, name: str) -> Any:
        """The fields of a Struct of values; any other values are `value` or `items`."""
        items = vars(self).get("_parts", {}).get("values")
        if isinstance(items, Struct) and not name.startswith("__"):
            return getattr(items, name)
        if name in ("value", "items"):
            return items
        raise AttributeError(f"the list has no field {name!r}")


class ListWithEvicted(List):
    """A List with one more column, for the ids that a cache has dropped."""

    def __init__(self, values: Any, lengths_blob: Any = None, evicted_values: Any = None) -> None:
        super().__init__(values, lengths_blob)
        self._adopt({**self._parts, "_evicted_values": _column(evicted_values, np.int64)})

    @property
    def _evicted_values(self) -> Field:
        return self._parts["_evicted_values"]


def _joined(named: Iterable[tuple[str, Field]], clash: type[Exception]) -> dict[str, Field]:
    """The fields by name, with the Structs of one name made into one."""
    alike: dict[str, list[Field]] = {}
    for name, field in named:
        alike.setdefault(name, []).append(field)
    joined = {}
    for name, fields in alike.items():
        if len(fields) == 1:
            joined[name] = fields[0]
        elif all(isinstance(field, Struct) for field in fields):
            joined[name] = Struct(*_joined((each for f in fields for each in f._parts.items()), TypeError).items())
        else:
            raise clash(f"two fields are named {name!r}, and only Structs can be merged")
    return joined


def _outermost(name: str, value: Any) -> tuple[str, Field]:
    outer, nested, inner = name.partition(FIELD_SEPARATOR)
    if not outer or outer == "lengths":
        raise AssertionError(f"a Struct cannot have a field named {outer!r}")
    return outer, Struct((inner, value)) if nested else as_field(value)


class Struct(Field):
    """Struct((name, field), ...): fields with the same rows. A name such as "a:b" puts the field in an inner Struct."""

    def __init__(self, *fields: tuple[str, Any]) -> None:
        self._adopt(_joined((_outermost(name, value) for name, value in fields), ValueError))

    @property
    def fields(self) -> dict[str, Field]:
        return self._parts

    def get_children(self) -> list[tuple[str, Field]]:
        return list(self._parts.items())

    def get(self, item: str, default_value: Any = None) -> Any:
        return self._parts.get(item, default_value)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_parts", ()):
            raise AttributeError(f"the Struct has no field {name!r}")
        return self._parts[name]

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and "_parts" in vars(self):
            raise TypeError("a Struct's fields are fixed; `+` and `-` make another")
        super().__setattr__(name, value)

    def __getitem__(self, item: Any) -> Any:
        """A field by its place or its path, or a Struct of several."""
        if isinstance(item, str):
            return super().__getitem__(item)
        names = list(self._parts)
        if not isinstance(item, list | tuple):
            return self._parts[names[item]]
        paths = [each if isinstance(each, str) else names[each] for each in item]
        return Struct(*((path, self[path]) for path in paths))

    def __contains__(self, path: str) -> bool:
        return self._find(path) is not None

    def __iter__(self) -> Iterator[Field]:
        return iter(self._parts.values())

    def __len__(self) -> int:
        return len(self._parts)

    def __add__(self, other: Struct) -> Struct:
        if not isinstance(other, Struct):
            return NotImplemented
        return Struct(*_joined(self.get_children() + other.get_children(), TypeError).items())

    def __sub__(self, other: Struct) -> Struct:
        """Without the other's fields, nor the inner Structs that this empties."""
        if not isinstance(other, Struct):
            return NotImplemented
        kept = []
        for name, mine in self._parts.items():
            theirs = other.get(name)
            if theirs is None:
                kept.append((name, mine))
            elif type(theirs) is not type(mine):
                raise TypeError(f"cannot take a {type(theirs).__name__} from {name!r}, a {type(mine).__name__}")
            elif isinstance(mine, Struct) and isinstance(theirs, Struct) and (rest := mine - theirs):
                kept.append((name, rest))
        return Struct(*kept)
