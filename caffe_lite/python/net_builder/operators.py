"""The blocks that become If and While operators."""

from __future__ import annotations

from collections.abc import Callable

from caffe_lite.python.control_ops_util import add_if_op, add_while_op
from caffe_lite.python.net import Net
from caffe_lite.python.net_builder.builder import NetBuilder, open_builder
from caffe_lite.python.references import BlobName, BlobReference


class _ControlOperator(NetBuilder):
    """A block that becomes a net with one If or While."""

    def __init__(self, name: str | None) -> None:
        super().__init__(name, _use_control_ops=True)

    def _become(self, name: str, add: Callable[..., None], condition: BlobName, *nets: Net | None) -> None:
        self.net = None  # an Else makes it anew, and must not take the blobs of the first one for outer ones
        net = self._new_net(name)
        add(net, condition, self._outer_blobs(filter(None, nets)), *nets)
        self.net, self._children = net, [net]


class IfNet(_ControlOperator):
    def __init__(self, condition: BlobName, name: str | None) -> None:
        super().__init__(name)
        self._condition = condition

    def _end(self) -> None:
        self._then_net = self._merged()
        self.complete(None)

    def complete(self, else_net: Net | None) -> None:
        self._become("if_net", add_if_op, self._condition, self._then_net, else_net)


class ElseNet(NetBuilder):
    def __init__(self, name: str | None) -> None:
        super().__init__(name, _use_control_ops=True)
        self._if = next(reversed(open_builder()._children), None)
        if not isinstance(self._if, IfNet):
            raise AssertionError("ops.Else must come straight after ops.IfNet; after `ops.If(...) as x`, use x.Else()")

    def _end(self) -> None:
        assert isinstance(self._if, IfNet)
        self._if.complete(self._merged())
        self._children = []


class WhileNet(_ControlOperator):
    condition: Net | None = None

    def _end(self) -> None:
        operators = self.condition.Proto().op if self.condition else ()
        if not operators or not operators[-1].output:
            raise AssertionError("ops.WhileNet needs an ops.Condition block whose last operator gives the condition")
        goes_on = BlobReference(operators[-1].output[0])
        self._become("while_net", add_while_op, goes_on, self._merged(), self.condition)


class Condition(NetBuilder):
    def __init__(self, name: str | None) -> None:
        super().__init__(name, _use_control_ops=True)
        if not isinstance(self._parent, WhileNet) or self._parent.condition or self._parent._children:
            raise AssertionError("ops.Condition must be the first thing in an ops.WhileNet")

    def _end(self) -> None:
        self._parent.condition, self._children = self._merged(), []
