"""FunctionSchema: an operator's signature as a function."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

from caffe_lite.ops import REQUIRED
from caffe_lite.ops.schema import registry

_TYPES = {"caffe2_pb2.NetDef": "Net", "caffe2_pb2.Argument": "Any"}


class Parameter(NamedTuple):
    name: str
    type: str  # such as Tensor, Tensor? (optional), Tensor[], int or float[]
    default: Any = REQUIRED
    doc: str = ""

    @property
    def required(self) -> bool:
        return self.default is REQUIRED

    def __str__(self) -> str:
        shown = list(self.default) if isinstance(self.default, tuple) else self.default
        return f"{self.type} {self.name}" + ("" if self.required else f"={shown!r}")


def _tensors(signature: str) -> tuple[Parameter, ...]:
    forms = {"?": ("Tensor?", None), "+": ("Tensor[]", REQUIRED), "*": ("Tensor[]", ())}
    return tuple(Parameter(word.rstrip("?+*"), *forms.get(word[-1], ("Tensor",))) for word in signature.split())


def _type(kind: str, default: object) -> str:
    item = kind.removeprefix("tuple[").removesuffix(", ...]")
    return _TYPES.get(item, item) + "[]" * (item != kind) + "?" * (default is None)


class FunctionSchema:
    """FunctionSchema("Conv"). Its `parameters`, which a list of IValues follows, are the inputs, then the arguments."""

    def __init__(self, name: str) -> None:
        operator = registry.find(name)
        if operator is None:
            hint = registry.why_missing(name, registry.all_schemas())
            raise LookupError(f"there is no operator {name!r}{hint}")
        self.name, self.operator, self.doc = name, operator, inspect.getdoc(operator) or ""
        self.inputs, self.outputs = _tensors(operator.inputs), _tensors(operator.outputs)
        self.arguments = tuple(
            Parameter(each.name, _type(each.kind, each.default), each.default, each.doc)
            for each in operator.arguments().values()
        )
        self.parameters = self.inputs + self.arguments
        self.version, self.changes = operator.version(), dict(operator.changes)

    def __str__(self) -> str:
        parameters = [*self.inputs, *["*"] * bool(self.arguments), *self.arguments]
        outputs = ", ".join(f"{each.type} {each.name}" for each in self.outputs)
        return f"{self.name}({', '.join(map(str, parameters))}) -> ({outputs})"

    def __repr__(self) -> str:
        return f"<FunctionSchema {self}>"
