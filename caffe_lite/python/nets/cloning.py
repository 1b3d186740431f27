"""Copies of nets, or of parts of them, under other blob names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, MutableSequence, Sequence
from typing import Any

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.nets import dataflow
from caffe_lite.python.references import text_of

# Operators whose sub-nets use the names of the net around them. Each of their lists of strings names blobs.
_SHARING_NAMES = ("If", "While", "RecurrentNetwork", "RecurrentNetworkGradient")


def as_texts(renames: Mapping[Any, Any] | None) -> dict[str, str]:
    """Old and new names, which may be given as references or bytes."""
    return {text_of(old): text_of(new) for old, new in (renames or {}).items()}


def _rename(blobs: MutableSequence[str], names: Mapping[str, str]) -> None:
    blobs[:] = [names.get(name, name) for name in blobs]


def remap_input(op: caffe2_pb2.OperatorDef, blob_name_remapping: Mapping[Any, Any]) -> None:
    _rename(op.input, as_texts(blob_name_remapping))


def rename_in_operator(operator: caffe2_pb2.OperatorDef, names: Mapping[str, str]) -> None:
    def renamed(name: bytes) -> bytes:
        return names.get(name.decode(), name.decode()).encode()

    for blobs in (operator.input, operator.output, operator.control_input):
        _rename(blobs, names)
    for argument in operator.arg if operator.type in _SHARING_NAMES else ():
        if argument.HasField("n"):
            argument.n.name += "_remapped"
            rename_blobs(argument.n, names)
        elif argument.name == "timestep":
            argument.s = renamed(argument.s)
        else:
            argument.strings[:] = list(map(renamed, argument.strings))


def rename_blobs(net: caffe2_pb2.NetDef, names: Mapping[str, str]) -> None:
    _rename(net.external_input, names)
    _rename(net.external_output, names)
    for operator in net.op:
        rename_in_operator(operator, names)


def renamed_copy(net: caffe2_pb2.NetDef, names: Mapping[str, str], kept: Iterable[int] | None) -> caffe2_pb2.NetDef:
    """With only the operators at `kept`, if that is given."""
    copy = caffe2_pb2.NetDef()
    copy.CopyFrom(net)
    if kept is not None:
        del copy.op[:]
        copy.op.extend(net.op[index] for index in kept)
    rename_blobs(copy, names)
    return copy


def part_between(
    net: caffe2_pb2.NetDef, inputs: Mapping[str, str], outputs: Sequence[str], prefix: str
) -> tuple[list[int], dict[str, str], list[str]]:
    """The operators that lead from the inputs to the outputs, every blob's name in a copy of them, and its inputs.

    `inputs` gives those blobs' new names. Other blobs that the part only reads keep theirs; the rest get the prefix.
    """
    ssa, versions = dataflow.get_ssa(net)
    if unknown := [blob for blob in inputs if blob not in versions]:
        raise AssertionError(f"net {net.name!r} does not use blob {unknown[0]!r}")
    kept = dataflow.get_op_ids_in_path(ssa, versions, inputs, outputs)
    if set(kept) & set(dataflow.get_op_ids_in_path(ssa, versions, [], inputs)):
        raise AssertionError("an operator that the outputs need also helps to compute one of the given inputs")
    outer = {blob: blob for index in kept for blob, version in ssa[index][0] if version == 0} | dict(inputs)
    names = {blob: prefix + blob for blob in versions} | outer
    return kept, names, list(dict.fromkeys([*inputs.values(), *outer.values()]))
