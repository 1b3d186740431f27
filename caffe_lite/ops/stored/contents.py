"""What a blob may hold, and Save may write, besides a tensor, bytes or a reader."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

from caffe_lite._ext.blob import Blob
from caffe_lite.ops.schema.spec import OperatorError

T = TypeVar("T")


def content_of(blob: Blob, name: str, kind: type[T]) -> T:
    if not blob.is_type(kind):
        raise OperatorError(f"{name!r} holds {blob.type_name}, not a {kind.__name__}")
    return blob.get(kind)


@dataclass
class Counter:
    count: int = 0


@dataclass
class AtomicBool:
    value: bool = False


class Mutex:
    """A token. A workspace runs one operator at a time, so there is nothing left to lock."""
