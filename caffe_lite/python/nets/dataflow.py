"""Which operator's output each operator reads. `core` exports the functions that Caffe2 has."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.nets.definitions import NetSource, as_proto

Value = tuple[str, int]  # a blob, and how often it has been written
Ssa = list[tuple[list[Value], list[Value]]]


def get_ssa(
    net: NetSource | list[NetSource], blob_versions: dict[str, int] | None = None
) -> tuple[Ssa, dict[str, int]]:
    """Each operator's inputs and outputs as (name, version), and every blob's last version."""
    ssa: Ssa = []
    versions = {} if blob_versions is None else blob_versions
    for part in net if isinstance(net, list) else [net]:
        proto = as_proto(part, caffe2_pb2.NetDef)
        for name in proto.external_input:
            versions.setdefault(name, 0)
        for operator in proto.op:
            inputs = [(name, versions.setdefault(name, 0)) for name in operator.input]
            versions.update({name: versions.get(name, 0) + 1 for name in operator.output})
            ssa.append((inputs, [(name, versions[name]) for name in operator.output]))
    return ssa, versions


def get_undefined_blobs(ssa: Ssa) -> set[str]:
    """The blobs that are read before they are written."""
    return {name for inputs, _ in ssa for name, version in inputs if version == 0}


def get_output_producers(ssa: Ssa) -> dict[Value, int]:
    return {value: index for index, (_, outputs) in enumerate(ssa) for value in outputs}


def get_op_ids_in_path(
    ssa: Ssa, blob_versions: Mapping[str, int], inputs: Iterable[object], outputs: Iterable[object]
) -> list[int]:
    """The operators that are needed to get `outputs` from `inputs`, each at its version in `blob_versions`."""
    given, wanted = ({(str(name), blob_versions[str(name)]) for name in names} for names in (inputs, outputs))
    needed = []
    for index in reversed(range(len(ssa))):
        reads, writes = ssa[index]
        if any(value in wanted and value not in given for value in writes):
            needed.append(index)
            wanted.update(reads)
    return needed[::-1]


def free_ends(net: caffe2_pb2.NetDef) -> tuple[Sequence[str], Sequence[str]]:
    """The blobs that are read before they are written, and those whose last value is never read, in order."""
    ssa, versions = get_ssa(net)
    read = dict.fromkeys(value for inputs, _ in ssa for value in inputs)
    unread = [value for _, outputs in ssa for value in outputs if value not in read]
    return [name for name, version in read if version == 0], [name for name, at in unread if at == versions[name]]
