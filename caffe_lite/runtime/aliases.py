"""Which blobs an earlier net has put on one memory, and the check that this has not spoilt a gradient."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from caffe_lite._ext.blob import Blob
from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_operators

LINKING = ("Alias", "AliasWithName", "UnsafeCoalesce")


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


def _blobs_of(operators: Sequence[caffe2_pb2.OperatorDef], scope: Scope) -> dict[str, Blob]:
    names = {name for operator in operators for name in (*operator.input, *operator.output)}
    return {name: blob for name in names if (blob := scope.find_blob(name))}


class Links:
    """The blobs that one net's operators put on one memory. `epoch` changes whenever any net makes a new link."""

    epoch = 0
    _epochs = itertools.count(1)

    def __init__(self, blobs: Mapping[str, Blob]) -> None:
        self.blobs = blobs

    @classmethod
    def of(cls, definition: caffe2_pb2.NetDef, scope: Scope) -> Links | None:
        linking = [operator for operator in definition.op[:] if operator.type in LINKING]
        return cls(_blobs_of(linking, scope)) if linking else None

    def around(self, run: Callable[[int], None], times: int) -> None:
        before = spans_of(self.blobs)
        try:
            run(times)
        finally:
            if spans_of(self.blobs) != before:
                Links.epoch = next(Links._epochs)


class AliasCheck:
    """For a net with gradient operators. It looks at the first run, and at each that follows or makes a new link."""

    def __init__(self, definition: caffe2_pb2.NetDef, scope: Scope) -> None:
        self._definition, self._blobs = definition, _blobs_of(definition.op, scope)
        self.may_link = any(operator.type in LINKING for operator in nested_operators(definition.op))
        self.epoch = -1  # at the start of the last run that passed
        self._groups: list[set[str]] = []  # at the start of the last run that was looked at
        self._analysed: list[list[str]] | None = None  # the groups for which `_writes` was found
        self._writes: list[tuple[int, str, str]] = []

    def around(self, run: Callable[[int], None], times: int) -> None:
        while times > 0 and (self.epoch != Links.epoch or self.may_link):
            epoch, times = Links.epoch, times - 1
            if self.epoch != epoch:
                self._groups = sharing_groups(spans_of(self._blobs))
            run(1)
            if self.epoch != Links.epoch:
                self._check()
            self.epoch = epoch
        run(times)

    def _check(self) -> None:
        """Only after the run is it known that a write did not move its blob to new memory."""
        spans = spans_of(self._blobs)
        if not sharing_groups(spans):
            return
        from caffe_lite.graph.autodiff.hidden_writes import hidden_writes

        kept = ({name: spans[name] for name in group if name in spans} for group in self._groups)
        lasting = sorted(sorted(rest) for group in kept for rest in sharing_groups(group))
        if lasting != self._analysed:
            self._writes, self._analysed = list(hidden_writes(self._definition.op, lasting)), lasting
        for index, written, spoilt in self._writes:
            if written in spans and spoilt in spans and spans[written].overlaps(spans[spoilt]):
                raise RuntimeError(
                    f"the gradients are wrong: {spoilt!r} shares its memory with {written!r}, which"
                    f" {OperatorLocation(self._definition.op[index], self._definition.name, index)} overwrites;"
                    " use Copy instead of Alias, or give that output a new name"
                )
