"""Nets, loops and branches written as nested `with` blocks.

with NetBuilder() as builder:
    total = ops.Const(0)
    with ops.loop(5) as loop:
        ops.Add([total, loop.iter()], [total])
workspace.RunPlan(core.to_execution_step(builder))
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import Any, TypeAlias, TypeVar

from caffe_lite.proto.caffe2_pb2 import TensorProto
from caffe_lite.python.control_ops_util import add_if_op, add_while_op
from caffe_lite.python.net import Net
from caffe_lite.python.plans import ExecutionStep, execution_step
from caffe_lite.python.references import BlobName, BlobReference, text_of

Child: TypeAlias = "Net | NetBuilder | ExecutionStep"
AnyChild = TypeVar("AnyChild", bound=Child)
Builder = TypeVar("Builder", bound="NetBuilder")


class _Open(threading.local):
    def __init__(self) -> None:
        self.builders: list[NetBuilder] = []


_open = _Open()


class NetBuilder:
    """Gathers what `ops` adds within its block. One in which `ops.stop_if` is used repeats until that stops it.

    `initial_scope` names blobs that exist already. With `_use_control_ops` the block becomes a single net.
    """

    def __init__(
        self,
        name: str | None = None,
        initial_scope: Iterable[BlobName] | None = None,
        _stop_blob_required: bool = False,
        _stop_blob: BlobReference | None = None,
        _fullname: str | None = None,
        _use_control_ops: bool = False,
    ) -> None:
        self._parent = NetBuilder.current(required=False)
        self.name: str = _fullname or "/".join(filter(None, [self._parent and self._parent.name, name]))
        self._initial_scope = set(map(text_of, initial_scope or ()))
        self._stop_blob_required, self._stop_blob = _stop_blob_required, _stop_blob
        self._use_control_ops = _use_control_ops
        self._children: list[Child] = []
        self._current_net: Net | None = None
        self._frozen = False

    @staticmethod
    def current(value: None = None, required: bool = True) -> Any:
        """This thread's innermost open builder."""
        if required and not _open.builders:
            raise AssertionError("this needs to be within `with NetBuilder():`")
        return _open.builders[-1] if _open.builders else value

    def __enter__(self: Builder) -> Builder:
        _open.builders.append(self)
        try:
            self._begin()
        except BaseException:
            _open.builders.pop()
            raise
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            if kind is None:
                self._end()
        finally:
            _open.builders.pop()
            self.freeze()

    def __str__(self) -> str:
        return self.name or "Un-named NetBuilder"

    def _begin(self) -> None:
        """Adds what comes before the block's own operators."""

    def _end(self) -> None:
        """Adds what comes after them."""
        if self._stop_blob_required and self._stop_blob is None:
            raise AssertionError("this loop would never end: give it a count, or use ops.stop or ops.stop_if in it")
        if self._use_control_ops and self._children:
            self._children = [self._merged()]

    def _new_net(self, name: str | None = None) -> Net:
        return Net("/".join(filter(None, [self.name, name])) or "net")

    def _merged(self) -> Net:
        return self.merge_nets(self._children, self._outer_blobs()) or self._new_net()

    def _outer_blobs(self) -> set[str]:
        """The blobs that the blocks around this one have used so far."""
        names, builder = set(self._initial_scope), self
        while (builder := builder._parent) is not None:
            names |= builder._initial_scope
            names.update(*(child.UsedBlobNames() for child in builder._children if isinstance(child, Net)))
            merged = (child.net for child in builder._children if isinstance(child, _ControlOperator) and child.net)
            names.update(*(net.UsedBlobNames() for net in merged))
        return names

    @staticmethod
    def merge_nets(nets_or_builders: Iterable[Child], outer_blob_names: Iterable[BlobName]) -> Net | None:
        """The first net, with the others appended. Only outer blobs stay among its external outputs."""
        merged, outer = None, set(map(text_of, outer_blob_names))
        for child in nets_or_builders:
            if isinstance(child, ExecutionStep) or (isinstance(child, NetBuilder) and not child._use_control_ops):
                raise AssertionError(
                    "steps, ops.loop and ops.If cannot be part of a net; use ops.WhileNet and ops.IfNet"
                )
            for net in child.get() if isinstance(child, NetBuilder) else [child]:
                assert isinstance(net, Net)
                merged = merged.AppendNet(net) if merged else net
        if merged:
            outputs = merged.Proto().external_output
            outputs[:] = [name for name in outputs if name in outer]
        return merged

    def add(self, child: AnyChild) -> AnyChild:
        """Appends a net, which then takes further operators, or a builder or a step."""
        if self._frozen:
            raise AssertionError(f"{self} is complete: its block has ended")
        self._children.append(child)
        self._current_net = child if isinstance(child, Net) else None
        return child

    def current_net(self, name: str | None = None) -> Net:
        """The net that takes operators now; a new one if a name is given."""
        return self._current_net if self._current_net and name is None else self.add(self._new_net(name))

    def stop_blob(self) -> BlobReference:
        """The blob that ends this builder's step. It is made false each time that the step starts over."""
        if self._use_control_ops:
            raise AssertionError("a net cannot stop part-way; use ops.IfNet, or ops.Condition in ops.WhileNet")
        if self._stop_blob is None:
            first = self.current_net()
            if self._children[0] is not first:
                self._children.insert(0, first := self._new_net("stop_blob_init"))
            self._stop_blob = first.Const(False, BlobReference(first.NextName("stop_blob")))
        return self._stop_blob

    def stop_if(self, blob: BlobName) -> None:
        stop = self.stop_blob()
        self.current_net().Or([stop, blob], [stop])
        self._current_net = None

    def freeze(self) -> None:
        self._current_net, self._frozen = None, True

    def get(self) -> list[Child]:
        self.freeze()
        return self._children

    def as_step(self, name: str | None = None) -> ExecutionStep:
        return execution_step(name or self.name, self.get(), should_stop_blob=self._stop_blob)


class _Loop(NetBuilder):
    def __init__(self, iters: int | BlobReference | None, name: str | None) -> None:
        super().__init__(name, _stop_blob_required=True)
        self._limit = iters if iters is None or isinstance(iters, BlobReference) else ops.Const(iters, dtype="int64")
        if self._limit is not None:
            self._iteration, self._one = ops.Const(0, dtype="int64"), ops.Const(1, dtype="int64")
            self._limit = ops.Cast(self._limit, to=TensorProto.INT64)

    def iter(self) -> BlobReference:
        """The blob that counts the iterations, from 0."""
        if self._limit is None:
            raise AssertionError("only a loop with a count has an iteration number")
        return BlobReference(self._iteration)

    def _begin(self) -> None:
        if self._limit is not None:
            self.stop_if(ops.GE([self._iteration, self._limit]))

    def _end(self) -> None:
        if self._limit is not None:
            ops.Add([self._iteration, self._one], [self._iteration])
        super()._end()


class _Once(NetBuilder):
    """A block that `ops.stop_if` leaves, and that doesn't repeat."""

    def _end(self) -> None:
        if self._stop_blob is not None:
            ops.stop()


class _StopGuard(_Once):
    def __init__(self, stopped: BlobName | None, name: str | None) -> None:
        super().__init__(name)
        self._stopped = stopped

    def _begin(self) -> None:
        self._stopped = ops.Const(True, self._stopped)

    def _end(self) -> None:
        ops.Const(False, self._stopped)
        super()._end()

    def has_stopped(self) -> BlobName | None:
        """The blob that tells whether the block was left early."""
        return self._stopped


class _Branch(_Once):
    """Runs unless `skip` is true. `taken` tells whether this branch of a chain has run, or one before it."""

    def __init__(self, skip: BlobReference, taken: BlobReference, name: str | None, *, last: bool = False) -> None:
        super().__init__(name)
        self._skip, self._taken, self._last = skip, taken, last

    def _begin(self) -> None:
        self.stop_if(self._skip)
        ops.Const(True, self._taken)

    def _followed_by(self, skip: BlobReference, name: str | None, *, last: bool) -> _Branch:
        if self._last:
            raise AssertionError("no branch can follow an Else")
        return ops.builder().add(_Branch(skip, self._taken, name, last=last))

    def Elif(self, cond: BlobName, name: str | None = None) -> _Branch:
        return self._followed_by(ops.Or([self._taken, ops.Not(cond)]), name, last=False)

    def Else(self, name: str | None = None) -> _Branch:
        return self._followed_by(self._taken, name, last=True)


class _ControlOperator(NetBuilder):
    """A block that becomes a net with one If or While."""

    def __init__(self, name: str | None) -> None:
        super().__init__(name, _use_control_ops=True)
        self.net: Net | None = None

    def _become(self, name: str, add: Callable[..., None], condition: BlobName, *nets: Net | None) -> None:
        self.net = None
        net = self._new_net(name)
        add(net, condition, self._outer_blobs(), *nets)
        self.net, self._children = net, [net]


class _IfNet(_ControlOperator):
    def __init__(self, condition: BlobName, name: str | None) -> None:
        super().__init__(name)
        self._condition = condition

    def _end(self) -> None:
        self._then_net = self._merged()
        self.complete(None)

    def complete(self, else_net: Net | None) -> None:
        self._become("if_net", add_if_op, self._condition, self._then_net, else_net)


class _ElseNet(NetBuilder):
    def __init__(self, name: str | None) -> None:
        super().__init__(name, _use_control_ops=True)
        self._if = next(reversed(ops.builder()._children), None)
        if not isinstance(self._if, _IfNet):
            raise AssertionError("ops.Else must come straight after ops.IfNet; after `ops.If(...) as x`, use x.Else()")

    def _end(self) -> None:
        assert isinstance(self._if, _IfNet)
        self._if.complete(self._merged())
        self._children = []


class _WhileNet(_ControlOperator):
    condition: Net | None = None

    def _end(self) -> None:
        written = (
            [name for operator in self.condition.Proto().op[-1:] for name in operator.output[:1]]
            if self.condition
            else []
        )
        if not written:
            raise AssertionError("ops.WhileNet needs an ops.Condition block whose last operator gives the condition")
        self._become("while_net", add_while_op, BlobReference(written[0]), self._merged(), self.condition)


class _Condition(NetBuilder):
    def __init__(self, name: str | None) -> None:
        super().__init__(name, _use_control_ops=True)
        if not isinstance(self._parent, _WhileNet) or self._parent.condition or self._parent._children:
            raise AssertionError("ops.Condition must be the first thing in an ops.WhileNet")

    def _end(self) -> None:
        self._parent.condition, self._children = self._merged(), []


class Operations:
    """`ops`: every operator and method of Net, on the innermost builder's current net, and the blocks."""

    builder: Callable[[], NetBuilder] = staticmethod(NetBuilder.current)

    def __getattr__(self, op_type: str) -> Any:
        if op_type.startswith("_") or not _open.builders:
            raise AttributeError(f"ops.{op_type} needs to be within `with NetBuilder():`")
        return getattr(self.net(), op_type)

    def net(self, net: Net | None = None, name: str | None = None) -> Net:
        """The current net; or makes this net, or a new one of this name, the current one."""
        return self.builder().current_net(name) if net is None else self.builder().add(net)

    def stop(self) -> None:
        """Leaves the innermost block."""
        self.stop_if(self.Const(True))

    def stop_if(self, blob: BlobName) -> None:
        """Leaves the innermost block if the blob is true."""
        self.builder().stop_if(blob)

    def loop(self, iters: int | BlobReference | None = None, name: str | None = None) -> _Loop:
        """A block that repeats this many times, or until it is stopped."""
        return self.builder().add(_Loop(iters, name))

    def stop_guard(self, has_stopped_blob: BlobName | None = None, name: str | None = None) -> _StopGuard:
        """A block that runs once, and that a stop leaves without ending the one around it."""
        return self.builder().add(_StopGuard(has_stopped_blob, name))

    def If(self, cond: BlobName, name: str | None = None) -> _Branch:
        """A step that runs if the blob is true. It has the methods `Elif` and `Else`."""
        return self.builder().add(_Branch(self.Not(cond), self.Const(False), name))

    def IfNet(self, cond: BlobName, name: str | None = None) -> NetBuilder:
        """A branch of an If operator. Blobs that are first used in it are local to it."""
        return self.builder().add(_IfNet(cond, name))

    def Else(self, name: str | None = None) -> NetBuilder:
        """The other branch of the IfNet just before it."""
        return self.builder().add(_ElseNet(name))

    ElseNet = Else

    def WhileNet(self, name: str | None = None) -> NetBuilder:
        """The body of a While operator, which starts with a Condition block."""
        return self.builder().add(_WhileNet(name))

    def Condition(self, name: str | None = None) -> NetBuilder:
        """A block whose last operator tells whether the loop goes on."""
        return self.builder().add(_Condition(name))


ops = Operations()
