"""Optimizes a graph, and makes a runnable Stage of it."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping, Sequence
from functools import cached_property, partial

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import Program, Step
from caffe_lite._ext.storage import Storage
from caffe_lite._ext.tensor import Tensor
from caffe_lite.graph.describing import kind_of, work_of
from caffe_lite.graph.ir import Graph, KernelNode, LayerNode, Node, OperatorNode, TransposeNode, Value
from caffe_lite.graph.memory import ALIGNMENT, GPU_ALIGNMENT, plan_memory
from caffe_lite.graph.passes import (
    bands,
    dead_code,
    epilogues,
    gpu_epilogues,
    idioms,
    joins,
    layout,
    linear,
    pool_order,
    prologues,
    shuffles,
    transposes,
    zero_rows,
)
from caffe_lite.ops import Kernel, copies
from caffe_lite.ops.binding import ANY_INPUT, Binding, FixedBinder
from caffe_lite.ops.devices import binder_for
from caffe_lite.ops.enclosure import Work, enclosure
from caffe_lite.ops.layers.base import chain

PASSES = (
    idioms.recognise_idioms,
    dead_code.remove_identities,
    linear.fuse_linear,
    layout.to_channels_last,
    transposes.cancel_transposes,
    dead_code.remove_dead_nodes,
    joins.activate_before_joining,
    epilogues.fuse_epilogues,
    zero_rows.skip_zero_rows,
    pool_order.pool_before_convolving,
    shuffles.fold_shuffles,
    prologues.fuse_prologues,
    dead_code.remove_dead_nodes,
    joins.join_in_place,
    bands.chain_in_bands,
)

# An output up to this many bytes keeps its memory for the next run.
KEPT = 1 << 16


def _gpu_passes(device: str) -> Sequence[Callable[[Graph], None]]:
    """The GPU's kernels take either order, so the net keeps its own."""
    fuse_epilogues = partial(gpu_epilogues.fuse_epilogues, device=device)
    return dead_code.remove_identities, linear.fuse_linear, dead_code.remove_dead_nodes, fuse_epilogues


def optimize(graph: Graph, device: str = "cpu") -> None:
    with np.errstate(all="ignore"):
        for rewrite in PASSES if device == "cpu" else _gpu_passes(device):
            rewrite(graph)


def _kernel(node: Node) -> Kernel:
    if isinstance(node, LayerNode):
        roots = [value.root() for value in (node.inputs[0], node.outputs[0], *node.inputs[1:])]
        return chain(node.layers, [(start, root.spec.shape[3]) for root, start in roots])
    if isinstance(node, TransposeNode):
        return copies.transpose(node.inputs[0].spec, node.axes)
    assert isinstance(node, KernelNode)
    return node.kernel


class Stage:
    """A graph as steps on blobs of its own, for one thread at a time. It runs once `attach` has given it an arena."""

    def __init__(self, graph: Graph, device: str = "cpu") -> None:
        self.graph, self.device = graph, device
        self.memory = plan_memory(graph, ALIGNMENT if device == "cpu" else GPU_ALIGNMENT)
        self._blobs: dict[Value, Blob] = {}
        self.program = Program(map(self._step, graph.nodes), flush_denormals=True)
        self._inputs = [(name, self._blob(value)) for name, value in graph.inputs.items()]
        self._outputs = [(name, self._blob(value)) for name, value in graph.outputs.items()]
        large = [v for v in graph.outputs.values() if not v.is_constant and (not v.spec.known or v.spec.nbytes > KEPT)]
        self._passing = list(map(self._blob, [*graph.inputs.values(), *large]))

    def _blob(self, value: Value) -> Blob:
        root = value.root()[0]
        return self._blobs.get(root) or self._blobs.setdefault(root, Blob(root.spec.tensor))

    def _step(self, node: Node) -> Step:
        inputs, outputs = map(self._blob, node.inputs), map(self._blob, node.outputs)
        if isinstance(node, OperatorNode):
            return Step(binder_for(node.operator, node.place, self.device), inputs, outputs)
        with node.place.blamed():
            binding = Binding(_kernel(node), [node.outputs[0].root()[0].spec], in_place={0: ANY_INPUT})
        return Step(FixedBinder(binding, node.place), inputs, outputs)

    @cached_property
    def _described(self) -> tuple[str, list[Work | None]]:
        """For observers. Stages that differ only in their shapes have one key."""
        key = "\n".join(f"{kind_of(node)} {node.place}" for node in self.graph.nodes)
        # An operator that is as it was written may be ragged, so its blobs tell its shapes.
        plain = {
            node for node in self.graph.nodes if isinstance(node, OperatorNode) and kind_of(node) == node.operator.type
        }
        return key, [None if node in plain else work_of(node) for node in self.graph.nodes]

    def attach(self, arena: Storage) -> None:
        for value, offset in self.memory.offsets.items():
            tensor = Tensor(value.spec.shape, device=self.device)
            tensor.share_storage(arena.window(offset, value.spec.nbytes), value.spec.dtype)
            self._blob(value).reset(tensor)

    def run(self, tensors: MutableMapping[str, Tensor]) -> None:
        """Reads its inputs from `tensors` and adds its outputs, which are valid until the next run."""
        try:
            for name, blob in self._inputs:
                blob.reset(tensors[name])
            if outer := enclosure.get():
                outer.run_inside(self.program, *self._described)
            else:
                self.program.run()
            for name, blob in self._outputs:
                tensors[name] = blob.get()
        finally:
            for blob in self._passing:
                blob.reset()
