"""Meter: runs a loaded model's init net within a budget, so that opening a file always ends."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from caffe_lite._ext import memory
from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import Program, Step
from caffe_lite.graph.budget import FoldingBudget, work_in
from caffe_lite.ops import Cost, OperatorError
from caffe_lite.ops.execution.binding import OperatorLocation, spec_of
from caffe_lite.ops.execution.devices import device_of, on_net_device
from caffe_lite.ops.execution.observer_scope import Work, observer_scope
from caffe_lite.ops.schema import registry
from caffe_lite.proto.wire import SplitNet

MOST_INNER_STEPS = 10_000
_HINT = "a Predictor that is made from the nets has no such limit"


def _bytes_in(blobs: Iterable[Blob]) -> int:
    return sum(blob.get().nbytes for blob in blobs if blob.is_tensor())


def _filled_bytes(init: SplitNet) -> int:
    """What the fills that hold no values will allocate. Too much is refused before any has run."""
    sizes: dict[str, int] = {}
    total = on_cpu = 0
    for index, fill in enumerate(init.net.op):
        if index in init.weights or fill.input or any(given.name == "values" for given in fill.arg):
            continue
        with OperatorLocation(fill, init.net.name, index).blamed():
            fill = on_net_device(fill, init.net)
            for spec in registry.create(fill).infer_all([]):
                growth = max(spec.nbytes - sizes.setdefault(spec.name, 0), 0) if spec.known else 0
                sizes[spec.name] += growth
                total += growth
                on_cpu += growth if device_of(fill.device_option) == "cpu" else 0
            memory.require_room(on_cpu, "the weights up to here")
    return total


def _expected_cost(step: Step) -> Cost:
    if (operator := getattr(step.binder, "operator", None)) is None:  # one on blobs
        return Cost(0, 0, _bytes_in(step.inputs), 0)
    cost: Cost = operator.cost(list(map(spec_of, step.inputs, operator.definition.input)))
    return cost


class Meter:
    """It is also the ObserverScope of the nets inside the init net's operators."""

    def __init__(self, init: SplitNet) -> None:
        self._budget, self._inner_steps = FoldingBudget(), 0
        self._budget.grant(_filled_bytes(init) + sum(array.nbytes for array in init.weights.values()))

    def run(self, step: Step) -> None:
        with step.binder.place.blamed():
            cost = _expected_cost(step)
            if (work := work_in(cost)) > self._budget.work:
                raise OperatorError(
                    f"it takes {work:.2g} units of work, but loading may take only "
                    f"{max(self._budget.work, 0):.2g} more; {_HINT}"
                )
        outer = observer_scope.set(self)
        try:
            Program([step]).run()
        finally:
            observer_scope.reset(outer)
        self._budget.spend(cost._replace(bytes_written=_bytes_in(step.outputs)))

    def run_inside(self, program: Program, key: Hashable, works: Sequence[Work | None] = ()) -> None:
        self._inner_steps += max(len(program.steps), 1)
        if self._inner_steps > MOST_INNER_STEPS:
            raise OperatorError(f"the loops of a loaded init net may run at most {MOST_INNER_STEPS:,} steps; {_HINT}")
        for step in program.steps:
            self.run(step)
