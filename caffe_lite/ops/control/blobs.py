"""Operators on blobs as such, whatever they hold."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import REQUIRED, Action, BlobOperator, Spec, arg, register, require
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema.dtypes import BYTES, FLOAT32
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator


@register()
class DataCouple(BlobOperator):
    """Does nothing. Its outputs are its first inputs, so that what reads them seems to depend on all its inputs."""

    inputs = "X*"
    outputs = "same*"
    any_device = keeps_to_its_blobs = True

    def check_arguments(self) -> None:
        same = self.definition.input[: self.output_count] == list(self.definition.output)
        require(same, "each output must be the input in its place")

    def infer(self, *inputs: Spec) -> Sequence[Spec]:
        return inputs

    def prepare(self, scope: Scope) -> Action:
        return lambda inputs, outputs: None


@register()
class FeedBlob(BlobOperator):
    """Puts a string, and not a tensor, in a blob."""

    inputs = ""
    any_device = keeps_to_its_blobs = True
    value: bytes = arg(REQUIRED, "The string.")

    def prepare(self, scope: Scope) -> Action:
        return lambda inputs, outputs: outputs[0].reset(self.value)


@register()
class GetAllBlobNames(BlobOperator):
    """The sorted names of the workspace's blobs, as a vector of strings."""

    inputs = ""
    outputs = "names"
    include_shared: bool = arg(True, "Whether those of its parents count.")

    def infer(self) -> Spec:
        return Spec([None], BYTES)

    def prepare(self, scope: Scope) -> Action:
        def list_names(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            names = scope.blob_names(shared=self.include_shared)
            outputs[0].get_mutable_tensor().copy_from(np.array([name.encode() for name in names], BYTES))

        return list_names


@register()
class Accumulate(BlobOperator):
    """Y = X + gamma * Y, where Y is what the output held. One that is empty or has another shape counts as zeros."""

    gamma: float = arg(1.0, "The share of the total that is kept.")

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32)
        return x

    def prepare(self, scope: Scope) -> Action:
        inner = scope.child()
        inner.share_blob("term", scope.create_blob(self.definition.input[0]))
        inner.share_blob("total", scope.create_blob(self.definition.output[0]))
        for name, weight in ("one", 1), ("gamma", self.gamma):
            inner.create_local_blob(name).reset(tensor_of(np.array([weight], FLOAT32)))
        adding = make_operator("WeightedSum", ["total", "gamma", "term", "one"], ["total"])
        net = inner.make_net(caffe2_pb2.NetDef(op=[adding]))

        def accumulate(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            x, held = self.infer(spec_of(inputs[0], self.definition.input[0])), outputs[0].get_mutable_tensor()
            if held.shape == x.shape and held.dtype == FLOAT32 and held.storage is not None:
                net.run()
            else:
                held.copy_from(x.value)

        return accumulate
