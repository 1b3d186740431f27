"""Builders and helpers pass their other keywords on to an operator, which would ignore a misspelt one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any

from caffe_lite.ops.schema import registry

# What CreateOperator takes for every operator.
_COMMON = ("name", "control_input", "device_option", "arg", "engine", "debug_info", "random_seed")


@cache
def operator_keywords(op_type: str) -> frozenset[str]:
    schema = registry.find(op_type)
    arguments = schema.arguments().values() if schema else ()
    return frozenset([*_COMMON, *(argument.name for argument in arguments)])


def refuse_unread(taker: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise TypeError(f"{taker} takes no keyword {name!r}{registry.suggestion(name, known)}")


def only_for(op_type: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the keywords that the operator reads, without the model's defaults for other layers."""
    known = operator_keywords(op_type)
    return {name: value for name, value in keywords.items() if name in known}
