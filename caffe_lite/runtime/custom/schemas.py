"""Makes and registers the schema of a custom operator from its description."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from caffe_lite.ops import Operator, arg
from caffe_lite.ops.schema import gradients, registry

Custom = TypeVar("Custom", bound="CustomSchema")

_NAME = r"[A-Za-z]\w*"


class Declared(NamedTuple):
    name: str
    doc: str
    kind: str  # as annotated in a schema
    default: Any


class CustomSchema(Operator):
    declared: Sequence[Declared] = ()

    def values(self) -> dict[str, Any]:
        """The arguments, in the order of their declaration."""
        return {each.name: getattr(self, f"argument_{each.name}") for each in self.declared}


def make_schema(
    base: type[Custom], name: str, doc: str, inputs: str, outputs: str, declared: Sequence[Declared], **members: Any
) -> type[Custom]:
    if not re.fullmatch(_NAME, name):
        raise ValueError(f"{name!r} is no name for an operator")
    for signature in (inputs, outputs):
        if not re.fullmatch(rf"( *{_NAME}\b)*( *{_NAME}\?)*( *{_NAME}[+*])? *", signature):
            raise ValueError(f"operator {name}: {signature!r} is not a list of names such as 'X W bias?'")
    for each in declared:  # under a prefix, so that no name hides a member of Operator
        members[f"argument_{each.name}"] = arg(each.default, each.doc, each.name)
    members["__annotations__"] = {f"argument_{each.name}": each.kind for each in declared}
    members |= {"__doc__": doc, "inputs": inputs, "outputs": outputs, "declared": declared}
    return type(name, (base,), members)


def register(schema: type[CustomSchema]) -> None:
    """It replaces an earlier custom operator of its name, and that one's gradient goes too."""
    registry.add_custom(schema.__name__, schema)
    gradients.replace_rule(schema.__name__, None)


def check_gradient(forward: type[Operator], gradient: type[Operator]) -> None:
    inputs, outputs = ({word.rstrip("?+*") for word in names.split()} for names in (forward.inputs, forward.outputs))
    readable, writable = inputs | outputs | {f"d{name}" for name in outputs}, {f"d{name}" for name in inputs}
    for names, allowed in ((gradient.inputs, readable), (gradient.outputs, writable)):
        if wrong := [word for word in names.split() if word.rstrip("?+*") not in allowed]:
            raise ValueError(f"operator {gradient.__name__}: {wrong[0]!r} is not one of {', '.join(sorted(allowed))}")


def register_gradient(forward: str, gradient: type[CustomSchema]) -> None:
    register(gradient)
    gradients.replace_rule(forward, gradients.spelt_rule(gradient))
