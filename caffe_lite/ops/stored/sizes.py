"""How large saved blobs would be."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Action, BlobOperator, Spec, arg, register
from caffe_lite.ops.schema.dtypes import BOOL, BYTES, FLOAT32, INT64, DType
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.stored.checkpoints import encodings_for
from caffe_lite.ops.stored.serialization import Encoding

RECORD_BYTES = 50  # beside its name and its items
STRING_BYTES = 50


def _item_bytes(dtype: DType, encoding: Encoding) -> int:
    if dtype == BYTES:
        return STRING_BYTES
    if dtype == FLOAT32 and encoding.bfloat16:
        return 2
    is_varint = dtype != BOOL and dtype.itemsize < 4
    return dtype.itemsize + is_varint


def _estimate(name: str, content: object, encoding: Encoding) -> int:
    record = RECORD_BYTES + len(name.encode())
    if isinstance(content, Spec):
        return -(-content.size // encoding.chunk_size) * record + content.size * _item_bytes(content.dtype, encoding)
    return record + len(content) if isinstance(content, bytes) else 0


@register()
class EstimateAllBlobSizes(BlobOperator):
    """The sorted names of the workspace's blobs, and about how many bytes Save would write for each, as int64.

    It reads no tensor's items, so each string in one counts as 50 bytes. What is no tensor or string counts as 0.
    """

    inputs = ""
    outputs = "names sizes"
    any_device = True
    include_shared: bool = arg(True, "Whether the blobs of its parents count.")
    options: bytes = arg(b"", "As in Save.")

    def infer(self) -> list[Spec]:
        return [Spec([None], BYTES), Spec([None], INT64)]

    def prepare(self, scope: Scope) -> Action:
        def estimate(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            with scope.lock:
                names = scope.blob_names(shared=self.include_shared)
                outputs[0].get_mutable_tensor().copy_from(np.array([name.encode() for name in names], BYTES))
                outputs[1].get_mutable_tensor().copy_from(np.zeros(len(names), INT64))
                sizes = outputs[1].get().mutable_data()
                for at, (name, encoding) in enumerate(encodings_for(names, self.options).items()):
                    blob = scope.create_blob(name)
                    content = Spec.of(blob.get()) if blob.is_tensor() else None if blob.empty else blob.get()
                    sizes[at] = _estimate(name, content, encoding)

        return estimate
