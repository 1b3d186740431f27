"""Sums, broadcasts and gathers over the devices of one process. They go through the CPU."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Action, BlobOperator, Spec, arg, register, require
from caffe_lite.ops.collective.exchanges import expect_alike, numbers_in, rounded, summed
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.schema.operator import Scope


class _OverDevices(BlobOperator):
    inputs = "X+"
    outputs = "Y+"
    any_device = True

    def check_arguments(self) -> None:
        require(self.output_count == len(self.receivers()), "it has one output for each input")

    def receivers(self) -> Sequence[int]:
        """For each output, the input whose device it goes to."""
        return range(self.input_count)

    def infer(self, *inputs: Spec) -> Sequence[Spec]:
        expect_alike(inputs)
        return inputs

    def results(self, inputs: Sequence[Spec]) -> Sequence[Array]:
        """Arrays that share no memory with the inputs."""
        raise NotImplementedError

    def prepare(self, scope: Scope) -> Action:
        def run(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            specs = numbers_in(inputs, self.definition.input)
            self.infer(*specs)
            devices = [inputs[index].get().device for index in self.receivers()]
            for blob, device, values in zip(outputs, devices, self.results(specs)):
                blob.get_mutable_tensor(device).copy_from(values)

        return run


class _Rooted(_OverDevices):
    root: int = arg(0, "The place of an input.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(0 <= self.root < self.input_count, f"root {self.root} is not among the {self.input_count} inputs")


@register()
class NCCLAllreduce(_OverDevices):
    """Each output is the sum of all the inputs, taken on the CPU, and is on the device of the input in its place."""

    def results(self, inputs: Sequence[Spec]) -> Sequence[Array]:
        return [rounded(summed(inputs), inputs[0])] * len(inputs)


@register()
class NCCLReduce(_Rooted):
    """The sum of all the inputs, on the device of the input `root`."""

    outputs = "Y"

    def receivers(self) -> Sequence[int]:
        return [self.root]

    def results(self, inputs: Sequence[Spec]) -> Sequence[Array]:
        return [rounded(summed(inputs), inputs[0])]


@register()
class NCCLBroadcast(_Rooted):
    """Each output is a copy of the input `root`, on the device of the input in its place."""

    def results(self, inputs: Sequence[Spec]) -> Sequence[Array]:
        return [inputs[self.root].value.copy()] * len(inputs)


@register()
class NCCLAllGather(_OverDevices):
    """Each output holds all the inputs along a new first axis, and is on the device of the input in its place."""

    def infer(self, *inputs: Spec) -> Sequence[Spec]:
        return [Spec([len(inputs), *x.shape], x.dtype) for x in super().infer(*inputs)]

    def results(self, inputs: Sequence[Spec]) -> Sequence[Array]:
        return [np.stack([x.value for x in inputs])] * len(inputs)


@register()
class NCCLReduceScatter(_OverDevices):
    """The inputs have a row for each of them. Output i is row i of their sum, on the device of input i."""

    def infer(self, *inputs: Spec) -> Sequence[Spec]:
        require(inputs[0].shape[:1] == (len(inputs),), f"{inputs[0]} must have {len(inputs)} rows, one for each input")
        return [Spec(x.shape[1:], x.dtype) for x in super().infer(*inputs)]

    def results(self, inputs: Sequence[Spec]) -> Sequence[Array]:
        total = rounded(summed(inputs), inputs[0])
        return [total[row, ...] for row in range(len(inputs))]
