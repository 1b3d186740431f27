"""GpuStage: a stage whose steps launch on a GPU, and which replays them as one graph at sizes that come back."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from caffe_lite import gpu
from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import Step
from caffe_lite._ext.storage import Storage
from caffe_lite._ext.tensor import Tensor
from caffe_lite.gpu.device import Gpu
from caffe_lite.gpu.faults import RECORD_BYTES
from caffe_lite.graph.compiler import CompiledGraph
from caffe_lite.graph.ir import Node, OperatorNode
from caffe_lite.ops.execution.gpu_capture import Capture, capture, may_capture
from caffe_lite.ops.execution.gpu_step import GpuStep, Recording
from caffe_lite.ops.execution.observer_scope import observer_scope
from caffe_lite.ops.schema.dtypes import BYTES
from caffe_lite.ops.schema.sizes import MOST_ITEMS
from caffe_lite.runtime.stage import Stage

MOST_SIZES = 128  # that a stage remembers; those that were used longest ago go first
# A stage's replays may hold this much memory, or twice as much as the largest of them.
REPLAY_BYTES = 32 << 20


def _is_few_items(tensor: Tensor) -> bool:
    """Such as the sizes that an earlier stage has computed."""
    return tensor.device == "cpu" and tensor.size <= MOST_ITEMS and tensor.dtype != BYTES


class _Replay:
    """A graph has its addresses built in. So it owns its inputs and outputs, and a run copies them in and out."""

    def __init__(
        self, card: Gpu, captured: Capture, record: Storage, inputs: list[Tensor], outputs: list[Tensor], held: object
    ) -> None:
        """The record of faults is copied in and out too. `held` has the rest of the memory that the graph uses."""
        self._card, self._captured, self._checks = card, captured, captured.checks
        self._record, self._inputs, self._outputs, self._held = record, inputs, outputs, held
        self.nbytes = captured.scratch.nbytes + sum(tensor.nbytes for tensor in (*inputs, *outputs))

    def run(self, inputs: Sequence[Tensor | None]) -> list[Tensor]:
        """None stands for an input that is as it was in the last run."""
        driver, record = self._card.driver, self._card.record
        results = [Tensor(own.shape, own.dtype, own.device) for own in self._outputs]
        copies_in = [(own.data_ptr, x.data_ptr, x.nbytes) for own, x in zip(self._inputs, inputs) if x and x.size]
        copies_out = []
        for result, own in zip(results, self._outputs):
            if own.device == "cpu" or not own.size:
                result.copy_from(own)
            else:
                result.allocate()
                copies_out.append((result.data_ptr, own.data_ptr, own.nbytes))
        if self._checks:
            copies_in.append((self._record.data_ptr, record.address, RECORD_BYTES))
            copies_out.append((record.address, self._record.data_ptr, RECORD_BYTES))
            record.armed = True
        before, after = ([driver.copy(*each) for each in copies] for copies in (copies_in, copies_out))
        driver.enqueue([*before, self._captured.graph.work, *after])
        return results


class GpuStage(Stage):
    """The first two runs at some sizes go step by step. The second is captured, and later ones replay it."""

    def __init__(self, compiled: CompiledGraph) -> None:
        self._card, self._tf32 = gpu.get(compiled.device), compiled.precision == "tf32"
        super().__init__(compiled)
        self._may_capture = may_capture(self._card)
        self._inputs = [self._blob(value) for value in self.graph.inputs.values()]
        self._outputs = list(dict.fromkeys(blob for _, blob in self._fresh))
        fixed = [*compiled.size_values, *(value for value in self._blobs if value.is_constant)]
        self._fixed = {self._blob(value) for value in fixed}  # at given sizes
        # For the sizes that it has run at: the replay, or whether there can be one.
        self._seen: dict[Hashable, _Replay | bool] = {}
        self._last: tuple[_Replay, list[Tensor]] | None = None  # and what it was given, in this call

    def _step(self, node: Node) -> Step:
        assert isinstance(node, OperatorNode)
        binder = GpuStep(node.operator, node.place, self._card, tf32=self._tf32)
        return Step(binder, map(self._blob, node.inputs), map(self._blob, node.outputs))

    def leave_arena(self) -> None:
        super().leave_arena()
        self._seen, self._last = {key: bool(found) for key, found in self._seen.items()}, None

    def end_call(self) -> None:
        self._last = None

    def _execute(self) -> None:
        if not self._may_capture or observer_scope.get():
            super()._execute()
            return
        given: list[Tensor] = [blob.get() for blob in self._inputs]
        key = tuple((x.shape, x.device, _is_few_items(x) and x.numpy(writable=False).tobytes()) for x in given)
        found = self._seen.pop(key, None)
        if isinstance(found, _Replay):
            self._seen[key] = found
            self._replay(found)
            return
        if found:
            self._remember(key, self._capture() or False)
        else:
            self.program.run()
            self._remember(key, found is None and self._recordings() is not None)

    def _on_card(self) -> list[Blob]:
        return [blob for blob in self._inputs if blob.get().device == self.device]

    def _replay(self, replay: _Replay) -> None:
        """No tensor changes during a call, so a loop copies in only those that are new."""
        given: list[Tensor] = [blob.get() for blob in self._on_card()]
        before = self._last[1] if self._last and self._last[0] is replay else [None] * len(given)
        self._last = None
        results = replay.run([None if x is old else x for x, old in zip(given, before)])
        self._last = replay, given
        for blob, result in zip(self._outputs, results):
            blob.reset(result)

    def _recordings(self) -> list[Recording] | None:
        """Those of the run just made, if they hold for any data of these sizes."""
        fixed = {*self._fixed, *(blob for blob in self._inputs if _is_few_items(blob.get()))}
        recordings = []
        for step in self.program.steps:
            ready = step.binder.ready
            if ready is None or ready.recording.varies or not fixed.issuperset(ready.read_by_host):
                return None
            fixed.update(ready.written_by_host)
            recordings.append(ready.recording)
        return recordings

    def _capture(self) -> _Replay | None:
        """Runs the steps on memory that a replay can keep."""
        given = {blob: blob.get() for blob in self._on_card()}
        try:
            inputs, record = [tensor.clone() for tensor in given.values()], Storage(RECORD_BYTES, self.device)
        except MemoryError:
            self.program.run()
            return None
        for blob, tensor in zip(given, inputs):
            blob.reset(tensor)
        self.program.run()
        recordings, outputs = self._recordings(), [blob.get() for blob in self._outputs]
        held = [blob.get().storage for blob in self._blobs.values() if blob.is_tensor()]
        for blob, tensor in given.items():
            blob.reset(tensor)
        if not recordings or not (captured := capture(self._card, recordings, record.data_ptr)):
            return None
        try:
            results = [tensor.clone() for tensor in outputs]
        except MemoryError:
            return None
        for blob, result in zip(self._outputs, results):
            blob.reset(result)
        return _Replay(self._card, captured, record, inputs, outputs, held)

    def _remember(self, key: Hashable, found: _Replay | bool) -> None:
        self._seen[key] = found
        if len(self._seen) > MOST_SIZES:
            del self._seen[next(iter(self._seen))]
        if isinstance(found, _Replay):
            sizes = {key: each.nbytes for key, each in self._seen.items() if isinstance(each, _Replay)}
            allowed = max(REPLAY_BYTES, 2 * max(sizes.values()))
            while sum(sizes.values()) > allowed:
                oldest = next(iter(sizes))
                del sizes[oldest], self._seen[oldest]
