"""A tensor from one rank to another."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Action, BlobOperator, OperatorError, Spec, arg, register, require
from caffe_lite.ops.collective.exchanges import numbers_in
from caffe_lite.ops.collective.rendezvous import world_in
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.execution.devices import device_of
from caffe_lite.ops.schema.dtypes import INDICES, INT32
from caffe_lite.ops.schema.operator import Scope


class _PointToPoint(BlobOperator):
    outside = "use the network"
    any_device = True

    def address(self, inputs: Sequence[Blob], rank: int, tag: int) -> list[int]:
        """The rank and the tag: those among the inputs go before the arguments."""
        address = [rank, tag]
        for index, spec in enumerate(map(spec_of, inputs[2:], self.definition.input[2:])):
            spec.expect(*INDICES)
            require(spec.size == 1, f"{spec} must have one item")
            address[index] = spec.value.item()
        return address


@register("MPISendTensor", "SendTensor")
class SendTensor(_PointToPoint):
    """Sends X, with its shape and type, to a ReceiveTensor. Tensors from one rank with one tag arrive in order.

    It waits only until the tensor before, to that rank and with that tag, has left.
    """

    inputs = "world X dst? tag?"
    outputs = ""
    dst: int = arg(-1, "The rank to send to, unless that is an input.")
    tag: int = arg(0, "A number from 0 to 2^31 - 1 by which the receiver may choose, unless that is an input.")

    def prepare(self, scope: Scope) -> Action:
        names = self.definition.input

        def send(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            world, (x,) = world_in(inputs[0], names[0]), numbers_in(inputs[1:2], names[1:2])
            target, tag = self.address(inputs, self.dst, self.tag)
            world.require_rank("dst", target)
            require(0 <= tag < 2**31, f"the tag must be from 0 to 2^31 - 1, not {tag}")
            world.send(x.value, target, tag)

        return send


@register("MPIReceiveTensor", "ReceiveTensor")
class ReceiveTensor(_PointToPoint):
    """Waits for a tensor from a SendTensor, and gives it on the operator's device, with its int32 rank and tag.

    It fails if the sender ends first.
    """

    inputs = "world like? src? tag?"
    outputs = "Y actual_src? actual_tag?"
    src: int = arg(-1, "The rank to receive from, unless that is an input; negative for any.")
    tag: int = arg(-1, "The tag to wait for, unless that is an input; negative for any.")
    raw_buffer: bool = arg(False, "Whether Y takes the shape of `like`, whose type and size the tensor must have.")

    def check_arguments(self) -> None:
        require(self.input_count > 1 or not self.raw_buffer, "raw_buffer needs the input `like`")

    def infer(self, world: Spec, *others: Spec) -> list[Spec]:
        return [others[0] if self.raw_buffer else Spec([None]), Spec([], INT32), Spec([], INT32)]

    def prepare(self, scope: Scope) -> Action:
        names, device = self.definition.input, device_of(self.definition.device_option)

        def receive(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            world, (source, tag) = world_in(inputs[0], names[0]), self.address(inputs, self.src, self.tag)
            like = spec_of(inputs[1], names[1]) if self.raw_buffer else None
            world.require_rank("src", max(source, 0))
            source, tag, values = world.receive(source, tag)
            if like is not None:
                if (values.dtype, values.size) != (like.dtype, like.size):
                    raise OperatorError(f"rank {source} sent {Spec(values.shape, values.dtype)}, unlike {like}")
                values = values.reshape(like.shape)
            outputs[0].get_mutable_tensor(device).copy_from(values)
            for blob, number in zip(outputs[1:], (source, tag)):
                blob.get_mutable_tensor().copy_from(np.array(number, INT32))

        return receive
