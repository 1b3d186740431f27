"""Modules that say "unsupported" when they are asked for a name that Caffe2 has and they lack."""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# Caffe2's packages and ours, each before those that hold it.
PACKAGES = {
    "caffe2.python.onnx": "caffe_lite.onnx",
    "caffe2.python.workspace.C": "caffe_lite.python.workspaces.handles",
    "caffe2.python": "caffe_lite.python",
    "caffe2.proto": "caffe_lite.proto",
}


def _renamed(name: str, packages: dict[str, str]) -> str | None:
    return next((new + name[len(old) :] for old, new in packages.items() if f"{name}.".startswith(f"{old}.")), None)


def our_name(name: str) -> str | None:
    """That of the module which stands for this one of Caffe2's, whether or not it exists."""
    return _renamed(name, PACKAGES)


def caffe2_name(name: str) -> str | None:
    return "caffe2" if name == "caffe_lite" else _renamed(name, {new: old for old, new in PACKAGES.items()})


def message(name: str) -> str:
    return f"caffe_lite does not provide {name}; its docs/compatibility.md lists what is unsupported"


class Explaining(ModuleType):
    """Its submodules become such modules too, as they are imported."""

    @classmethod
    def adopt(cls, module: object) -> None:
        if type(module) is ModuleType and caffe2_name(module.__name__):
            module.__class__ = cls

    def __setattr__(self, name: str, value: object) -> None:
        self.adopt(value)  # an import ends by setting the new module on its package
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # every `from` statement asks for `__path__`
            return ModuleType.__getattribute__(self, name)
        owner = caffe2_name(self.__name__)
        if (wanted := f"{owner}.{name}") in PACKAGES:
            return import_module(PACKAGES[wanted])
        if not self._has_submodule(name) and _caffe2_has(str(owner), name):
            # `from module import name` would put its own words on an AttributeError, but `hasattr` needs one.
            if _is_importing_a_name():
                raise ImportError(message(wanted))
            raise AttributeError(message(wanted), obj=self)  # without a name, Python offers no other spelling
        return ModuleType.__getattribute__(self, name)  # the usual error

    def _has_submodule(self, name: str) -> bool:
        """One that is not imported yet. Every first import of one asks, so it must not cost the list of names."""
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(f"{self.__name__}.{name}", vars(self).get("__path__", [])) is not None


def _caffe2_has(owner: str, name: str) -> bool:
    from caffe_lite.ops.schema.registry import caffe2_has

    return caffe2_has(owner, name)


def _is_importing_a_name() -> bool:
    """Whether the code that asked a module for an attribute is in a `from` statement."""
    from dis import opname

    frame = sys._getframe(2)
    return opname[frame.f_code.co_code[frame.f_lasti]] == "IMPORT_FROM"
