"""A small, fast runtime for Caffe2 models and programs."""

from typing import TYPE_CHECKING

from caffe_lite import gpu
from caffe_lite._ext.blob import Blob
from caffe_lite._ext.cpu import get_num_threads, set_num_threads
from caffe_lite._ext.storage import Storage
from caffe_lite._ext.tensor import Tensor
from caffe_lite._ext.tensor_impl import TensorImpl, flags
from caffe_lite._version import __version__

if TYPE_CHECKING:
    from caffe_lite._load import load
else:

    def __getattr__(name: str) -> object:
        """`load` brings in protobuf and the runtime, so it is imported on first use."""
        if name != "load":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from caffe_lite._load import load

        return load


__all__ = [
    "Blob",
    "Storage",
    "Tensor",
    "TensorImpl",
    "__version__",
    "flags",
    "get_num_threads",
    "gpu",
    "load",
    "set_num_threads",
]
