"""Reads a .prototxt: its layers in today's form, and those of them that a state includes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf import text_format

from caffe_lite.proto.caffe_pb2 import LayerParameter, NetParameter, NetState, NetStateRule, V1LayerParameter

_TOKENS = re.compile(r"""#.*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[{}]""")
_UNKNOWN_FIELD = re.compile(r'"caffe\.(\w+)" has no field named "(\w+)"')
# The V1 types whose later names are not their words in title case.
_V1_TYPES = {
    name.upper(): name for name in ("AbsVal", "ArgMax", "BNLL", "LRN", "MVN", "ReLU", "TanH", "HDF5Data", "HDF5Output")
} | {"SOFTMAXLOSS": "SoftmaxWithLoss"}


class Listed(NamedTuple):
    layer: LayerParameter
    unknown: str  # the first field that had to be skipped, if any


class Definition(NamedTuple):
    net: NetParameter  # without its layers
    layers: list[Listed]


def _parts(text: str) -> Iterator[tuple[int, str]]:
    """Cut after each outermost message. Each part comes with the number of lines before it."""
    depth = start = lines = 0
    for token in _TOKENS.finditer(text):
        depth += (token[0] == "{") - (token[0] == "}")
        if token[0] == "}" and depth == 0:
            yield lines, (part := text[start : token.end()])
            start, lines = token.end(), lines + part.count("\n")
    if depth > 0:
        raise ValueError("it is truncated, or lacks a closing brace")
    yield lines, text[start:]


def _parsed(text: str) -> tuple[NetParameter, str]:
    """A fork's field spoils only its own layer, so that all such layers can be named together."""
    try:
        return text_format.Merge(text, NetParameter()), ""
    except text_format.ParseError as error:
        if not (unknown := _UNKNOWN_FIELD.search(str(error))):
            raise
    owner, field = unknown.groups()
    if field in ("net", "train_net"):
        raise ValueError(f"it describes a solver: give the file that its {field!r} names")
    if owner == "NetParameter":
        raise ValueError(f"it is not a net, or its field {field!r} is not supported")
    return text_format.Merge(text, NetParameter(), allow_unknown_field=True), field


def _upgraded(old: V1LayerParameter) -> LayerParameter:
    words = V1LayerParameter.LayerType.Name(old.type).split("_")
    kind = _V1_TYPES.get("".join(words)) or "".join(map(str.title, words))
    kept: dict[str, Any] = {
        field.name: value for field, value in old.ListFields() if field.name in LayerParameter.DESCRIPTOR.fields_by_name
    }
    kept.update(type=kind, param=[{"name": name} for name in old.param])
    return LayerParameter(**kept)


def read_definition(text: str) -> Definition:
    """Raises ValueError, with the cause alone."""
    net, layers = NetParameter(), []
    for lines_before, part in _parts(text):
        try:
            parsed, unknown = _parsed(part.lstrip(",;"))
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        except text_format.ParseError as error:
            cause = re.sub(r"^[\d:]* : ('.*?': )?", "", str(error))
            raise ValueError(f"line {lines_before + (error.GetLine() or 1)} is not valid: {cause:.200}") from None
        layers += [Listed(layer, unknown) for layer in (*map(_upgraded, parsed.layers), *parsed.layer)]
        parsed.ClearField("layers")
        parsed.ClearField("layer")
        net.MergeFrom(parsed)
    if not layers:
        raise ValueError("it has no layers")
    return Definition(net, layers)


def _meets(state: NetState, rule: NetStateRule) -> bool:
    return (
        (not rule.HasField("phase") or rule.phase == state.phase)
        and (not rule.HasField("min_level") or rule.min_level <= state.level)
        and (not rule.HasField("max_level") or state.level <= rule.max_level)
        and set(rule.stage) <= set(state.stage)
        and set(rule.not_stage).isdisjoint(state.stage)
    )


def is_included(layer: LayerParameter, state: NetState) -> bool:
    if layer.include:
        return any(_meets(state, rule) for rule in layer.include)
    return not any(_meets(state, rule) for rule in layer.exclude)
