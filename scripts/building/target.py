"""The Python that CMake builds for: the one that runs, or another platform's, unpacked in a folder."""

from __future__ import annotations

import re
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple


class Target(NamedTuple):
    include: Path
    library: Path | None  # only Windows links extensions to one
    suffix: str
    tag: str  # the wheel's


def _library(prefix: Path, version: str, compiler: str) -> Path | None:
    return {"msvc": prefix / "libs" / f"python{version}.lib", "mingw": prefix / f"python{version}.dll"}.get(compiler)


def running(compiler: str) -> Target:
    include = Path(sysconfig.get_path("include"))
    if not (include / "Python.h").exists():
        raise SystemExit(f"error: {include} has no Python.h; install this Python's headers (python3-dev on Debian)")
    version = sysconfig.get_config_var("py_version_nodot")
    abi = version + getattr(sys, "abiflags", "")
    platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
    library = _library(Path(sys.base_prefix), abi, compiler)
    return Target(include, library, sysconfig.get_config_var("EXT_SUFFIX"), f"cp{version}-cp{abi}-{platform}")


def unpacked(prefix: Path, compiler: str, machine: str) -> Target:
    """For Windows, or else for Linux."""
    headers = [*prefix.glob("include/patchlevel.h"), *prefix.glob("include/python3*/patchlevel.h")]
    if len(headers) != 1:
        raise SystemExit(f"error: TARGET_PYTHON must be the prefix of one Python, with its headers; it is '{prefix}'")
    version = "".join(re.findall(r"#define PY_M(?:AJ|IN)OR_VERSION\s+(\d+)", headers[0].read_text()))
    system, suffix = ("linux", ".so") if compiler == "gnu" else ("win", f".cp{version}-win_{machine.lower()}.pyd")
    tag = f"cp{version}-cp{version}-{system}_{machine.lower()}"
    return Target(headers[0].parent, _library(prefix, version, compiler), suffix, tag)
