"""The strided copies that several families need."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite._ext.kernel import Kernel
from caffe_lite._ext.ops.engines import StridedCopy
from caffe_lite.ops.schema.spec import Spec


def plain_copy(size: int) -> Kernel:
    """Does nothing when the output lies on the input."""
    return StridedCopy([size], [1], [1])


def transposed(x: Spec, axes: Sequence[int]) -> Spec:
    return Spec([x.shape[axis] for axis in axes], x.dtype)


def transpose(x: Spec, axes: Sequence[int]) -> Kernel:
    y, strides = transposed(x, axes), x.strides
    return StridedCopy(y.shape, [strides[axis] for axis in axes], y.strides)


def to_channels_last(rank: int) -> tuple[int, ...]:
    """The axes that turn NCHW into NHWC, for any number of spatial dimensions."""
    return (0, *range(2, rank), 1)


def to_channels_first(rank: int) -> tuple[int, ...]:
    return (0, rank - 1, *range(1, rank - 1))
