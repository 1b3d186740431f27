"""Sums, broadcasts and gathers over the ranks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Action, BlobOperator, Spec, arg, register, require
from caffe_lite.ops.collective.world import World, join
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema.dtypes import BYTES, INDICES, REALS, Array
from caffe_lite.ops.schema.operator import Scope


@register("MPICreateCommonWorld", "CreateCommonWorld")
class CreateCommonWorld(BlobOperator):
    """The world of all the processes that `mpiexec` started, which the family's other operators take first.

    A process that was started alone is a world of one. The store of other engines is not used.
    """

    inputs = "store?"
    outputs = "world"
    outside = "use the network"
    size: int | None = arg(None, "If given, the number of ranks must be this.")
    rank: int | None = arg(None, "If given, this process must be that rank.")

    def prepare(self, scope: Scope) -> Action:
        def create(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            world = join()
            fits = self.size in (None, world.size) and self.rank in (None, world.rank)
            require(fits, f"this is rank {world.rank} of {world.size}, not {self.rank} of {self.size}; use mpiexec -n")
            outputs[0].reset(world)

        return create


class Collective(BlobOperator):
    """An operator on a world and some tensors, which every rank must run at the same point."""

    outside = "use the network"
    any_device = True  # only the values that are sent leave a GPU

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        """The outputs in order. Each is stored before the next is asked for, and after the inputs that it replaces."""
        raise NotImplementedError

    def agree(self, world: World, inputs: Sequence[Spec], detail: object = "", number: int = 0) -> Array:
        shapes = ", ".join(f"{spec.dtype}{list(spec.shape)}" for spec in inputs)
        return world.agree(f"{type(self).__name__}({shapes}) {detail}".strip(), number)

    def prepare(self, scope: Scope) -> Action:
        names = self.definition.input

        def run(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            holds_world = inputs[0].is_type(World)
            require(holds_world, f"{names[0]!r} holds {inputs[0].type_name}, not a world from CreateCommonWorld")
            specs = [spec_of(blob, name) for blob, name in zip(inputs[1:], names[1:])]
            for spec in specs:
                require(spec.dtype != BYTES, f"{spec} must hold numbers")
            device = inputs[1].get().device if specs else "cpu"
            for values, blob in zip(self.exchange(inputs[0].get(), *specs), outputs):
                blob.get_mutable_tensor(device).copy_from(values)

        return run


class _OneForEach(Collective):
    inputs = "world X+"
    outputs = "Y+"

    def check_arguments(self) -> None:
        require(self.output_count == self.input_count - 1, "it has one output for each input after the world")

    def infer(self, world: Spec, *inputs: Spec) -> Sequence[Spec]:
        return inputs


def _expect_alike(inputs: Sequence[Spec]) -> None:
    for spec in inputs:
        spec.expect(inputs[0].dtype, shape=inputs[0].shape)


def summed(inputs: Sequence[Spec]) -> Array:
    """A new array."""
    inputs[0].expect(*REALS, *INDICES)
    _expect_alike(inputs)
    total = inputs[0].value.copy()
    with np.errstate(all="ignore"):
        for spec in inputs[1:]:
            total += spec.value
    return total


@register("MPIAllreduce", "Allreduce")
class Allreduce(_OneForEach):
    """Each output is the sum of all the inputs of all the ranks, which have one shape and type."""

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        total = summed(inputs)
        self.agree(world, inputs[:1])
        world.sum(total)
        yield from [total] * len(inputs)


@register("MPIBroadcast", "Broadcast")
class Broadcast(_OneForEach):
    """Each output is a copy of one input of one rank. All the ranks' inputs have its shape and type."""

    root: int = arg(0, "The source's rank; with several inputs, its place among those of all the ranks.")

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        _expect_alike(inputs)
        rank, place = divmod(self.root, len(inputs))
        require(0 <= rank < world.size, f"root {self.root} is not among the {world.size * len(inputs)} sources")
        self.agree(world, inputs, f"from {self.root}")
        values = inputs[place].value.copy()
        world.broadcast(values, rank)
        yield from [values] * len(inputs)


@register()
class MPIAllgather(Collective):
    """The rows of every rank's X, in the order of the ranks. Their numbers may differ."""

    inputs = "world X"

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        (x,) = inputs
        x.expect(min_rank=1)
        yield world.gather(x.value, self.agree(world, [Spec(x.shape[1:], x.dtype)], "of rows", x.shape[0]))


@register()
class Barrier(Collective):
    """Waits until every rank has come this far."""

    inputs = "world"
    outputs = ""

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        self.agree(world, ())
        yield from ()


@register()
class AllreduceCoalesced(_OneForEach):
    """Each output is the sum of its input over the ranks, times `scale`. The inputs are sent together, in few messages.

    They have any shapes, and one floating type.
    """

    scale: float = arg(1.0, "The factor; one over the number of ranks gives the mean.")
    buffer_bytes: int = arg(2**25, "Inputs share a message up to this size.")

    def check_arguments(self) -> None:
        super().check_arguments()
        sources, targets = self.definition.input[1:], self.definition.output
        crossed = {target for source, target in zip(sources, targets) if source != target}.intersection(sources)
        require(not crossed, f"an output may replace only its own input, unlike {sorted(crossed)}")
        self._buffer: Array = np.empty(0, np.uint8)

    def _groups(self, inputs: Sequence[Spec]) -> Iterator[list[Spec]]:
        group: list[Spec] = []
        filled = 0
        for spec in inputs:
            if group and filled + spec.nbytes > self.buffer_bytes:
                yield group
                group, filled = [], 0
            group.append(spec)
            filled += spec.nbytes
        yield group

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        inputs[0].expect(*REALS)
        for spec in inputs:
            spec.expect(inputs[0].dtype)
        self.agree(world, inputs, f"in buffers of {self.buffer_bytes}")
        for group in self._groups(inputs):
            needed = sum(spec.nbytes for spec in group)
            if self._buffer.size < needed:
                self._buffer = np.empty(needed, np.uint8)
            buffer = self._buffer[:needed].view(inputs[0].dtype)
            parts = np.split(buffer, np.cumsum([spec.size for spec in group[:-1]], dtype=int))
            for spec, part in zip(group, parts):
                np.multiply(spec.value.reshape(-1), self.scale, out=part)
            world.sum(buffer)
            yield from (part.reshape(spec.shape) for spec, part in zip(group, parts))
