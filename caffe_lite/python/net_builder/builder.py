"""NetBuilder: a `with` block that gathers nets, steps and other blocks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias, TypeVar

from caffe_lite.python.net import Net
from caffe_lite.python.nets.names_in_use import NetNaming
from caffe_lite.python.nets.plans import ExecutionStep, execution_step
from caffe_lite.python.references import BlobName, BlobReference, text_of

Child: TypeAlias = "Net | NetBuilder | ExecutionStep"
AnyChild = TypeVar("AnyChild", bound=Child)
Builder = TypeVar("Builder", bound="NetBuilder")


class NetBuilder(NetNaming):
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
        self.name = _fullname or self.prefixed(name or "")
        self._initial_scope = set(map(text_of, initial_scope or ()))
        self._stop_blob_required, self._stop_blob = _stop_blob_required, _stop_blob
        self._use_control_ops = _use_control_ops
        self._children: list[Child] = []
        self._current_net: Net | None = None
        self._frozen = False
        self._settled_count = 0  # of the first children, whose blobs are the `_settled_names`
        self._settled_names: set[str] = set()
        self.net: Net | None = None  # what the block of an If or a While operator has become

    def __enter__(self: Builder) -> Builder:
        super().__enter__()
        try:
            self._begin()
        except BaseException:
            super().__exit__()
            raise
        return self

    def __exit__(self, *failure: Any) -> None:
        try:
            if failure[0] is None:
                self._end()
        finally:
            super().__exit__()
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
        return Net(name or ("" if self.name else "net"))

    def _merged(self) -> Net:
        nets = _nets_of(self._children)
        return self.merge_nets(nets, self._outer_blobs(nets)) or self._new_net()

    def _outer_blobs(self, nets: Iterable[Net]) -> set[str]:
        """Those of these nets' blobs that the blocks around this one have used so far."""
        own = {name for net in nets for name in net.UsedBlobNames()}
        names, builder = own & self._initial_scope, self
        while (builder := builder._parent) is not None:
            names |= builder._used_among(own)
        return names

    def _used_among(self, names: set[str]) -> set[str]:
        """The last two children may still be changing, as an IfNet does for its Else; the others are read once."""
        end = max(len(self._children) - 2, 0)
        for net in _own_nets(self._children[self._settled_count : end]):
            self._settled_names |= net.UsedBlobNames()
            net._known.on_change = self._unsettle
        self._settled_count = end
        recent = [net.UsedBlobNames() for net in _own_nets(self._children[end:])]
        return {name for used in (self._initial_scope, self._settled_names, *recent) for name in names & used}

    def _unsettle(self) -> None:
        self._settled_count, self._settled_names = 0, set()

    @staticmethod
    def merge_nets(nets_or_builders: Iterable[Child], outer_blob_names: Iterable[BlobName]) -> Net | None:
        """The first net, with the others appended. Only outer blobs stay among its external outputs."""
        merged, outer = None, set(map(text_of, outer_blob_names))
        for net in _nets_of(nets_or_builders):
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
                self._unsettle()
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


def _nets_of(children: Iterable[Child]) -> list[Net]:
    """The nets to merge into one."""
    nets = []
    for child in children:
        if not (isinstance(child, Net) or (isinstance(child, NetBuilder) and child._use_control_ops)):
            raise AssertionError("steps, ops.loop and ops.If cannot be part of a net; use ops.WhileNet and ops.IfNet")
        nets += _nets_of(child.get()) if isinstance(child, NetBuilder) else [child]
    return nets


def _own_nets(children: Iterable[Child]) -> list[Net]:
    """The children that are nets, or have become the net of an If or a While."""
    nets = (child.net if isinstance(child, NetBuilder) else child for child in children)
    return [net for net in nets if isinstance(net, Net)]


def open_builder() -> NetBuilder:
    builder: NetBuilder = NetBuilder.current()
    return builder


def open_net() -> Net:
    """The net of this thread's innermost builder that takes operators now."""
    return open_builder().current_net()
