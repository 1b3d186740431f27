"""Runs programs that import `caffe2`, unchanged: `python -m caffe_lite.compat script.py ARGS`, or call `install()`."""

from __future__ import annotations

import importlib
import importlib.util
import os
import pkgutil
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import caffe_lite
from caffe_lite.python import unsupported

_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_compat_path")
_USAGE = """usage: python -m caffe_lite.compat [--device cpu] (script.py | -m module) [ARGS]

  --device cpu  run on the CPU whatever the program puts on a GPU"""


class _Aliases:
    """The finder and the loader of `caffe2.*`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith("caffe2."):
            return None
        ours = unsupported.our_name(name)
        if ours is None or importlib.util.find_spec(ours) is None:
            raise ModuleNotFoundError(unsupported.message(name), name=name)
        return ModuleSpec(name, self, loader_state=ours)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """A blank module will do, since `exec_module` replaces it."""

    def exec_module(self, module: Any) -> None:
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


def install(device: str | None = None) -> None:
    """Makes `caffe2.python.*` and `caffe2.proto` names of caffe_lite's modules, in this process and those it starts.

    With `device="cpu"`, whatever they put on a GPU runs on the CPU.
    """
    if device not in (None, "cpu"):
        raise ValueError(f"the device can only be 'cpu', not {device!r}")
    present = sys.modules.get("caffe2")
    if present not in (None, caffe_lite):
        raise RuntimeError("the real caffe2 is already imported; call caffe_lite.compat.install() before any import")
    if device:
        os.environ["CAFFE_LITE_GPUS_ON_CPU"] = "1"
    if present is caffe_lite:
        return
    sys.meta_path.insert(0, _Aliases())
    if _FOLDER not in sys.path:
        sys.path.insert(1, _FOLDER)  # programs take the first entry for their own folder
    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry not in ("", _FOLDER)]
    os.environ["PYTHONPATH"] = os.pathsep.join([_FOLDER, *inherited])
    for module in list(sys.modules.values()):
        unsupported.Explaining.adopt(module)
    sys.modules["caffe2"] = caffe_lite


def _run_script(script: str) -> None:
    """Unlike `runpy`, it keeps `sys.argv[0]` as it was typed, and the module for threads that outlive the script."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = os.path.abspath(script)
    with open(script, "rb") as file:
        code = compile(file.read(), module.__file__, "exec", dont_inherit=True)
    exec(code, vars(module))


def main(arguments: list[str]) -> None:
    """Runs a script or a module as `python` would."""
    device = None
    if arguments[:1] == ["--device=cpu"]:
        device, arguments = "cpu", arguments[1:]
    elif arguments[:2] == ["--device", "cpu"]:
        device, arguments = "cpu", arguments[2:]
    if arguments in (["-h"], ["--help"]):
        print(_USAGE)
        return
    if arguments in ([], ["-m"]) or arguments[0].startswith("--device"):
        sys.exit(_USAGE)
    if arguments[0] == "-m":
        install(device)
        sys.argv[:] = arguments[1:]
        runpy.run_module(unsupported.our_name(arguments[1]) or arguments[1], run_name="__main__", alter_sys=True)
        return
    script = arguments[0]
    if not os.path.exists(script):
        sys.exit(f"caffe_lite.compat: there is no script {script!r}\n{_USAGE}")
    sys.argv[:] = arguments
    if sys.path[0] == os.getcwd():  # `-m` put it there
        del sys.path[0]
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    install(device)
    if script.endswith(".pyc") or pkgutil.get_importer(script):  # compiled, or a folder or archive with a __main__
        runpy.run_path(script, run_name="__main__")
    else:
        _run_script(script)


if __name__ == "__main__":
    main(sys.argv[1:])
