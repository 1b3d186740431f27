"""A small, fast runtime for Caffe2 models and programs."""

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.cpu import get_num_threads, set_num_threads
from caffe_lite._ext.storage import Storage
from caffe_lite._ext.tensor import Tensor
from caffe_lite._ext.tensor_impl import TensorImpl, flags
from caffe_lite._version import __version__

__all__ = ["Blob", "Storage", "Tensor", "TensorImpl", "__version__", "flags", "get_num_threads", "set_num_threads"]
