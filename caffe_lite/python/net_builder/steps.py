"""The blocks that become execution steps."""

from __future__ import annotations

from caffe_lite.proto.caffe2_pb2 import TensorProto
from caffe_lite.python.net_builder.builder import NetBuilder, open_builder, open_net
from caffe_lite.python.references import BlobName, BlobReference


class Loop(NetBuilder):
    def __init__(self, iters: int | BlobReference | None, name: str | None) -> None:
        super().__init__(name, _stop_blob_required=True)
        self._limit: BlobReference | None = None
        if iters is not None:
            net = open_net()
            limit = iters if isinstance(iters, BlobReference) else net.Const(iters, dtype="int64")
            self._iteration, self._one = net.Const(0, dtype="int64"), net.Const(1, dtype="int64")
            self._limit = net.Cast(limit, to=TensorProto.INT64)

    def iter(self) -> BlobReference:
        """The blob that counts the iterations, from 0."""
        if self._limit is None:
            raise AssertionError("only a loop with a count has an iteration number")
        return BlobReference(self._iteration)

    def _begin(self) -> None:
        if self._limit is not None:
            self.stop_if(open_net().GE([self._iteration, self._limit]))

    def _end(self) -> None:
        if self._limit is not None:
            open_net().Add([self._iteration, self._one], [self._iteration])
        super()._end()


class _Once(NetBuilder):
    """A block that `ops.stop_if` leaves, and that doesn't repeat."""

    def _end(self) -> None:
        if self._stop_blob is not None:
            self.stop_if(open_net().Const(True))


class StopGuard(_Once):
    def __init__(self, stopped: BlobName | None, name: str | None) -> None:
        super().__init__(name)
        self._stopped = stopped

    def _begin(self) -> None:
        self._stopped = open_net().Const(True, self._stopped)

    def _end(self) -> None:
        open_net().Const(False, self._stopped)
        super()._end()

    def has_stopped(self) -> BlobName | None:
        """The blob that tells whether the block was left early."""
        return self._stopped


class Branch(_Once):
    """Runs unless `skip` is true. `taken` tells whether this branch of a chain has run, or one before it."""

    def __init__(self, skip: BlobReference, taken: BlobReference, name: str | None, *, last: bool = False) -> None:
        super().__init__(name)
        self._skip, self._taken, self._last = skip, taken, last

    def _begin(self) -> None:
        self.stop_if(self._skip)
        open_net().Const(True, self._taken)

    def _followed_by(self, skip: BlobReference, name: str | None, *, last: bool) -> Branch:
        if self._last:
            raise AssertionError("no branch can follow an Else")
        return open_builder().add(Branch(skip, self._taken, name, last=last))

    def Elif(self, cond: BlobName, name: str | None = None) -> Branch:
        net = open_net()
        return self._followed_by(net.Or([self._taken, net.Not(cond)]), name, last=False)

    def Else(self, name: str | None = None) -> Branch:
        return self._followed_by(self._taken, name, last=True)
