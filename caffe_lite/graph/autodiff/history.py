"""Which value of each blob the forward operators read and write, those in their nets included."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from caffe_lite.graph.autodiff.sharing import Sharing
from caffe_lite.ops import OperatorError
from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.schema import registry
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_operators

Value = tuple[str, int]  # a blob, and how often it has been written

SAME_WORKSPACE = ("If", "While")  # the operators whose nets use their own blobs, under the same names


class Uses(NamedTuple):
    reads: list[str]
    writes: list[str]
    optional: set[str]  # the writes that a run may leave out


def nets_of(operator: caffe2_pb2.OperatorDef) -> dict[str, caffe2_pb2.NetDef]:
    return {argument.name: argument.n for argument in operator.arg[:] if argument.HasField("n")}


def outer_names(do: caffe2_pb2.OperatorDef) -> dict[str, str]:
    """The outer blob for each name that a Do binds."""
    return registry.create(do).names  # type: ignore[attr-defined, no-any-return]


def uses_of(operator: caffe2_pb2.OperatorDef) -> Uses:
    """What it declares, and what its nets use whether or not it declares that."""
    reads, writes = operator.input[:], operator.output[:]
    if operator.type == "Do":
        names, inner = outer_names(operator), uses_of_net(nets_of(operator)["net"].op)
        reads += [names[name] for name in inner.reads if name in names]
        certain = {names[name] for name in inner.writes if name in names and name not in inner.optional}
        writes += [names[name] for name in inner.writes if name in names]
    elif operator.type in SAME_WORKSPACE:
        registry.create(operator)  # for its checks
        nets = {name: uses_of_net(net.op) for name, net in nets_of(operator).items()}
        sure = {name: set(uses.writes) - uses.optional for name, uses in nets.items()}
        first = sure.get("cond_net", set())
        reads += [name for key, uses in nets.items() for name in uses.reads if key == "cond_net" or name not in first]
        writes += [name for uses in nets.values() for name in uses.writes]
        certain = first if operator.type == "While" else sure["then_net"] & sure.get("else_net", set())
    else:
        return Uses(reads, writes, set())
    return Uses(list(dict.fromkeys(reads)), list(dict.fromkeys(writes)), set(writes) - certain)


def each_uses(operators: Iterable[caffe2_pb2.OperatorDef]) -> Iterator[Uses]:
    for index, operator in enumerate(operators):
        try:
            yield uses_of(operator)
        except OperatorError as error:
            raise OperatorError(f"{OperatorLocation(operator, '', index)}: {error}") from None


def uses_of_net(operators: Iterable[caffe2_pb2.OperatorDef]) -> Uses:
    """`reads` has the blobs whose values from before the net may be read."""
    reads: dict[str, None] = {}
    is_certain: dict[str, bool] = {}
    for uses in each_uses(operators):
        reads.update((name, None) for name in uses.reads if not is_certain.get(name))
        is_certain.update((name, is_certain.get(name) or name not in uses.optional) for name in uses.writes)
    return Uses(list(reads), list(is_certain), {name for name, certain in is_certain.items() if not certain})


class History:
    """An operator that may leave a blob as it is counts as reading it, if the blob has been used or is `defined`."""

    def __init__(self, operators: Sequence[caffe2_pb2.OperatorDef], defined: Collection[str] = ()) -> None:
        self.versions = dict.fromkeys(defined, 0)  # after the last operator
        self.reads: list[list[Value]] = []
        self.writes: list[list[Value]] = []
        self.writer: dict[Value, int] = {}
        self.first_reader: dict[Value, int] = {}
        # The values that a write to another blob on their memory may change: the first such operator, and that blob.
        self.disturbed: dict[Value, tuple[int, str]] = {}
        sharing = Sharing()
        versions = self.versions
        for index, (read, written, optional) in enumerate(each_uses(operators)):
            if optional:
                read = read + sorted(name for name in optional.difference(read) if name in versions)
            self.reads.append(reads := [(name, versions.setdefault(name, 0)) for name in read])
            self.writes.append(writes := [(name, versions.get(name, 0) + 1) for name in written])
            if changed := sharing.follow(operators[index]):
                self._disturb(changed, index)
            for value in writes:
                versions[value[0]], self.writer[value] = value[1], index
            if changed:
                self._disturb(changed, index)  # of two outputs on one memory, either may be lost
            for value in reads:
                self.first_reader.setdefault(value, index)

    def _disturb(self, changed: Mapping[str, str], index: int) -> None:
        for name, written in changed.items():
            self.disturbed.setdefault(self.last(name), (index, written))

    def last(self, name: str) -> Value:
        return name, self.versions.get(name, 0)


class Names:
    """Makes up names that no blob has, at any depth."""

    def __init__(self, operators: Iterable[caffe2_pb2.OperatorDef]) -> None:
        self.taken: set[str] = set()
        self.scopes: set[str] = set()  # the blobs in which Do operators keep their workspaces
        self._tries: dict[str, int] = {}
        for operator in nested_operators(operators):
            self.taken.update(operator.input[:], operator.output[:])
            if operator.type == "Do":
                self.scopes.update(operator.output[-1:])

    def unused(self, wanted: str) -> str:
        name = wanted
        while name in self.taken:
            self._tries[wanted] = self._tries.get(wanted, 0) + 1
            name = f"{wanted}_{self._tries[wanted]}"
        self.taken.add(name)
        return name
