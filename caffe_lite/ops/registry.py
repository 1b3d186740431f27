"""Operators by name. Families are found on disk and imported one at a time, until the name turns up."""

from __future__ import annotations

import importlib
import os
import pkgutil
from collections.abc import Callable, Iterator
from functools import cache
from typing import TypeVar

from caffe_lite.ops.operator import Operator
from caffe_lite.ops.spec import OperatorError
from caffe_lite.proto import caffe2_pb2

Schema = TypeVar("Schema", bound=type[Operator])

_LIKELIEST_FAMILIES = ("tensor", "nn", "math")
_schemas: dict[str, type[Operator]] = {}


def register(*names: str) -> Callable[[Schema], Schema]:
    """A class decorator: registers the schema under these names, or else under the class's own."""

    def decorate(schema: Schema) -> Schema:
        for name in names or [schema.__name__]:
            if _schemas.setdefault(name, schema) is not schema:
                raise ValueError(f"operator {name} is registered twice")
        return schema

    return decorate


@cache
def _families() -> list[str]:
    found = [module.name for module in pkgutil.iter_modules([os.path.dirname(__file__)]) if module.ispkg]
    return [name for name in _LIKELIEST_FAMILIES if name in found] + sorted(set(found) - set(_LIKELIEST_FAMILIES))


@cache
def _load(family: str) -> None:
    package = importlib.import_module(f"{__package__}.{family}")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")


def find(name: str) -> type[Operator] | None:
    families: Iterator[str] = iter(_families())
    while name not in _schemas and (family := next(families, None)):
        _load(family)
    return _schemas.get(name)


def all_schemas() -> dict[str, type[Operator]]:
    for family in _families():
        _load(family)
    return dict(sorted(_schemas.items()))


def create(definition: caffe2_pb2.OperatorDef) -> Operator:
    """The operator that a definition describes, with its arguments checked. The engine is ignored."""
    schema = find(definition.type)
    if schema is None:
        import difflib

        similar = difflib.get_close_matches(definition.type, _schemas, n=1)
        raise OperatorError("there is no such operator" + "".join(f"; did you mean {name}?" for name in similar))
    return schema(definition)
