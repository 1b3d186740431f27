"""The operators that make and drop worlds."""

from __future__ import annotations

import math
from collections.abc import Sequence

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Action, BlobOperator, OperatorError, arg, register, require
from caffe_lite.ops.collective.mpi import join
from caffe_lite.ops.collective.world import World
from caffe_lite.ops.schema.operator import Scope

_HOW_TO_START = (
    "The ranks meet through MPI, whatever the engine and the store: use `mpiexec -n {size} python program.py` and take "
    "the rank from caffe_lite.distributed.rank(), or give each its own, as in "
    "`mpiexec -n 1 python program.py --shard_id 0 : -n 1 python program.py --shard_id 1`"
)


def world_in(blob: Blob, name: str) -> World:
    require(blob.is_type(World), f"{name!r} holds {blob.type_name}, not a world from CreateCommonWorld")
    return blob.get(World)


@register("MPICreateCommonWorld", "CreateCommonWorld")
class CreateCommonWorld(BlobOperator):
    """The world of all the processes that `mpiexec` started, which the family's other operators take first.

    A process that was started alone is a world of one, and so is any that asks for a `size` of 1, which needs no MPI.
    With the engine GLOO or a timeout it is a world of its own, as from CloneCommonWorld. The store is not used.
    """

    inputs = "store?"
    outputs = "world"
    outside = "use the network"
    size: int | None = arg(None, "If given, the number of ranks must be this.")
    rank: int | None = arg(None, "If given, this process must be that rank.")
    timeout_ms: float = arg(0.0, "If positive, an operator on this world fails once it has waited so long for a rank.")

    def joined(self) -> World:
        advice = _HOW_TO_START.format(size=self.size or "N")
        try:
            world = World() if self.size == 1 else join()
        except OperatorError as error:
            raise OperatorError(f"{error}. {advice}") from None
        fits = self.size in (None, world.size) and self.rank in (None, world.rank)
        require(fits, f"this is rank {world.rank} of {world.size}, not {self.rank} of {self.size}. {advice}")
        return world

    def prepare(self, scope: Scope) -> Action:
        def create(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            world = self.joined()
            if self.timeout_ms > 0 or self.definition.engine == "GLOO":
                with world.lock:
                    timeout = self.timeout_ms / 1000 if self.timeout_ms > 0 else math.inf
                    world = world.clone(self.definition.output[0], timeout)
            outputs[0].reset(world)

        return create


@register()
class CloneCommonWorld(BlobOperator):
    """A world of the same ranks whose operators need no common order with the original's: one for another thread."""

    inputs = "world"
    outputs = "clone"
    outside = "use the network"

    def prepare(self, scope: Scope) -> Action:
        def clone(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            world = world_in(inputs[0], self.definition.input[0])
            with world.lock:
                outputs[0].reset(world.clone(self.definition.output[0], world.timeout))

        return clone


@register()
class DestroyCommonWorld(BlobOperator):
    """Empties a world's blob, so that this rank's operators on it fail."""

    inputs = outputs = "world"

    def prepare(self, scope: Scope) -> Action:
        def destroy(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            world_in(inputs[0], self.definition.input[0])
            outputs[0].reset()

        return destroy
