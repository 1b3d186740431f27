"""A small, fast runtime for Caffe2 models and programs."""

from importlib import import_module
from typing import TYPE_CHECKING

import numpy as _numpy  # noqa: F401 (first, since Python imports it more slowly from deep in a stack)

from caffe_lite import gpu
from caffe_lite._ext.blob import Blob
from caffe_lite._ext.cpu import get_num_threads, set_num_threads
from caffe_lite._ext.storage import Storage
from caffe_lite._ext.tensor import Tensor
from caffe_lite._ext.tensor_impl import TensorImpl, flags
from caffe_lite._version import __version__

if TYPE_CHECKING:
    from caffe_lite import compat, functional, observers, quantization
    from caffe_lite._ext.exchange import from_dlpack
    from caffe_lite._load import load
    from caffe_lite.runtime.custom.compiler import compile_library, get_include, load_source
    from caffe_lite.runtime.custom.library import load_library
    from caffe_lite.runtime.custom.python import custom_operator
    from caffe_lite.runtime.functions.instance import OperatorInstance
    from caffe_lite.runtime.functions.ivalue import IValue
    from caffe_lite.runtime.functions.schema import FunctionSchema
else:
    # These bring in protobuf and the runtime, so they are imported on first use.
    _HOMES = {
        "FunctionSchema": "runtime.functions.schema",
        "IValue": "runtime.functions.ivalue",
        "OperatorInstance": "runtime.functions.instance",
        "compile_library": "runtime.custom.compiler",
        "custom_operator": "runtime.custom.python",
        "from_dlpack": "_ext.exchange",
        "get_include": "runtime.custom.compiler",
        "load": "_load",
        "load_library": "runtime.custom.library",
        "load_source": "runtime.custom.compiler",
    }

    def __getattr__(name: str) -> object:
        if name in ("compat", "functional", "observers", "quantization"):
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


__all__ = [
    "Blob",
    "FunctionSchema",
    "IValue",
    "OperatorInstance",
    "Storage",
    "Tensor",
    "TensorImpl",
    "__version__",
    "compat",
    "compile_library",
    "custom_operator",
    "flags",
    "from_dlpack",
    "functional",
    "get_include",
    "get_num_threads",
    "gpu",
    "load",
    "load_library",
    "load_source",
    "observers",
    "quantization",
    "set_num_threads",
]
