"""The two parts of the onnx package that importing a model needs: its messages and its operators' schemas.

They are loaded without the rest of it, which takes half a second.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any


class _Preloaded:
    """Finds a module that is loaded already, for when its package is imported after all: an extension loads once."""

    def __init__(self, module: ModuleType) -> None:
        self.module = module

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == self.module.__name__ else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self.module

    def exec_module(self, module: ModuleType) -> None:
        """It has run."""


def _load(name: str) -> Any:
    if sys.modules.get("onnx"):
        return import_module(name)
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
    if not spec or not spec.loader:
        raise ModuleNotFoundError("ONNX models need the onnx package: pip install 'caffe_lite[onnx]'")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.modules.pop(name, None)  # so that a later import makes it an attribute of the package
    sys.meta_path.insert(0, _Preloaded(module))
    return module


if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as protos
else:
    protos = _load("onnx.onnx_ml_pb2")
_extension = _load("onnx.onnx_cpp2py_export")
schemas = _extension.defs
CHECK_ERRORS = _extension.checker.ValidationError, _extension.shape_inference.InferenceError

__all__ = ["CHECK_ERRORS", "protos", "schemas"]
