"""Declaring an operator's arguments, and reading them from an OperatorDef."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from caffe_lite.ops.schema.spec import OperatorError, require_few
from caffe_lite.proto import caffe2_pb2

REQUIRED: Any = object()
_PER_AXIS = {"shape", "extra_shape", "axes", "dims", "starts", "ends", "kernels", "strides", "dilations", "pads"}


@dataclass(eq=False)
class Argument:
    default: Any
    doc: str
    name: str
    kind: str = ""

    def __set_name__(self, owner: type, attribute: str) -> None:
        self.name = self.name or attribute
        self.kind = owner.__annotations__[attribute].removesuffix(" | None")
        self._read = _READERS[self.kind]

    def read(self, given: caffe2_pb2.Argument | None) -> Any:
        if given is None:
            if self.default is REQUIRED:
                raise OperatorError(f"argument {self.name!r} is required")
            return self.default
        if self.name in _PER_AXIS:
            require_few(len(given.ints), f"argument {self.name!r}")
        try:
            value = self._read(given)
        except UnicodeDecodeError:
            raise OperatorError(f"argument {self.name!r} is not text in UTF-8") from None
        if value is None:
            found = " ".join(str(given).split()[2:])[:60] or "nothing"
            raise OperatorError(f"argument {self.name!r} must be {self.kind}, but it holds {found}")
        return value


def arg(default: Any, doc: str, name: str = "") -> Any:
    """Declares an argument, as in `axis: int = arg(1, "What it means.")`.

    The annotation is a key of _READERS, with or without `| None`. `name` is for one that is no valid attribute.
    """
    return Argument(default, doc, name)


def _int(given: caffe2_pb2.Argument) -> int | None:
    if given.HasField("i"):
        return given.i
    return int(given.f) if given.HasField("f") and given.f.is_integer() and abs(given.f) < 2**63 else None


def _bool(given: caffe2_pb2.Argument) -> bool | None:
    return None if (value := _int(given)) is None else bool(value)


def _float(given: caffe2_pb2.Argument) -> float | None:
    return given.f if given.HasField("f") else float(given.i) if given.HasField("i") else None


def _list(given: caffe2_pb2.Argument, *fields: str) -> tuple[Any, ...] | None:
    """An argument with no value is an empty list."""
    for name in fields:
        if values := getattr(given, name)[:]:
            return tuple(values)
    return None if any(field.name != "name" for field, _ in given.ListFields()) else ()


def _floats(given: caffe2_pb2.Argument) -> tuple[float, ...] | None:
    return None if (values := _list(given, "floats", "ints")) is None else tuple(map(float, values))


def _texts(given: caffe2_pb2.Argument) -> tuple[str, ...] | None:
    return None if (values := _list(given, "strings")) is None else tuple(value.decode() for value in values)


_READERS: dict[str, Callable[[caffe2_pb2.Argument], Any]] = {
    "int": _int,
    "bool": _bool,
    "float": _float,
    "str": lambda given: given.s.decode() if given.HasField("s") else None,
    "bytes": lambda given: given.s if given.HasField("s") else None,
    "tuple[int, ...]": lambda given: _list(given, "ints"),
    "tuple[float, ...]": _floats,
    "tuple[str, ...]": _texts,
    "tuple[bytes, ...]": lambda given: _list(given, "strings"),
    "caffe2_pb2.NetDef": lambda given: given.n if given.HasField("n") else None,
    "caffe2_pb2.Argument": lambda given: given,  # for a value whose type depends on another argument
}
