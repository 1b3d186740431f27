"""Branches and loops."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.locking import check_cancelled
from caffe_lite.ops import REQUIRED, Action, BlobOperator, OperatorError, arg, register
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.schema.reading import is_true
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nets_in

NESTING_LIMIT = 40  # more than a serialized net can hold, and far less than Python's stack


class NetOperator(BlobOperator):
    """An operator whose arguments hold nets."""

    keeps_to_its_blobs = True

    def check_arguments(self) -> None:
        level = [self.definition]
        for _ in range(NESTING_LIMIT + 1):
            nets = list(nets_in(level))
            if not nets:
                return
            level = [operator for net in nets for operator in net.op]
        raise OperatorError(f"its nets are nested more than {NESTING_LIMIT} deep")


class _Conditioned(NetOperator):
    inputs = "condition blobs_read*"
    outputs = "blobs_written*"
    any_device = declares_outputs = True

    def holds(self, condition: Blob) -> bool:
        return is_true(spec_of(condition, self.definition.input[0]))


@register()
class If(_Conditioned):
    """Runs `then_net` if `condition`, a bool tensor of one item, is true, and else `else_net`.

    The nets run in the operator's own workspace. Its other inputs and its outputs only declare what they use.
    """

    then_net: caffe2_pb2.NetDef = arg(REQUIRED, "The net for a true condition.")
    else_net: caffe2_pb2.NetDef | None = arg(None, "The net for a false one.")

    def prepare(self, scope: Scope) -> Action:
        then_net, else_net = scope.make_net(self.then_net), scope.make_net(self.else_net or caffe2_pb2.NetDef())
        return lambda inputs, outputs: (then_net if self.holds(inputs[0]) else else_net).run()


@register()
class While(_Conditioned):
    """Runs `loop_net` for as long as `condition`, a bool tensor of one item, is true.

    The nets run in the operator's own workspace. Its other inputs and its outputs only declare what they use.
    """

    loop_net: caffe2_pb2.NetDef = arg(REQUIRED, "The loop's body.")
    cond_net: caffe2_pb2.NetDef | None = arg(None, "A net that computes the condition, run before each test of it.")

    def prepare(self, scope: Scope) -> Action:
        loop_net, cond_net = scope.make_net(self.loop_net), scope.make_net(self.cond_net or caffe2_pb2.NetDef())

        def loop(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            cond_net.run()
            while self.holds(inputs[0]):
                check_cancelled()
                loop_net.run()
                cond_net.run()

        return loop
