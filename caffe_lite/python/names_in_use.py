"""Which names are taken: those of nets and steps, and those of the blobs that a net defines."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.locks import Lock


class UniqueNames:
    def __init__(self) -> None:
        self._taken: dict[str, int] = {}  # each name in use, and the last suffix that was tried on it
        self._lock = Lock()

    def take(self, base: str) -> str:
        with self._lock:
            name = base
            while name in self._taken:
                self._taken[base] += 1
                name = f"{base}_{self._taken[base]}"
            self._taken[name] = 0
            return name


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
