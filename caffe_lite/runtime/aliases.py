"""Which blobs an earlier net has put on one memory, and the check that this has not spoilt a gradient."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from caffe_lite._ext.blob import Blob
from caffe_lite.ops.binding import Place
from caffe_lite.ops.operator import Scope
from caffe_lite.proto import caffe2_pb2


class Span(NamedTuple):
    """Where a tensor lies."""

    device: str
    start: int
    end: int

    def overlaps(self, other: Span) -> bool:
        return self.device == other.device and self.start < other.end and other.start < self.end


def spans_of(blobs: Mapping[str, Blob]) -> dict[str, Span]:
    tensors = {name: blob.get() for name, blob in blobs.items() if blob.is_tensor()}
    return {
        name: Span(t.device, t.data_ptr, t.data_ptr + t.nbytes) for name, t in tensors.items() if t.data_ptr and t.size
    }


def sharing_groups(spans: Mapping[str, Span]) -> list[set[str]]:
    """The sets of several names whose tensors overlap, directly or through others."""
    groups: list[set[str]] = []
    covered = Span("", 0, 0)  # by the last group
    for name in sorted(spans, key=spans.__getitem__):
        if covered.overlaps(span := spans[name]):
            covered = covered._replace(end=max(covered.end, span.end))
            groups[-1].add(name)
        else:
            covered = span
            groups.append({name})
    return [group for group in groups if len(group) > 1]


class AliasCheck:
    """For a net with gradient operators. Its first run meets the links of earlier nets, and its second all others."""

    def __init__(self, definition: caffe2_pb2.NetDef, scope: Scope) -> None:
        self._definition, self.runs_left = definition, 2
        names = {name for operator in definition.op for name in (*operator.input, *operator.output)}
        self._blobs = {name: blob for name in names if (blob := scope.find_blob(name))}

    def around(self, run: Callable[[], None]) -> None:
        """Only after the run is it known that a write did not move its blob to new memory."""
        before = sharing_groups(spans_of(self._blobs))
        run()
        spans = spans_of(self._blobs)
        if sharing_groups(spans):
            from caffe_lite.graph.autodiff.hidden_writes import hidden_writes

            lasting = [rest for group in before for rest in sharing_groups({n: spans[n] for n in group if n in spans})]
            for index, written, spoilt in hidden_writes(self._definition.op, lasting):
                if written in spans and spoilt in spans and spans[written].overlaps(spans[spoilt]):
                    raise RuntimeError(
                        f"the gradients are wrong: {spoilt!r} shares its memory with {written!r}, which"
                        f" {Place(self._definition.op[index], self._definition.name, index)} overwrites;"
                        " use Copy instead of Alias, or give that output a new name"
                    )
        self.runs_left -= 1
