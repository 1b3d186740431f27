"""This process as a rank of an MPI job. Only programs that have ranks import it, since a build may lack them."""

from __future__ import annotations

from caffe_lite._ext.cpu import get_num_threads, set_num_threads, usable_cores
from caffe_lite.ops.schema import registry

if "collective" not in registry.families():
    raise ImportError(f"training on several ranks needs the collective operators{registry.omissions()}")

from caffe_lite.ops.collective.mpi import end_job_on_exception, join, launched

__all__ = ["join", "launched", "share_cores"]

if launched:
    end_job_on_exception()


def share_cores(ranks_on_machine: int) -> None:
    set_num_threads(min(get_num_threads(), max(1, usable_cores() // ranks_on_machine)))
