"""Which blobs an earlier net has put on one memory, and the check that this has not spoilt a gradient."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from caffe_lite._ext.blob import Blob
from caffe_lite.ops.binding import Place
from caffe_lite.ops.operator import Scope
from caffe_lite.proto import caffe2_pb2


def links_among(blobs: Mapping[str, Blob]) -> set[tuple[str, str]]:
    """The pairs of names, in both orders, whose tensors overlap now."""
    tensors = [(name, blob.get()) for name, blob in blobs.items() if blob.is_tensor()]
    spans = sorted((t.device, t.data_ptr, t.data_ptr + t.nbytes, name) for name, t in tensors if t.data_ptr and t.size)
    links: set[tuple[str, str]] = set()
    reaching: list[tuple[str, int, int, str]] = []  # the earlier spans that go on past this one's start
    for span in spans:
        device, start, _, name = span
        reaching = [earlier for earlier in reaching if earlier[0] == device and earlier[2] > start]
        links.update(link for *_, other in reaching for link in ((name, other), (other, name)))
        reaching.append(span)
    return links


class AliasCheck:
    """For a net with gradient operators. Its first run meets the links of earlier nets, and its second all others."""

    def __init__(self, definition: caffe2_pb2.NetDef, scope: Scope) -> None:
        self._definition, self.runs_left = definition, 2
        names = {name for operator in definition.op for name in (*operator.input, *operator.output)}
        self._blobs = {name: blob for name in names if (blob := scope.find_blob(name))}

    def around(self, run: Callable[[], None]) -> None:
        """Only after the run is it known that a write did not move its blob to new memory."""
        before = links_among(self._blobs)
        run()
        if after := links_among(self._blobs):
            from caffe_lite.graph.autodiff.hidden_writes import hidden_writes

            for index, written, spoilt in hidden_writes(self._definition.op, before & after):
                if (written, spoilt) in after:
                    raise RuntimeError(
                        f"the gradients are wrong: {spoilt!r} shares its memory with {written!r}, which"
                        f" {Place(self._definition.op[index], self._definition.name, index)} overwrites;"
                        " use Copy instead of Alias, or give that output a new name"
                    )
        self.runs_left -= 1
