"""Stage: one thread's instance of a compiled graph, as steps on blobs of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import Program, Step
from caffe_lite._ext.frame import Cycle, Frame, Outputs, Replay, take_turns
from caffe_lite._ext.storage import Storage
from caffe_lite._ext.tensor import Tensor
from caffe_lite.graph.compiler import CompiledGraph, Entry
from caffe_lite.graph.ir import Node, OperatorNode, Value
from caffe_lite.graph.lowering.cpu.nodes import KernelNode
from caffe_lite.graph.weights import Weight
from caffe_lite.ops import Spec
from caffe_lite.ops.execution.binding import ANY_INPUT, Binding, OperatorBinder
from caffe_lite.ops.execution.observer_scope import Work, observer_scope
from caffe_lite.ops.schema.shape_env import ShapeEnv
from caffe_lite.ops.schema.sizes import NotFixedError, is_fixed
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.runtime.cycles import cycle_of

ALIGNMENT, GPU_ALIGNMENT = 64, 256
CACHED_BYTES = 1 << 21  # of weights; more push the steps themselves out of a core's cache


class _Sizes:
    """The present values of a graph's symbols."""

    def __init__(self, compiled: CompiledGraph) -> None:
        self.program, self._symbols = compiled.size_program(), compiled.symbols
        self.vary = bool(self._symbols)

    def env(self) -> ShapeEnv:
        values = self.program.symbols
        return ShapeEnv({atom: values[source.position] for atom, source in self._symbols.items()}, self._symbols)


class _KernelBinder:
    def __init__(self, node: KernelNode, sizes: _Sizes) -> None:
        self._node, self._sizes, self.place = node, sizes, node.place

    def bind(self, blobs: Sequence[Blob]) -> Binding:
        if not self._sizes.vary:
            return self._binding()
        inputs = [value.root()[0].spec for value in self._node.inputs]
        try:
            with self._sizes.env() as env:
                return self._binding().generalize(env, inputs, self._sizes.program)
        except NotFixedError:
            raise MemoryError("its tensors have too many elements") from None

    def _binding(self) -> Binding:
        return Binding(self._node.kernel(), [self._node.outputs[0].root()[0].spec], {0: ANY_INPUT})

    def explain(self, error: Exception) -> Exception:
        return self.place.failure(error)


class _NodeBinder(OperatorBinder):
    """Binds an operator for the graph's symbols, where a workspace would wait to see which sizes change."""

    def __init__(self, node: OperatorNode, sizes: _Sizes) -> None:
        super().__init__(node.operator, node.place)
        self._node, self._sizes = node, sizes

    def _has_symbols(self, inputs: Sequence[Spec]) -> bool:
        return not all(is_fixed(*value.spec.dims) and value.spec.items is None for value in self._node.inputs)

    def _bind_symbolically(self, inputs: Sequence[Spec]) -> Binding:
        symbolic = [
            Spec(x.spec.shape, x.spec.dtype, given.name, given.tensor) for x, given in zip(self._node.inputs, inputs)
        ]
        for spec, x in zip(symbolic, self._node.inputs):
            spec.items = x.spec.items
        outputs = [value.spec for value in self._node.outputs]
        with self._sizes.env() as env:
            binding = self._bind(symbolic, outputs if all(y.known for y in outputs) else None)
            return binding.generalize(env, symbolic, self._sizes.program)


class Stage:
    def __init__(self, compiled: CompiledGraph) -> None:
        self.graph, self.next, self.device = compiled.graph, compiled.next, compiled.device
        self._conditions = compiled.threads, compiled.weights_read
        graph, self._sizes = compiled.graph, _Sizes(compiled)
        self._blobs: dict[Value, Blob] = {}
        placed = [
            (self._hold(value, Tensor([0], value.spec.dtype, self.device)), buffer)
            for value, buffer in compiled.memory.buffers.items()
        ]
        size_tensors = [
            self._hold(value, tensor_of(np.zeros(value.spec.shape, value.spec.dtype))) for value in compiled.size_values
        ]
        inputs = [(name, self._blob(x), compiled.dtypes[name], x.spec.rank) for name, x in graph.inputs.items()]
        alignment = ALIGNMENT if self.device == "cpu" else GPU_ALIGNMENT
        self.frame = Frame(self._sizes.program, inputs, compiled.memory.events, placed, size_tensors, alignment)
        weights = sum(node.weight_bytes for node in graph.nodes if isinstance(node, KernelNode))
        self.program = Program(map(self._step, graph.nodes), flush_denormals=True, runs_cold=weights > CACHED_BYTES)
        computed = {value.root()[0] for node in graph.nodes for value in node.outputs}
        self._fresh = [(name, self._blob(y)) for name, y in graph.outputs.items() if y in computed]
        copied = [(name, self._blob(y)) for name, y in graph.outputs.items() if y in compiled.size_values]
        given = {name for name, _ in self._fresh + copied}
        passed = [(name, self._blob(y)) for name, y in graph.outputs.items() if name not in given]
        self._results = Outputs(self._fresh, copied, passed)
        self.cycles: dict[Entry, Cycle | None] = {}  # by the entries of the loops that it has been the body of
        self._described: tuple[list[int], str, list[Work | None]] | None = None

    def _hold(self, value: Value, tensor: Tensor) -> Tensor:
        self._blobs[value] = Blob(tensor)
        return tensor

    def _blob(self, value: Value) -> Blob:
        root = value.root()[0]
        if root not in self._blobs:
            self._blobs[root] = Blob(root.spec.pin() if isinstance(root.spec, Weight) else None)
        return self._blobs[root]

    def _step(self, node: Node) -> Step:
        inputs, outputs = map(self._blob, node.inputs), map(self._blob, node.outputs)
        if isinstance(node, KernelNode):
            return Step(_KernelBinder(node, self._sizes), inputs, outputs)
        assert isinstance(node, OperatorNode)
        return Step(_NodeBinder(node, self._sizes), inputs, outputs)

    def present_sizes(self) -> ShapeEnv:
        """For `with`: the graph's expressions then stand for the sizes of the last run."""
        return self._sizes.env()

    def _description(self) -> tuple[str, list[Work | None]]:
        """For observers. Runs that differ only in their sizes have one key."""
        from caffe_lite.graph.describing import kind_of, work_of

        symbols = self._sizes.program.symbols
        if self._described is None or self._described[0] != symbols:
            nodes = self.graph.nodes
            key = "\n".join(f"{kind_of(node)} {node.place}" for node in nodes)
            # The blobs of an operator that is as it was written tell even the sizes that depend on data.
            plain = {node for node in nodes if isinstance(node, OperatorNode) and kind_of(node) == node.operator.type}
            with self.present_sizes():
                self._described = symbols, key, [None if node in plain else work_of(node) for node in nodes]
        return self._described[1:]

    def leave_arena(self) -> None:
        self.frame.leave_arena()

    def end_call(self) -> None:
        """Lets go of what it has kept of a call's tensors. A stage on the CPU keeps nothing."""

    def _execute(self) -> None:
        """From the inputs' blobs to the outputs'."""
        if outer := observer_scope.get():
            outer.run_inside(self.program, *self._description())
        else:
            self.program.run()

    def run(
        self, tensors: dict[str, Any], fresh: dict[str, Tensor], arena: Storage, targets: dict[str, Tensor] | None
    ) -> None:
        """After `frame.reshape`: adds the outputs to `tensors`, and to `fresh` those that nothing else holds."""
        try:
            self.frame.enter(tensors, arena)
            if targets:
                self._results.aim(targets)
            self._execute()
            self._results.collect(tensors, fresh)
        finally:
            self.frame.leave()
            self._results.clear()

    def replay(self, arena: Storage) -> Replay:
        """What runs it again with no Python. Only for the CPU."""
        return Replay(self.frame, self.program, self._results, arena, *self._conditions)

    def repeat(self, body: Entry, tensors: dict[str, Any], fresh: dict[str, Tensor], arena: Storage) -> Entry:
        """As `run`, for all the turns of a loop on the CPU that it alone is the body of. Gives where to go on."""
        if body not in self.cycles:
            computes_all = len(self._fresh) == len(self.graph.outputs)
            inputs, outputs = list(self.graph.inputs), dict(self._fresh)
            self.cycles[body] = cycle_of(body, self.next, inputs, outputs) if computes_all else None
        try:
            cycle = self.cycles[body]
            return take_turns(self.frame, self.program, self._results, body, self.next, tensors, fresh, arena, cycle)
        finally:
            self.frame.leave()
            self._results.clear()
