"""Session: what one thread needs to run a compiled net: its stages, and the arena that they share."""

from __future__ import annotations

import sys
from collections.abc import Collection
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.cpu import get_num_threads
from caffe_lite._ext.executor import Program
from caffe_lite._ext.frame import Replay, call_on_values, truth_of
from caffe_lite._ext.locking import BlobLock
from caffe_lite._ext.storage import Storage
from caffe_lite._ext.tensor import Tensor
from caffe_lite.graph.compiler import CompiledGraph, CompiledNet, Entry
from caffe_lite.graph.instructions import Instruction
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.execution.observer_scope import observer_scope
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.schema.reading import is_true
from caffe_lite.ops.schema.values import ValueOperator
from caffe_lite.runtime.net import make_step
from caffe_lite.runtime.stage import Stage

GROWTH = 1.5
# An arena shrinks after this many calls in a row have used less than a quarter of it.
SMALL_CALLS = 32


def stage_of(compiled: CompiledGraph) -> Stage:
    if compiled.device == "cpu":
        return Stage(compiled)
    from caffe_lite.runtime.gpu_stage import GpuStage

    return GpuStage(compiled)


class _BlobStep:
    """An operator on blobs, such as Print or Do, in a workspace that is lent the values that it names."""

    def __init__(self, instruction: Instruction, names: Collection[str], parent: Scope) -> None:
        self._workspace = parent.child()
        self._blobs = {name: self._workspace.create_local_blob(name) for name in {*names, *instruction.writes}}
        self._written = {*instruction.writes, *instruction.inner_writes} & self._blobs.keys()
        with instruction.place.blamed():
            step = make_step(instruction.operator.definition, instruction.place, self._workspace)
        self._program, self._key = Program([step], flush_denormals=True), instruction

    def run(self, values: dict[str, Any]) -> dict[str, Any]:
        """Gives what it has written."""

        def own(name: str, value: Any) -> Any:
            return value.clone() if name in self._written and isinstance(value, Tensor) else value

        for name, value in values.items():
            self._blobs[name].reset(own(name, value))
        try:
            if outer := observer_scope.get():
                outer.run_inside(self._program, self._key)
            else:
                self._program.run()
            written = {name: self._blobs[name] for name in self._written}
            return {name: None if blob.empty else own(name, blob.get()) for name, blob in written.items()}
        finally:
            for name in values.keys() - self._written:
                self._blobs[name].reset()


class Session:
    def __init__(self, net: CompiledNet, workspace: Scope, compiling: BlobLock) -> None:
        self._net, self._workspace, self._compiling = net, workspace, compiling
        self._key = object()  # under which the graphs keep this session's stages
        self._stages: WeakSet[Stage] = WeakSet()
        self._blob_steps: dict[object, _BlobStep] = {}
        self.last_stages: dict[Stage, None] = {}  # of the last call, in order
        self.arena = Storage(0, net.device)
        self.replay: Replay | None = None  # of the last call, if that was one stage
        self._small_calls = self._most_of_small = 0

    def run(self, tensors: dict[str, Any], targets: dict[str, Tensor] | None = None) -> dict[str, Tensor]:
        """Adds the results to `tensors`, which starts with the inputs. Gives those that nothing else holds.

        The last stage writes its results into the `targets` of their names, where they fit.
        """
        fresh: dict[str, Tensor] = {}
        self.last_stages, self.replay, most, previous, is_whole = {}, None, 0, None, False
        entry: Entry | None = self._net.first
        while entry and not entry.is_end:
            if entry.instruction is None:
                entry = self._follow(entry, tensors)
            elif entry.is_on_blobs:
                self._run_on_blobs(entry.instruction, tensors)
                entry = entry.following or self._net.after(entry)
            else:
                stage = self._stage(entry, tensors)
                most = max(most, stage.frame.nbytes)
                if most > self.arena.nbytes:
                    self._grow(stage)
                self.last_stages[stage] = None
                if (stage is previous or entry in stage.cycles) and stage.device == "cpu" and not observer_scope.get():
                    entry = stage.repeat(entry, tensors, fresh, self.arena)
                    most = max(most, min(stage.frame.nbytes, self.arena.nbytes))
                else:
                    stage.run(tensors, fresh, self.arena, targets if stage.next.is_end else None)
                    is_whole = entry is self._net.first and previous is None and stage.next.is_end
                    entry, previous = stage.next, stage
        if self._small_calls or 4 * most < self.arena.nbytes:
            self._shrink_after_small_calls(most)
        elif is_whole and stage.device == "cpu":
            self.replay = stage.replay(self.arena)
        return fresh

    def end_call(self) -> None:
        """Must follow each `run` on a GPU, also one that fails."""
        for stage in self.last_stages:
            stage.end_call()

    def _value(self, name: str, tensors: dict[str, Any]) -> Any:
        weights = self._net.constants.weights
        return weights[name].pin() if name not in tensors and name in weights else tensors.get(name)

    def _follow(self, entry: Entry, tensors: dict[str, Any]) -> Entry | None:
        """From the end of a block."""
        targets, choice = entry.targets or self._net.targets_of(entry), entry.start.block.choice
        if choice is None:
            return targets[0] if targets else None
        (name,) = choice.reads
        if (truth := truth_of(tensors.get(name))) is None:
            with choice.place.blamed():
                truth = is_true(spec_of(Blob(self._value(name, tensors)), name))
        return targets[truth]

    def _run_on_blobs(self, instruction: Instruction, tensors: dict[str, Any]) -> None:
        if isinstance(instruction.operator, ValueOperator) and self._net.device == "cpu":
            call_on_values(instruction, [self._value(name, tensors) for name in instruction.reads], tensors)
            return
        named = {name: self._value(name, tensors) for name in instruction.inner_reads | instruction.inner_writes}
        values = {name: value for name, value in named.items() if value is not None or name in instruction.reads}
        key = instruction, frozenset(values)
        if key not in self._blob_steps:
            self._blob_steps[key] = _BlobStep(instruction, values, self._workspace)
        tensors.update(self._blob_steps[key].run(values))

    def _stage(self, entry: Entry, tensors: dict[str, Any]) -> Stage:
        """The one that takes these tensors, reshaped for them."""
        if stage := self._compiled_stage(entry, tensors):
            return stage
        with self._compiling:
            if stage := self._compiled_stage(entry, tensors):  # another thread was at it
                return stage
            stage = self._instance(self._net.compile(entry, tensors))
        if not stage.frame.reshape(tensors):
            raise RuntimeError("an input changed while the net was running")
        return stage

    def _compiled_stage(self, entry: Entry, tensors: dict[str, Any]) -> Stage | None:
        threads = get_num_threads()
        for compiled in reversed(entry.variants):
            if compiled.threads == threads and compiled.weights_read.isdisjoint(tensors):
                stage = self._instance(compiled)
                if stage.frame.reshape(tensors):
                    return stage
        return None

    def _instance(self, compiled: CompiledGraph) -> Stage:
        if self._key not in compiled.stages:
            compiled.stages[self._key] = stage_of(compiled)
            self._stages.add(compiled.stages[self._key])
        stage: Stage = compiled.stages[self._key]
        return stage

    def _drop_arena(self) -> None:
        for stage in self._stages:
            stage.leave_arena()
        self.arena = Storage(0, self._net.device)

    def _grow(self, stage: Stage) -> None:
        needed, roomy = stage.frame.nbytes, int(self.arena.nbytes * GROWTH)
        self._drop_arena()
        with suppress(MemoryError):
            self.arena = Storage(max(needed, roomy), self._net.device)
            return
        try:
            self.arena = Storage(min(needed, sys.maxsize), self._net.device)
        except MemoryError as error:
            with stage.present_sizes() as env:
                nodes = [node for node in stage.graph.nodes if node.outputs and node.outputs[0].spec.known]
                largest = max(nodes, key=lambda node: env.value(node.outputs[0].spec.nbytes))
            raise largest.place.failure(error) from None

    def _shrink_after_small_calls(self, used: int) -> None:
        if 4 * used >= self.arena.nbytes:
            self._small_calls = self._most_of_small = 0
            return
        self._small_calls, self._most_of_small = self._small_calls + 1, max(self._most_of_small, used)
        if self._small_calls == SMALL_CALLS:
            self._drop_arena()
            self.arena = Storage(self._most_of_small, self._net.device)
            self._small_calls = self._most_of_small = 0
