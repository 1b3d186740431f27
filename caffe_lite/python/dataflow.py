"""Which operator's output each operator reads, and copies of nets under other names. `core` exports the first."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from caffe_lite.proto import caffe2_pb2

if TYPE_CHECKING:
    from caffe_lite.python.net import Net

Value = tuple[str, int]  # a blob, and how often it has been written
Ssa = list[tuple[list[Value], list[Value]]]

# Operators whose sub-nets use the names of the net around them.
_SHARING_NAMES = ("If", "While", "RecurrentNetwork", "RecurrentNetworkGradient")
# The arguments of the last two that name blobs.
_NAMING = ("alias_dst", "link_internal", "link_external", "backward_link_internal", "param_grads", "timestep")


def get_ssa(
    net: Net | caffe2_pb2.NetDef | list[Net | caffe2_pb2.NetDef], blob_versions: dict[str, int] | None = None
) -> tuple[Ssa, dict[str, int]]:
    """Each operator's inputs and outputs as (name, version), and every blob's last version."""
    ssa: Ssa = []
    versions = {} if blob_versions is None else blob_versions
    for part in net if isinstance(net, list) else [net]:
        proto = part if isinstance(part, caffe2_pb2.NetDef) else part.Proto()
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


def rename_blobs(net: caffe2_pb2.NetDef, names: Mapping[str, str]) -> None:
    lists = [net.external_input, net.external_output]
    for operator in net.op:
        lists += [operator.input, operator.output, operator.control_input]
        for argument in operator.arg if operator.type in _SHARING_NAMES else ():
            if argument.HasField("n"):
                argument.n.name += "_remapped"
                rename_blobs(argument.n, names)
            elif argument.name in _NAMING and argument.HasField("s"):
                argument.s = names.get(argument.s.decode(), argument.s.decode()).encode()
            elif argument.name in _NAMING:
                argument.strings[:] = [names.get(name, name).encode() for name in map(bytes.decode, argument.strings)]
    for blobs in lists:
        blobs[:] = [names.get(name, name) for name in blobs]


class BlobIndex:
    """What a net defines, so that adding an operator need not read those before it.

    Once the NetDef has been handed out it may have been edited, and is read again. That has a budget, which grows with
    the net, so that a program that asks for the NetDef after every operator still takes linear time. When the budget is
    spent, only the last operator and any new operators and external inputs are read.
    """

    _FIRST_BUDGET = 100_000  # operators and external inputs
    _BUDGET_EACH = 8

    def __init__(self) -> None:
        self.stale = True
        self.inputs: set[str] = set()
        self.written: set[str] = set()
        self.tried: dict[object, int] = {}  # where the search for each kind of unused name stopped
        self._operator_count = self._input_count = 0
        self._budget = self._FIRST_BUDGET

    def add(self, operators: Sequence[caffe2_pb2.OperatorDef]) -> None:
        self.written.update(name for operator in operators for name in operator.output)
        self._operator_count += len(operators)
        self._budget += self._BUDGET_EACH * len(operators)

    def add_input(self, name: str) -> None:
        self.inputs.add(name)
        self._input_count += 1

    def read(self, net: caffe2_pb2.NetDef) -> None:
        self.inputs, self.written = set(net.external_input), {name for operator in net.op for name in operator.output}
        self._operator_count, self._input_count, self.stale = len(net.op), len(net.external_input), False

    def refresh(self, net: caffe2_pb2.NetDef) -> None:
        cost = self._operator_count + self._input_count
        if cost <= self._budget or len(net.op) < self._operator_count or len(net.external_input) < self._input_count:
            self._budget = max(self._budget - cost, 0)
            self.read(net)
            return
        self._operator_count = max(self._operator_count - 1, 0)
        self.add(net.op[self._operator_count :])
        for name in net.external_input[self._input_count :]:
            self.add_input(name)
        self.stale = False
