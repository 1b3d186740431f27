"""TensorCPU: a blob's tensor as a Python operator sees it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.locking import BlobLock
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.schema.dtypes import BY_CODE, BYTES, FLOAT32, Array, DType

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class TensorCPU:
    """An array that `data` gave stays valid whatever happens to the blob. A tensor on a GPU is read as a copy."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob

    @property
    def shape(self) -> tuple[int, ...]:
        return self._blob.get(Tensor).shape if self._blob.is_tensor() else (0,)

    @property
    def data(self) -> Array:
        """The items in place; strings, though, as a copy."""
        if not self._has_items():
            self.reshape(self.shape)
        tensor = self._blob.get(Tensor).to("cpu")
        return tensor.numpy(writable=False).copy() if tensor.dtype == BYTES else tensor.numpy()

    def fetch(self) -> Array:
        return self.data.copy()

    def feed(self, array: ArrayLike) -> None:
        """Takes a copy of an array, with its shape and dtype."""
        with BlobLock(writes=[self._blob]):
            self._blob.get_mutable_tensor().copy_from(array)

    def reshape(self, shape: Iterable[int]) -> None:
        """Keeps the dtype, or takes float32. The items stay if there are as many, and otherwise are zeros."""
        with BlobLock(writes=[self._blob]):
            self._take(shape, self._blob.get().dtype if self._has_items() else FLOAT32)

    def init(self, dims: Iterable[int], caffe_type: int) -> None:
        """As `reshape`, with a `core.DataType`."""
        if caffe_type not in BY_CODE:
            raise ValueError(f"{caffe_type!r} is not the DataType of a tensor")
        if BY_CODE[caffe_type] == BYTES:
            raise RuntimeError("strings cannot be written through `data`, which copies them; give them to `feed`")
        with BlobLock(writes=[self._blob]):
            self._take(dims, BY_CODE[caffe_type])

    def _has_items(self) -> bool:
        if not self._blob.is_tensor():
            return False
        tensor = self._blob.get()
        return tensor.dtype is not None and (tensor.storage is not None or not tensor.size)

    def _take(self, dims: Iterable[int], dtype: DType) -> None:
        fresh = Tensor(tuple(dims), dtype)
        old = self._blob.get() if self._has_items() else None
        if old is not None and (old.dtype, old.size) == (dtype, fresh.size):
            kept = old.to("cpu")
            kept.reshape(fresh.shape)
            self._blob.reset(kept)
        else:
            fresh.mutable_data(dtype)[...] = b"" if dtype == BYTES else 0
            self._blob.reset(fresh)
