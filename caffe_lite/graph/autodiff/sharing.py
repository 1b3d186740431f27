"""Which blobs share memory, so that a write to one may change another."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from caffe_lite.ops.schema import registry
from caffe_lite.proto import caffe2_pb2

_MAY_LINK = {"If", "While", "Do", "Alias", "AliasWithName", "UnsafeCoalesce"}


def _keeps_bytes(operator: caffe2_pb2.OperatorDef) -> bool:
    """Whether it leaves its first output's memory as it was, like a Reshape or a StopGradient in place."""
    in_place = operator.output[:1] == operator.input[:1]
    return bool(in_place and registry.find(operator.type) and registry.create(operator).is_view)


class Sharing:
    """Follows a net's operators in order, and those of If, While and Do."""

    def __init__(self, shared: Iterable[Iterable[str]] = ()) -> None:
        """`shared` are the groups of blobs that are on one memory from the start."""
        self._groups: dict[str, set[str]] = {}
        self._joins = 0
        for names in shared:
            self._join(names)

    def follow(self, operator: caffe2_pb2.OperatorDef, outer: Callable[[str], str] | None = None) -> dict[str, str]:
        """The blobs that the operator may change without naming them, each with the blob that it does write.

        `outer` is for an operator in another's net, which may never run. It gives the outermost net's name of a blob.
        """
        if not self._groups and operator.type not in _MAY_LINK:
            return {}
        named = outer or str
        if operator.type in ("If", "While", "Do"):
            return self._follow_nets(operator, named)
        if operator.type in ("Alias", "AliasWithName"):
            for source, result in zip(operator.input[:1], operator.output):
                if outer is None and result != source:
                    self._groups.pop(result, set()).discard(result)
                self._join(map(named, (source, result)))
            return {}
        if operator.type == "UnsafeCoalesce":
            self._join(map(named, operator.output))
            return {}
        shared = [name for name in map(named, operator.output) if name in self._groups]
        if shared and _keeps_bytes(operator):
            shared = [name for name in shared if name != named(operator.output[0])]
        return {other: name for name in shared for other in self._groups[name] if other != name}

    def _follow_nets(self, operator: caffe2_pb2.OperatorDef, named: Callable[[str], str]) -> dict[str, str]:
        bound: dict[str, str] | None = getattr(registry.create(operator), "names", None)

        def outer(name: str) -> str:
            return named(name if bound is None else bound.get(name, f"{operator.output[-1]}/{name}"))

        changed: dict[str, str] = {}
        while True:  # a loop's later turns write through the links that the earlier ones made
            joins = self._joins
            for inner in (inner for given in operator.arg for inner in given.n.op):
                changed |= self.follow(inner, outer)
            if operator.type != "While" or joins == self._joins:
                return changed

    def _join(self, names: Iterable[str]) -> None:
        *smaller, largest = sorted((self._groups.setdefault(name, {name}) for name in names), key=len)
        for group in smaller:
            if not group <= largest:
                largest |= group
                self._groups.update(dict.fromkeys(group, largest))
                self._joins += 1
