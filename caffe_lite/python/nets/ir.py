"""IR: operators with a version for each blob that they read and write. `core` exports it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.nets.gradients import GradientMap, GradientRegistry


class OpSSA(NamedTuple):
    op: caffe2_pb2.OperatorDef
    in_versions: dict[str, int]
    out_versions: dict[str, int]


class IR:
    """A blob starts at version 0, whether it is first read or first written, and each later write adds 1.

    `frontier` has each blob's last version, and `input_usages[name][version]` the places of that value's readers.
    """

    def __init__(self, operators: Iterable[caffe2_pb2.OperatorDef]) -> None:
        self.ssa: list[OpSSA] = []
        self.frontier: dict[str, int] = {}
        self.input_usages: defaultdict[str, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for op in operators:
            self.Play(op)

    def Play(self, op: caffe2_pb2.OperatorDef) -> None:
        """Appends an operator."""
        read = {name: self.frontier.setdefault(name, 0) for name in op.input}
        for name in op.input:
            self.input_usages[name][read[name]].append(len(self.ssa))
        written = {name: self.frontier.get(name, -1) + 1 for name in op.output}
        self.frontier.update(written)
        self.ssa.append(OpSSA(op, read, written))

    def GetBackwardPass(self, ys: Any) -> tuple[list[caffe2_pb2.OperatorDef], GradientMap]:
        return GradientRegistry.GetBackwardPass([each.op for each in self.ssa], ys)
