"""What a blob may hold, and Save may write, besides a tensor, bytes or a reader."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.counts import Count
from caffe_lite.ops.schema.dtypes import INT64, DType
from caffe_lite.ops.schema.spec import OperatorError

T = TypeVar("T")


def content_of(blob: Blob, name: str, kind: type[T]) -> T:
    try:
        return blob.get(kind)
    except TypeError:
        raise OperatorError(f"{name!r} holds {blob.type_name}, not a {kind.__name__}") from None


class Counter(Count):
    thread_safe = True

    def __repr__(self) -> str:
        return f"Counter(count={self.count})"


@dataclass
class AtomicBool:
    thread_safe = True

    value: bool = False


class Mutex:
    """Like any content that is not `thread_safe`, it is locked with its blob: the nets that name it take turns."""


def write_values(blob: Blob, values: object, dtype: DType = INT64) -> None:
    if isinstance(values, int):
        blob.set_scalar(values, dtype)
    else:
        blob.get_mutable_tensor().copy_from(np.array(values, dtype))
