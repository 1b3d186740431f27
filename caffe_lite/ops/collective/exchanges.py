"""Sums, broadcasts and gathers over the ranks. An operator that takes several tensors has one from each device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Action, BlobOperator, OperatorError, Spec, arg, register, require
from caffe_lite.ops.collective.rendezvous import world_in
from caffe_lite.ops.collective.world import World
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema.dtypes import BYTES, FLOAT16, FLOAT32, INDICES, NUMBERS, Array
from caffe_lite.ops.schema.operator import Scope


def numbers_in(blobs: Sequence[Blob], names: Sequence[str]) -> list[Spec]:
    specs = [spec_of(blob, name) for blob, name in zip(blobs, names)]
    for spec in specs:
        if spec.dtype == BYTES:
            raise OperatorError(f"{spec} must hold numbers")
    return specs


def expect_alike(inputs: Sequence[Spec]) -> None:
    for spec in inputs:
        spec.expect(inputs[0].dtype, shape=inputs[0].shape)


def summed(inputs: Sequence[Spec]) -> Array:
    """A new array. That of float16 tensors is float32."""
    inputs[0].expect(FLOAT16, *NUMBERS)
    expect_alike(inputs)
    total = inputs[0].value.astype(FLOAT32 if inputs[0].dtype == FLOAT16 else inputs[0].dtype)
    with np.errstate(all="ignore"):
        for spec in inputs[1:]:
            total += spec.value
    return total


def rounded(total: Array, like: Spec) -> Array:
    with np.errstate(all="ignore"):
        return total.astype(like.dtype, copy=False)


class Collective(BlobOperator):
    """An operator on a world and some tensors, which every rank must run at the same point."""

    outside = "use the network"
    any_device = True  # only the values that are sent leave a GPU

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        """The outputs in order. Each is stored before the next is asked for, and after the inputs that it replaces."""
        raise NotImplementedError

    def placed_like(self, output: int) -> int:
        """Which of the tensors is on the device that this output goes to."""
        return output

    def step(self, inputs: Sequence[Spec], detail: object = "") -> str:
        shapes = ", ".join(f"{spec.dtype}{list(spec.shape)}" for spec in inputs)
        return f"{type(self).__name__}({shapes}) {detail}".strip()

    def agree(self, world: World, inputs: Sequence[Spec], detail: object = "", number: int = 0) -> Array:
        return world.agree(self.step(inputs, detail), number)

    def prepare(self, scope: Scope) -> Action:
        world_name, *names = self.definition.input

        def run(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            world, specs = world_in(inputs[0], world_name), numbers_in(inputs[1:], names)
            devices = [blob.get().device for blob in inputs[1:]]
            with world.lock:
                for index, (values, blob) in enumerate(zip(self.exchange(world, *specs), outputs)):
                    blob.get_mutable_tensor(devices[self.placed_like(index)]).copy_from(values)

        return run


class OneForEach(Collective):
    inputs = "world X+"
    outputs = "Y+"

    def check_arguments(self) -> None:
        require(self.output_count == self.input_count - 1, "it has one output for each input after the world")

    def infer(self, world: Spec, *inputs: Spec) -> Sequence[Spec]:
        return inputs

    def total(self, world: World, inputs: Sequence[Spec], detail: object = "") -> Array:
        """The sum of these inputs of all the ranks."""
        total = summed(inputs)
        self.agree(world, inputs[:1], detail)
        world.sum(total)
        return rounded(total, inputs[0])


@register("MPIAllreduce", "Allreduce")
class Allreduce(OneForEach):
    """Each output is the sum of all the inputs of all the ranks, which have one shape and type."""

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        yield from [self.total(world, inputs)] * len(inputs)


@register("MPIReduce", "Reduce")
class Reduce(OneForEach):
    """On the rank `root`, Y is the sum of every rank's X. On the others it stays as it was."""

    inputs = "world X"
    outputs = "Y"
    root: int = arg(0, "The rank that gets the sum.")

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        world.require_rank("root", self.root)
        total = self.total(world, inputs, f"to {self.root}")
        if world.rank == self.root:
            yield total


@register()
class ReduceScatter(OneForEach):
    """Sums all the X of all the ranks, and deals the items out: the first `counts[0]` to rank 0, and so on.

    Each Y has the shape of X, and holds this rank's share followed by zeros. The last output is `counts` again.
    """

    inputs = "world X+ counts"
    outputs = "Y+ same_counts"

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        *terms, given = inputs
        given.expect(*INDICES, shape=[world.size])
        counts, size = given.value.tolist(), terms[0].size
        require(min(counts) >= 0 and sum(counts) <= size, f"the counts {counts} are no shares of {size} items")
        total = self.total(world, terms, f"in shares of {counts}")
        share, first = np.zeros_like(total), sum(counts[: world.rank])
        share.reshape(-1)[: counts[world.rank]] = total.reshape(-1)[first : first + counts[world.rank]]
        yield from [share] * len(terms)
        yield np.array(counts, given.dtype)


@register("MPIBroadcast", "Broadcast")
class Broadcast(OneForEach):
    """Each output is a copy of one input of one rank. All the ranks' inputs have its shape and type."""

    root: int = arg(
        0,
        "The source's rank; with several inputs, its place among those of all the ranks. "
        "With the engine GLOO it is always a rank, whose first input is the source.",
    )

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        expect_alike(inputs)
        each = 1 if self.definition.engine == "GLOO" else len(inputs)
        rank, place = divmod(self.root, each)
        require(0 <= rank < world.size, f"root {self.root} is not among the {world.size * each} sources")
        self.agree(world, inputs, f"from {rank}, {place}")
        values = inputs[place].value.copy()
        world.broadcast(values, rank)
        yield from [values] * len(inputs)


@register()
class MPIAllgather(Collective):
    """The rows of every X of every rank, in the order of the ranks. Their numbers may differ."""

    inputs = "world X+"

    def rows(self, x: Spec) -> Array:
        x.expect(min_rank=1)
        return x.value

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        parts = list(map(self.rows, inputs))
        for spec, part in zip(inputs, parts):
            if (part.dtype, part.shape[1:]) != (parts[0].dtype, parts[0].shape[1:]):
                raise OperatorError(f"{spec} and {inputs[0]} must have one type, and rows of one shape")
        own = np.concatenate(parts) if parts[1:] else parts[0]
        yield world.gather(own, self.agree(world, [Spec(own.shape[1:], own.dtype)], "of rows", len(own)))


@register()
class Allgather(MPIAllgather):
    """A vector of the items of every X of every rank, in the order of the ranks. Their numbers may differ."""

    def rows(self, x: Spec) -> Array:
        return x.value.reshape(-1)


@register()
class Barrier(Collective):
    """Waits until every rank has come this far."""

    inputs = "world"
    outputs = ""
    timeout_ms: float = arg(0.0, "If positive, it fails after so long, whatever the world's timeout.")

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        world.agree(self.step(()), timeout=self.timeout_ms / 1000 if self.timeout_ms > 0 else None)
        yield from ()
