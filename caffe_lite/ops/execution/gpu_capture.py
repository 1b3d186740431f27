"""The recordings of several steps as one CUDA or HIP graph."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from caffe_lite._ext.storage import Storage
from caffe_lite.gpu.device import Gpu, Graph
from caffe_lite.gpu.errors import GpuError
from caffe_lite.ops.execution.gpu_step import Recording


class Capture(NamedTuple):
    graph: Graph
    scratch: Storage  # the steps' temporaries, which they use in turn
    recordings: Sequence[Recording]  # and so their tables

    @property
    def checks(self) -> bool:
        return any(recording.checks for recording in self.recordings)


def may_capture(gpu: Gpu) -> bool:
    return gpu.driver.can_capture and os.environ.get("CAFFE_LITE_GPU_GRAPHS") != "0"


def capture(gpu: Gpu, recordings: Sequence[Recording], record: int) -> Capture | None:
    """With the record of faults at this address. None if the steps must go on launching one by one."""
    try:
        scratch = Storage(max((recording.scratch_bytes for recording in recordings), default=0), gpu.name)
        work = [each for recording in recordings for each in recording.work(scratch.data_ptr, record)]
        return Capture(gpu.capture(work), scratch, recordings) if work else None
    except MemoryError:
        return None
    except GpuError as error:  # such as when another library has waited for the whole card meanwhile
        warnings.warn(f"a GPU graph was not captured, so its kernels are launched one by one: {error}", stacklevel=1)
        return None
