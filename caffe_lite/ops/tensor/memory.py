"""Operators that share, grow or free the memory of tensors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.storage import Storage
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops import Action, BlobOperator, Operator, Spec, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.tensor.views import Identity


@register("Alias", "AliasWithName")
class Alias(Identity):
    """Makes the output share the input's memory, so that a write to one shows in the other until either is resized.

    AliasWithName's arguments are labels for exporters, and change nothing.
    """

    def cpu(self, x: Spec, *others: Spec) -> Action:
        return alias

    @property
    def is_pure(self) -> bool:
        return False


def alias(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
    source = inputs[0].get(Tensor)
    outputs[0].get_mutable_tensor(source.device, source.shape).share_data(source)


@register()
class UnsafeCoalesce(Operator):
    """Copies float32 tensors, one after another, into a vector: the last output.

    Each other output has one input's shape and values, and shares its part of the vector's memory.
    """

    inputs = "X*"
    outputs = "Y* coalesced"

    def check_arguments(self) -> None:
        require(self.output_count == self.input_count + 1, "it takes one more output than it has inputs")

    def infer(self, *inputs: Spec) -> list[Spec]:
        for x in inputs:
            x.expect(FLOAT32)
        return [*inputs, Spec([sum(x.size for x in inputs)])]

    def cpu(self, *inputs: Spec) -> Action:
        return coalesce

    @property
    def is_pure(self) -> bool:
        return False


def coalesce(inputs: Sequence[Blob], outputs: Sequence[Blob], device: str = "cpu") -> None:
    sources = [blob.get(Tensor) for blob in inputs]
    *starts, total = np.cumsum([0, *(source.size for source in sources)]).tolist()
    storage = Storage(total * FLOAT32.itemsize, device)
    parts = [Tensor(source.shape, device=device) for source in sources]
    for part, source, start in zip(parts, sources, starts):
        # A window, so that a part that grows moves away instead of spreading over the next.
        part.share_storage(storage.window(start * FLOAT32.itemsize, source.nbytes), FLOAT32)
        part.copy_from(source)
    for blob, part in zip(outputs, parts):
        blob.get_mutable_tensor(device, part.shape).share_data(part)
    outputs[-1].get_mutable_tensor(device, [total]).share_storage(storage, FLOAT32)


@register()
class Append(Operator):
    """Adds the rows of `B` after those of `A`. An `A` with no rows takes B's shape and dtype.

    In place, the capacity grows geometrically, so that a row costs the same however many came before it.
    """

    inputs = "A B"
    outputs = "appended"
    in_place = {0: 0}

    def infer(self, a: Spec, b: Spec) -> Spec:
        a.expect(min_rank=1)
        b.expect(min_rank=1)
        if a.shape[0]:
            b.expect(a.dtype, shape=[b.shape[0], *a.shape[1:]])
        return Spec([a.shape[0] + b.shape[0], *b.shape[1:]], b.dtype)

    def cpu(self, a: Spec, b: Spec) -> Action:
        return _append


def _append(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
    head, tail = inputs[0].get(Tensor), inputs[1].get(Tensor).numpy(writable=False)
    rows = head.shape[0]
    if rows == 0:
        outputs[0].get_mutable_tensor().copy_from(tail)
        return
    if outputs[0] is not inputs[0]:
        outputs[0].reset(head.clone())
    grown = outputs[0].get(Tensor)
    grown.extend(len(tail))
    grown.mutable_data()[rows:] = tail


@register()
class Free(BlobOperator):
    """Empties blobs, which lets go of their memory. The outputs must be the inputs."""

    inputs = "blobs+"
    outputs = "blobs+"
    any_device = keeps_to_its_blobs = True

    def check_arguments(self) -> None:
        require(list(self.definition.input) == list(self.definition.output), "its outputs must be its inputs")

    def prepare(self, scope: Scope) -> Action:
        def free(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            for blob in outputs:
                blob.reset()

        return free
