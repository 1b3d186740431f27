"""Compiles a net: traces it into typed graphs, simplifies those, and lowers them for a device."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from caffe_lite._ext.cpu import CountedArrays, get_num_threads
from caffe_lite._ext.sizes import SizeProgram
from caffe_lite.graph.constants import Constants
from caffe_lite.graph.control_flow import first_block
from caffe_lite.graph.instructions import Instruction
from caffe_lite.graph.ir import Pass, Value
from caffe_lite.graph.lowering import cpu
from caffe_lite.graph.lowering.cpu.precision import allow_bfloat16
from caffe_lite.graph.memory import plan_memory
from caffe_lite.graph.passes import dead_code, duplicates, fusion, linear, patterns
from caffe_lite.graph.passes.conditional import only_with
from caffe_lite.graph.tracing import Fact, Start, Tracer
from caffe_lite.ops.schema.shape_env import ShapeEnv
from caffe_lite.ops.schema.sizes import NotFixedError
from caffe_lite.ops.schema.values import ValueOperator

SIMPLIFYING: Sequence[Pass] = (
    dead_code.remove_dead_nodes,
    only_with("FakeQuantize", run="passes.fake_quantization.rewrite_fake_quantization"),
    only_with(
        "DequantizeLinear", "QuantizeLinear", "MatMulInteger", "ConvInteger", run="passes.quantized.rewrite_quantized"
    ),
    dead_code.remove_identities,
    patterns.rewrite_patterns,
    duplicates.merge_duplicates,
    only_with("Gather", run="passes.narrow_tables.gather_before_widening"),
    linear.products_as_fc,
    linear.skip_flattening,
    dead_code.remove_dead_nodes,
    only_with("Gather", "StridedSlice", run="passes.unused_rows.skip_unused_rows"),
    dead_code.remove_dead_nodes,
    fusion.fuse_epilogues,
)
PRECISIONS = ("float32", "tf32", "bfloat16", "float16")
MOST_VARIANTS = 32  # of one entry's graph; the oldest goes first


def passes_for(device: str, precision: str) -> list[Pass]:
    if device != "cpu":
        from caffe_lite.graph.lowering.gpu.passes import gpu_passes

        return [*SIMPLIFYING, *gpu_passes(device, precision)]
    return [*SIMPLIFYING, *cpu.PASSES, *[allow_bfloat16] * (precision == "bfloat16")]


class CompiledGraph:
    """A lowered graph, for all the inputs of its ranks and dtypes whose sizes pass its guards. Threads share it."""

    def __init__(self, net: CompiledNet, start: Start, tensors: Mapping[str, Any], *, symbolic: bool) -> None:
        self.device, self.precision, self.threads = net.device, net.precision, get_num_threads()
        with CountedArrays(), np.errstate(all="ignore"), ShapeEnv() as env:
            tracer = Tracer(start, tensors, net.constants, env, symbolic=symbolic)
            rest = tracer.trace()
            self.symbols = env.free_symbols()
            self.graph, self.weights_read = tracer.graph, frozenset(tracer.weights_read)
            for rewrite in passes_for(net.device, net.precision):
                rewrite(self.graph)
            self.memory = plan_memory(self.graph)
        self._env, inputs = env, set(self.graph.inputs.values())
        self.dtypes = {name: tensors[name].dtype for name in self.graph.inputs}
        # The tensors of sizes that a step or the caller reads.
        self.size_values: list[Value] = [
            value
            for value in dict.fromkeys(self.graph.values())
            if value.spec.items is not None and value not in inputs
        ]
        self.size_program()
        self.next = net.entry(rest)
        self.stages: dict[object, Any] = {}  # each session's instance of it

    def size_program(self) -> SizeProgram:
        """A new one, for a Frame."""
        items = [item for value in self.size_values for item in value.spec.items or ()]
        return self._env.program([*self.memory.sizes, *items])


class Entry:
    """A point of the net at which a compiled graph begins or ends."""

    def __init__(self, start: Start) -> None:
        self.start = start
        self.variants: list[CompiledGraph] = []  # no two of them take the same inputs
        instructions = start.block.instructions
        self.instruction: Instruction | None = instructions[start.index] if start.index < len(instructions) else None
        self.is_end = self.instruction is None and not start.block.targets
        self.is_on_blobs = self.instruction is not None and self.instruction.is_on_blobs
        self.is_on_values = self.instruction is not None and isinstance(self.instruction.operator, ValueOperator)
        self.condition = start.block.choice and start.block.choice.reads[0]  # what chooses among the block's targets
        self.following: Entry | None = None  # for an operator on blobs, once it has run
        self.targets: list[Entry] | None = None  # at the end of a block, once it has been reached


class CompiledNet:
    """A net's graphs, each compiled when a call first reaches it. Most nets are one graph.

    Another begins after a size that depends on data, in each branch of an If on data, and in a loop.
    """

    def __init__(
        self,
        instructions: Sequence[Instruction],
        outputs: Sequence[str],
        constants: Constants,
        device: str = "cpu",
        fixed_sizes: Mapping[str, tuple[int | None, ...]] | None = None,
        precision: str = "float32",
    ) -> None:
        self.constants, self.device, self.precision = constants, device, precision
        self._entries: dict[Hashable, Entry] = {}
        facts = {name: Fact(dims) for name, dims in (fixed_sizes or {}).items()}
        self.first = self.entry(Start(first_block(instructions, outputs), 0, facts))

    def entry(self, start: Start) -> Entry:
        key = start.block, start.index, frozenset(start.facts.items())
        return self._entries.get(key) or self._entries.setdefault(key, Entry(start))

    def after(self, entry: Entry) -> Entry:
        """The entry that follows an operator on blobs."""
        assert entry.instruction
        start, written = entry.start, entry.instruction.inner_writes
        facts = {name: fact for name, fact in start.facts.items() if name not in written}
        entry.following = self.entry(Start(start.block, start.index + 1, facts))
        return entry.following

    def targets_of(self, entry: Entry) -> list[Entry]:
        """The heads of the blocks that may follow. Several paths may reach those, so nothing is certain there."""
        entry.targets = [self.entry(Start(block)) for block in entry.start.block.targets]
        return entry.targets

    def compile(self, entry: Entry, tensors: Mapping[str, Any]) -> CompiledGraph:
        """Adds the variant that takes these tensors."""
        try:
            compiled = CompiledGraph(self, entry.start, tensors, symbolic=True)
        except NotFixedError:  # an expression is beyond int64, or too long
            compiled = CompiledGraph(self, entry.start, tensors, symbolic=False)
        entry.variants = [*entry.variants[1 - MOST_VARIANTS :], compiled]
        return compiled
