"""A call's outputs that are on a GPU: as arrays, with one wait for all, or as tensors that stay there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from caffe_lite import gpu
from caffe_lite._ext.cpu import CountedArrays
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.runtime.output_buffers import OutputBuffers


def hand_over_from_gpu(
    names: Sequence[str],
    values: Mapping[str, Any],
    otherwise: Callable[[str], Any],
    buffers: OutputBuffers | None,
    *,
    stay: bool,
) -> list[Any]:
    """A copy for each name whose value is on a GPU, and `otherwise(name)` for the rest."""
    results: dict[int, Any] = {}
    downloads: dict[str, list[tuple[Array, int]]] = defaultdict(list)
    for at, name in enumerate(names):
        tensor = values.get(name)
        if not isinstance(tensor, Tensor) or tensor.device == "cpu" or tensor.storage is None:
            continue
        if stay:
            results[at] = tensor.clone()
            continue
        if buffers and name in buffers.tensors:
            results[at] = buffers.array_for(name, tensor)
        else:
            with CountedArrays():
                results[at] = np.empty(tensor.shape, tensor.dtype)
        downloads[tensor.device].append((np.asarray(results[at]), tensor.data_ptr))
    for device, wanted in downloads.items():
        gpu.get(device).download_all(wanted)
    return [results[at] if at in results else otherwise(name) for at, name in enumerate(names)]
