"""One stage of a pipeline: a forward pass in each run, and the backward passes when their turn has come."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import REQUIRED, Action, arg, register, require
from caffe_lite.ops.control.flow import NetOperator
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema.dtypes import INT64
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.proto import caffe2_pb2


@dataclass
class Stash:
    """The blobs of the micro-batches that wait for their backward pass, oldest first, and memory for later ones."""

    waiting: deque[list[Blob]] = field(default_factory=deque)
    spare: list[list[Blob]] = field(default_factory=list)
    position: int = 0
    running: bool = False


@register()
class PipelineStage(NetOperator):
    """Runs `forward_net` on one micro-batch, and `backward_net` on the one that came `lag` runs before.

    `position`, an int64 [1], counts the runs from 0 to below `micro_batches`, and the last of them catches up. With a
    lag, a micro-batch's `activations` move to the stash, and only those of one item stay in the workspace too.
    The nets run in the operator's own workspace. `distributed.pipeline` builds it.
    """

    inputs = "position blobs_read*"
    outputs = "next_position stash blobs_written*"
    any_device = declares_outputs = True
    forward_net: caffe2_pb2.NetDef = arg(REQUIRED, "Receives activations, computes, and sends others on.")
    backward_net: caffe2_pb2.NetDef = arg(REQUIRED, "The same for their gradients.")
    micro_batches: int = arg(1, "The number of runs after which no micro-batch waits.")
    lag: int = arg(0, "The number of micro-batches that may wait: that of the stages after this one.")
    activations: tuple[str, ...] = arg((), "The blobs that `forward_net` makes anew in each run.")
    fed: tuple[str, ...] = arg((), "Other blobs that `backward_net` must see as the forward pass left them.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.micro_batches > 0 and self.lag >= 0, "micro_batches must be positive, and lag not negative")
        names = [*self.definition.output[:2], *self.activations, *self.fed]
        require(len(set(names)) == len(names), "the position, the stash, activations and fed repeat a name")

    def prepare(self, scope: Scope) -> Action:
        return _Stage(self, scope).run


def _swap(blobs: Sequence[Blob], others: Sequence[Blob]) -> None:
    for blob, other in zip(blobs, others):
        blob.swap(other)


class _Stage:
    """Contents move between the blobs and the stash, so that all the micro-batches share the nets and their kernels."""

    def __init__(self, owner: PipelineStage, scope: Scope) -> None:
        self.owner = owner
        self.forward, self.backward = scope.make_net(owner.forward_net), scope.make_net(owner.backward_net)
        self.activations = list(map(scope.create_blob, owner.activations))
        self.blobs = [*self.activations, *map(scope.create_blob, owner.fed)]

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        owner, stash = self.owner, outputs[1].get_mutable(Stash)
        position = spec_of(inputs[0], owner.definition.input[0])
        position.expect(INT64, shape=[1])
        require(not stash.running, "an earlier run failed half way, so the stages are out of step")
        require(
            position.value.item() == stash.position,
            "its state was saved or loaded while micro-batches were on their way; do that just after an update",
        )
        stash.running, stash.position = True, (stash.position + 1) % owner.micro_batches
        if owner.lag:
            self.stash_forward(stash)
            while len(stash.waiting) > (owner.lag if stash.position else 0):
                self.unstash_backward(stash)
        else:
            self.forward.run()
            self.backward.run()
        stash.running = False
        outputs[0].get_mutable_tensor().copy_from(np.array([stash.position], INT64))

    def stash_forward(self, stash: Stash) -> None:
        """The stash takes the fed tensors themselves, since an activation may be a view of one."""
        kept = stash.spare.pop() if stash.spare else [Blob() for _ in self.blobs]
        _swap(self.activations, kept)
        self.forward.run()
        _swap(self.blobs, kept)
        stash.waiting.append(kept)
        for index, (blob, held) in enumerate(zip(self.blobs, kept)):
            is_fed = index >= len(self.activations)
            if held.is_tensor() and (is_fed or held.get().size == 1):
                blob.reset(held.get().clone())
            else:
                blob.reset(held.get() if is_fed and not held.empty else None)

    def unstash_backward(self, stash: Stash) -> None:
        kept = stash.waiting.popleft()
        _swap(self.blobs, kept)
        self.backward.run()
        _swap(self.blobs, kept)
        stash.spare.append(kept)
