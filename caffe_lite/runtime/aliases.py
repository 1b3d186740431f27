"""Refuses a gradient that an Alias in another net has made wrong."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import combinations

from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.binding import Place
from caffe_lite.ops.operator import Scope
from caffe_lite.proto import caffe2_pb2


def _overlap(a: Tensor, b: Tensor) -> bool:
    return a.data_ptr < b.data_ptr + b.nbytes and b.data_ptr < a.data_ptr + a.nbytes


class AliasCheck:
    """For a net with gradient operators. Its first run meets the links of earlier nets, and its second all others."""

    def __init__(self, definition: caffe2_pb2.NetDef, scope: Scope) -> None:
        self._definition, self.runs_left = definition, 2
        names = {name for operator in definition.op for name in (*operator.input, *operator.output)}
        self._blobs = {name: blob for name in names if (blob := scope.find_blob(name))}

    def _links(self) -> set[tuple[str, str]]:
        """The pairs of blobs, in both orders, whose memory overlaps now."""
        by_storage = defaultdict(list)
        for name, blob in self._blobs.items():
            if blob.is_tensor() and (tensor := blob.get()).size and tensor.storage:
                by_storage[tensor.storage].append((name, tensor))
        pairs = (pair for tensors in by_storage.values() for pair in combinations(tensors, 2))
        return {link for (a, x), (b, y) in pairs if _overlap(x, y) for link in ((a, b), (b, a))}

    def around(self, run: Callable[[], None]) -> None:
        """Only after the run is it known that a write did not move its blob to new memory."""
        before = self._links()
        run()
        if after := self._links():
            from caffe_lite.graph.autodiff.hidden_writes import hidden_writes

            for index, written, spoilt in hidden_writes(self._definition.op, before & after):
                if (written, spoilt) in after:
                    raise RuntimeError(
                        f"the gradients are wrong: {spoilt!r} shares its memory with {written!r}, which"
                        f" {Place(self._definition.op[index], self._definition.name, index)} overwrites;"
                        " use Copy instead of Alias, or give that output a new name"
                    )
        self.runs_left -= 1
