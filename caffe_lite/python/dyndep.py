"""Caffe2 loads some operators from libraries. Here every operator is built in, so its libraries' names are accepted."""

from __future__ import annotations

import os
import re

# A build target or a file of Caffe2's own: `@/caffe2/caffe2/mpi:mpi_ops`, `lib/libcaffe2_detectron_ops_gpu.so`.
_OWN_LIBRARY = re.compile(r"@?/*caffe2/.*:|(.*[/\\])?(lib)?caffe2_[^/\\]*$")
_accepted: set[str] = set()


def InitOpsLibrary(name: str | os.PathLike[str], trigger_lazy: bool = True) -> None:
    """Does nothing for one of Caffe2's libraries or a missing file, as there. Another library is refused."""
    name = os.fspath(name)
    if _OWN_LIBRARY.match(name):
        _accepted.add(name)
    elif os.path.exists(name):
        raise OSError(f"{name} was built for Caffe2, so caffe_lite cannot load it; see docs/compatibility.md")


def GetImportedOpsLibraries() -> set[str]:
    return set(_accepted)
