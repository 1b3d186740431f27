"""Session: one thread's compiled plans for a predict net, and the memory that they share."""

from __future__ import annotations

import sys
from collections import OrderedDict

from caffe_lite._ext.cpu import CountedArrays, get_num_threads
from caffe_lite._ext.storage import Storage
from caffe_lite._ext.tensor import Tensor
from caffe_lite.graph.compiler import Stage, optimize
from caffe_lite.graph.passes.constants import Constants
from caffe_lite.graph.segments import Segment
from caffe_lite.graph.tracing import trace
from caffe_lite.ops.tensor.reading import is_true

MOST_STAGES = 128


class Session:
    """A net runs as stages, each planned for its inputs' shapes; most nets are one stage. The oldest plans go first."""

    def __init__(self, constants: Constants, device: str = "cpu") -> None:
        self._constants, self._device = constants, device
        self.stages: OrderedDict[object, tuple[Stage, Segment]] = OrderedDict()
        self.arena = Storage(0, device)

    def run(self, segment: Segment, tensors: dict[str, Tensor]) -> None:
        """Adds the results to `tensors`, which starts with the inputs."""
        while segment.instructions:
            if segment.branches:
                choice = segment.instructions[0]
                with choice.place.blamed():
                    segment = segment.branches[is_true(self._constants.spec(choice.reads[0], tensors))]
            else:
                stage, segment = self._stage(segment, tensors)
                stage.run(tensors)

    def _stage(self, segment: Segment, tensors: dict[str, Tensor]) -> tuple[Stage, Segment]:
        ragged = segment.ragged
        # Of a ragged input, the first dimension is left out.
        shapes = [(name, t.dtype, t.ndim, t.shape[name in ragged :]) for name, t in tensors.items()]
        key = segment, get_num_threads(), *(shape for shape in shapes if shape[0] in segment.needs)
        if key in self.stages:
            self.stages.move_to_end(key)
            return self.stages[key]
        with CountedArrays():
            graph, rest = trace(segment, tensors, self._constants)
            optimize(graph, self._device)
            stage = Stage(graph, self._device)
        if len(self.stages) == MOST_STAGES:
            self.stages.popitem(last=False)
        kept = [each for each, _ in self.stages.values()]
        nbytes = max(each.memory.nbytes for each in (stage, *kept))
        if nbytes != self.arena.nbytes:
            try:
                self.arena = Storage(min(nbytes, sys.maxsize), self._device)
            except MemoryError as error:
                largest = max(graph.nodes, key=lambda node: stage.memory.nbytes_of(node.outputs), default=None)
                raise largest.place.failure(error) if largest else error from None
            for each in kept:
                each.attach(self.arena)
        stage.attach(self.arena)
        self.stages[key] = stage, rest
        return stage, rest
