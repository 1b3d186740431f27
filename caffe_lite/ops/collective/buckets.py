"""Sums over the ranks of many tensors in one message: at once, or while other operators run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Action, Spec, arg, register, require
from caffe_lite.ops.collective.exchanges import Collective, OneForEach, numbers_in, rounded
from caffe_lite.ops.collective.rendezvous import world_in
from caffe_lite.ops.collective.world import World
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32, REALS, Array
from caffe_lite.ops.schema.operator import Scope


class _Bucket:
    """Memory for the items of several tensors, in float32 or float64. It serves one run after another."""

    def __init__(self) -> None:
        self._memory: Array = np.empty(0, np.uint8)

    def fill(self, inputs: Sequence[Spec], scale: float) -> tuple[Array, list[Array]]:
        """All the scaled items, and each tensor's part of them."""
        for spec in inputs:
            spec.expect(FLOAT16, *REALS)
        dtype = np.result_type(FLOAT32, *{spec.dtype for spec in inputs})
        needed = sum(spec.size for spec in inputs) * dtype.itemsize
        if self._memory.size < needed:
            self._memory = np.empty(needed, np.uint8)
        items, parts, first = self._memory[:needed].view(dtype), [], 0
        with np.errstate(all="ignore"):
            for spec in inputs:
                parts.append(items[first : first + spec.size].reshape(spec.shape))
                np.multiply(spec.value, scale, out=parts[-1], dtype=dtype)
                first += spec.size
        return items, parts


@register()
class AllreduceCoalesced(OneForEach):
    """Each output is the sum of its input over the ranks, times `scale`. The inputs are sent together, in few messages.

    They have any shapes and floating types.
    """

    scale: float = arg(1.0, "The factor; one over the number of ranks gives the mean.")
    buffer_bytes: int = arg(2**25, "Inputs share a message up to this size.")

    def check_arguments(self) -> None:
        super().check_arguments()
        sources, targets = self.definition.input[1:], self.definition.output
        crossed = {target for source, target in zip(sources, targets) if source != target}.intersection(sources)
        require(not crossed, f"an output may replace only its own input, unlike {sorted(crossed)}")
        self._bucket = _Bucket()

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
        for number, group in enumerate(self._groups(inputs)):
            items, parts = self._bucket.fill(group, self.scale)
            if number == 0:
                self.agree(world, inputs, f"in buffers of {self.buffer_bytes}")
            world.sum(items)
            yield from map(rounded, parts, group)


class _Pending(NamedTuple):
    done: Future[None]
    sums: list[Array]


@register()
class AllreduceStart(Collective):
    """Begins an AllreduceCoalesced on a copy of the inputs, which a thread carries out while the net goes on."""

    inputs = "world X+"
    outputs = "pending"
    scale: float = arg(1.0, "As in AllreduceCoalesced.")

    def prepare(self, scope: Scope) -> Action:
        (world_name, *names), bucket = self.definition.input, _Bucket()

        def start(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            nonlocal bucket
            world, specs = world_in(inputs[0], world_name), numbers_in(inputs[1:], names)
            free, bucket = bucket, _Bucket()  # the thread hands it back, which may be after a failed net runs again
            items, parts = free.fill(specs, self.scale)
            step = self.step(specs, self.definition.output[0])

            def exchange(own_world: World) -> None:
                nonlocal bucket
                own_world.agree(step)
                own_world.sum(items)
                bucket = free

            with world.lock:
                outputs[0].reset(_Pending(world.start(exchange), parts))

        return start


@register()
class AllreduceWait(Collective):
    """Waits for the sums that an AllreduceStart began of these X, and gives them."""

    inputs = "world pending X+"
    outputs = "Y+"

    def check_arguments(self) -> None:
        require(self.output_count == self.input_count - 2, "it has one output for each X")

    def infer(self, world: Spec, pending: Spec, *inputs: Spec) -> Sequence[Spec]:
        return inputs

    def prepare(self, scope: Scope) -> Action:
        world_name, pending_name, *names = self.definition.input

        def wait(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            world, specs = world_in(inputs[0], world_name), numbers_in(inputs[2:], names)
            require(inputs[1].is_type(_Pending), f"{pending_name!r} is not the output of an AllreduceStart")
            done, sums = inputs[1].get(_Pending)
            same_shapes = [part.shape for part in sums] == [spec.shape for spec in specs]
            require(same_shapes, "its inputs differ from those of the AllreduceStart")
            with world.lock:  # a rank that has gone elsewhere would never start its part
                world.agree(f"AllreduceWait({pending_name}) after {world.started} starts")
            done.result()
            devices = [blob.get().device for blob in inputs[2:]]
            for blob, device, values in zip(outputs, devices, map(rounded, sums, specs)):
                blob.get_mutable_tensor(device).copy_from(values)

        return wait
