"""Sums over the devices of one process."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Action, BlobOperator, Spec, register, require
from caffe_lite.ops.collective.exchanges import summed
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema.operator import Scope


@register()
class NCCLAllreduce(BlobOperator):
    """Each output is the sum of all the inputs, taken on the CPU, and is on the device of the input in its place."""

    inputs = "X+"
    outputs = "Y+"
    any_device = True

    def check_arguments(self) -> None:
        require(self.output_count == self.input_count, "it has one output for each input")

    def infer(self, *inputs: Spec) -> Sequence[Spec]:
        return inputs

    def prepare(self, scope: Scope) -> Action:
        def run(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            total = summed([spec_of(blob, name) for blob, name in zip(inputs, self.definition.input)])
            for device, blob in zip([blob.get().device for blob in inputs], outputs):
                blob.get_mutable_tensor(device).copy_from(total)

        return run
