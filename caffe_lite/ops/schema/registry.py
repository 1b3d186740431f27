"""Operators by name. Unless `homes` knows its module, the families on disk are imported until the name turns up."""

from __future__ import annotations

import importlib
import os
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import TypeVar

from caffe_lite._build import OMIT_FAMILIES
from caffe_lite.ops.schema.homes import HOMES
from caffe_lite.ops.schema.operator import Operator
from caffe_lite.ops.schema.spec import OperatorError
from caffe_lite.proto import caffe2_pb2

Schema = TypeVar("Schema", bound=type[Operator])
T = TypeVar("T")

_PACKAGE, _FOLDER = "caffe_lite.ops", os.path.dirname(os.path.dirname(__file__))
_NO_FAMILIES = ("engines", "execution", "schema")
_LIKELIEST_FAMILIES = ("tensor", "nn", "math")
_HAVE_DNNLOWP = {
    *("Add", "AveragePool", "BatchMatMul", "ChannelShuffle", "Concat", "Conv", "ConvRelu", "ElementwiseLinear", "FC"),
    *("Gather", "GroupNorm", "LSTMUnit", "MaxPool", "Mul", "Relu", "Sigmoid", "SpatialBN", "Sum", "SumRelu", "Tanh"),
}
_schemas: dict[str, type[Operator]] = {}
custom_names: set[str] = set()


def register(*names: str) -> Callable[[Schema], Schema]:
    """A class decorator: registers the schema under these names, or else under the class's own."""

    def decorate(schema: Schema) -> Schema:
        for name in names or [schema.__name__]:
            if _schemas.setdefault(name, schema) is not schema:
                raise ValueError(f"operator {name} is registered twice")
        return schema

    return decorate


def _subpackages(folder: str) -> list[str]:
    return [module.name for module in pkgutil.iter_modules([folder]) if module.ispkg]


@cache
def families() -> list[str]:
    found = [name for name in _subpackages(_FOLDER) if name not in (*_NO_FAMILIES, *OMIT_FAMILIES)]
    return [name for name in _LIKELIEST_FAMILIES if name in found] + sorted(set(found) - set(_LIKELIEST_FAMILIES))


@cache
def parts(name: str) -> list[str]:
    """The families' subpackages of this name, such as `nn.backward`."""
    return [f"{family}.{name}" for family in families() if name in _subpackages(os.path.join(_FOLDER, family))]


@cache
def load(package: str) -> None:
    """Imports the modules of a family, or of a part of one."""
    found = importlib.import_module(f"{_PACKAGE}.{package}")
    for module in pkgutil.iter_modules(found.__path__):
        importlib.import_module(f"{found.__name__}.{module.name}")


def search(table: Mapping[str, T], name: str, packages: Iterable[str] | None = None) -> T | None:
    """Loads packages until one puts the name in the table; by default the families, then their gradients."""
    if name not in table:
        for package in families() + parts("backward") if packages is None else packages:
            load(package)
            if name in table:
                break
    return table.get(name)


def find(name: str) -> type[Operator] | None:
    return _schemas.get(name) or _import(name)


def _import(name: str) -> type[Operator] | None:
    for module, names in HOMES.items():
        if name in names and name in names.split() and module.partition(".")[0] not in OMIT_FAMILIES:
            importlib.import_module(f"{_PACKAGE}.{module}")
    return search(_schemas, name)


def omissions() -> str:
    """For a message about an unknown operator to add: what a small build lacks."""
    return f" (this package was built with OMIT_FAMILIES={','.join(OMIT_FAMILIES)})" if OMIT_FAMILIES else ""


def caffe2_has(owner: str, name: str) -> bool:
    """Whether Caffe2 has this name among its "operators", or in a module or class such as "caffe2.python.core"."""
    from caffe_lite.ops.schema.caffe2_names import NAMES

    return name in NAMES.get(owner, "").split()


def why_missing(name: str, known: Iterable[str] = (), owners: Iterable[str] = ()) -> str:
    """For a message about an unknown operator, or method of these classes, to add. Caffe2's names are no typos."""
    if any(caffe2_has(owner, name) for owner in ("operators", *owners)):
        return omissions() or f"; Caffe2's {name} is unsupported: see docs/compatibility.md"
    return omissions() + suggestion(name, known)


def suggestion(name: str, known: Iterable[str]) -> str:
    """For a message about an unknown name to add: the known one that is most like it, if any is."""
    import difflib

    by_lower_case = {each.lower(): each for each in known}
    similar = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return "".join(f"; did you mean {by_lower_case[each]}?" for each in similar)


def all_schemas() -> dict[str, type[Operator]]:
    for package in families() + parts("backward"):
        load(package)
    return dict(sorted(_schemas.items()))


def homes() -> dict[str, list[str]]:
    """The built-in operators' names, by their modules."""
    found: dict[str, list[str]] = {}
    for name, schema in all_schemas().items():
        if name not in custom_names:
            found.setdefault(schema.__module__.removeprefix(f"{_PACKAGE}."), []).append(name)
    return dict(sorted(found.items()))


def stamp(definition: caffe2_pb2.OperatorDef) -> None:
    """Records its operator's version in a new definition, in a field that Caffe2 ignores. None stands for 1."""
    schema = find(definition.type)
    if schema and schema.changes:
        definition.op_version = schema.version()


def add_custom(name: str, schema: type[Operator]) -> None:
    """A user's operator may replace an earlier one of theirs, as when a notebook's cell runs again."""
    if find(name) and name not in custom_names:
        raise ValueError(f"{name} is a built-in operator; choose another name")
    custom_names.add(name)
    _schemas[name] = schema


def dnnlowp_engine(definition: caffe2_pb2.OperatorDef) -> str:
    """Its first choice of engine if that is a quantized one, or else nothing."""
    engine = definition.engine
    return engine.partition(",")[0] if isinstance(engine, str) and engine.startswith("DNNLOWP") else ""


def create(definition: caffe2_pb2.OperatorDef) -> Operator:
    """The operator that a definition describes, with its arguments checked. A DNNLOWP engine picks the Int8 one."""
    kind = definition.type
    schema = find(f"Int8{kind}" if kind in _HAVE_DNNLOWP and dnnlowp_engine(definition) else kind)
    if schema is None:
        raise OperatorError(f"there is no such operator{why_missing(kind, _schemas)}")
    return schema(definition)
