"""AsyncNetBarrier, which only orders the operators of a net whose branches may run at once."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite.ops import Action, BlobOperator, Spec, register, require
from caffe_lite.ops.schema.operator import Scope


@register()
class AsyncNetBarrier(BlobOperator):
    """Changes nothing. Whatever uses one of its blobs later waits for all that wrote or read any of them before.

    The outputs must be the inputs.
    """

    inputs = "blobs+"
    outputs = "blobs+"
    any_device = keeps_to_its_blobs = stateless = True

    def check_arguments(self) -> None:
        require(list(self.definition.input) == list(self.definition.output), "its outputs must be its inputs")

    def infer(self, *blobs: Spec) -> Sequence[Spec]:
        return blobs

    def prepare(self, scope: Scope) -> Action:
        return lambda inputs, outputs: None
