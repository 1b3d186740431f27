"""Which names are taken: those of nets and steps, and those of the blobs that a net defines."""

from __future__ import annotations

from collections.abc import Callable

from caffe_lite._ext.locking import BlobLock
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.context import Managed


class UniqueNames:
    def __init__(self) -> None:
        self._taken: dict[str, int] = {}  # each name in use, and the last suffix that was tried on it
        self._lock = BlobLock()

    def take(self, base: str) -> str:
        with self._lock:
            name = base
            while name in self._taken:
                self._taken[base] += 1
                name = f"{base}_{self._taken[base]}"
            self._taken[name] = 0
            return name


class NetNaming(Managed):
    """Its name comes before those of the nets that are made within its block."""

    name: str

    @staticmethod
    def prefixed(name: str) -> str:
        block = NetNaming.current(required=False)
        return "/".join(filter(None, [block and block.name, name]))


class BlobIndex:
    """What a net defines and uses, so that adding an operator need not read those before it.

    Once the NetDef has been handed out it may have been edited, and is read again. That has a budget, which grows with
    the net, so that a program that asks for the NetDef after every operator still takes linear time. When the budget is
    spent, only the last operator and any new operators and external blobs are read.
    """

    _FIRST_BUDGET = 100_000  # operators and external blobs
    _BUDGET_EACH = 8

    def __init__(self) -> None:
        self.stale = True
        self.tried: dict[object, int] = {}  # where the search for each kind of unused name stopped
        self.on_change: Callable[[], None] = lambda: None
        self._budget = self._FIRST_BUDGET
        self._clear()

    def _clear(self) -> None:
        self.inputs: set[str] = set()
        self.outputs: set[str] = set()
        self.used: set[str] = set()
        self.written: set[str] = set()
        self.shapes: dict[str, list[int]] = {}  # as the first operator without inputs to fill each blob gives it
        self._operator_count = self._input_count = self._output_count = 0

    def hand_out(self) -> None:
        self.stale = True
        self.on_change()

    def catch_up(self, net: caffe2_pb2.NetDef, changed_from: int | None = None) -> None:
        """Notes what was appended to the net, and any changes to the operators from the given place on."""
        self._budget += self._BUDGET_EACH * (len(net.op) - self._operator_count)
        if changed_from is not None:
            self._operator_count = changed_from
        self._note(net)
        self.on_change()

    def note_inserted(self, operator: caffe2_pb2.OperatorDef) -> None:
        self._note_operator(operator)
        self._operator_count += 1
        self.on_change()

    def read(self, net: caffe2_pb2.NetDef) -> None:
        self._clear()
        self._note(net)

    def refresh(self, net: caffe2_pb2.NetDef) -> None:
        counts = self._operator_count, self._input_count, self._output_count
        now = len(net.op), len(net.external_input), len(net.external_output)
        if sum(counts) <= self._budget or any(size < count for size, count in zip(now, counts)):
            self._budget = max(self._budget - sum(counts), 0)
            self.read(net)
        else:
            self.catch_up(net, max(self._operator_count - 1, 0))
        self.stale = False

    def _note(self, net: caffe2_pb2.NetDef) -> None:
        for operator in net.op[self._operator_count :]:
            self._note_operator(operator)
        self.inputs.update(net.external_input[self._input_count :])
        self.outputs.update(net.external_output[self._output_count :])
        self._operator_count = len(net.op)
        self._input_count, self._output_count = len(net.external_input), len(net.external_output)

    def _note_operator(self, operator: caffe2_pb2.OperatorDef) -> None:
        inputs, outputs = operator.input[:], operator.output[:]
        self.used.update(inputs)
        self.written.update(outputs)
        if outputs and not inputs:
            for shape in [given.ints[:] for given in operator.arg[:] if given.name == "shape"]:
                self.shapes.setdefault(outputs[0], shape)
