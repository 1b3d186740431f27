"""Builds a custom operator's source file into a library, once."""

from __future__ import annotations

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from caffe_lite.gpu.kernels import cache_folder
from caffe_lite.proto.atomic import atomic_write
from caffe_lite.runtime.custom.library import load_library


def get_include() -> str:
    """The folder to give a compiler, for `#include <caffe_lite/operator.h>`."""
    return str(Path(__file__).parents[2] / "include")


def _compiler(source: Path) -> list[str]:
    variable, names = ("CC", ("cc", "gcc", "clang")) if source.suffix == ".c" else ("CXX", ("c++", "g++", "clang++"))
    given = shlex.split(os.environ.get(variable, ""), posix=sys.platform != "win32")
    for command in [given] if given else [[name] for name in ("cl",) * (sys.platform == "win32") + names]:
        if shutil.which(command[0]):
            return command
    raise RuntimeError(f"{source} needs a compiler, and {' or '.join(given[:1] or names)} is missing; set {variable}")


def _run(source: Path, command: Sequence[str]) -> bytes:
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{source} does not compile:\n{(done.stderr or done.stdout).decode(errors='replace')}")
    return done.stdout


def compile_library(source: str | os.PathLike[str], flags: Sequence[str] = ()) -> Path:
    """The library for a C or C++ file, from the cache unless the file, a header, the flags or the compiler changed."""
    file = Path(source).resolve(strict=True)
    compiler = _compiler(file)
    microsoft = Path(compiler[0]).stem.lower() in ("cl", "clang-cl")
    command = [*compiler, *(["/nologo", "/O2"] if microsoft else ["-O2", "-fPIC"]), f"-I{get_include()}", str(file)]
    stat = os.stat(shutil.which(compiler[0]) or compiler[0])
    identity = repr((command, list(flags), stat.st_size, stat.st_mtime_ns)).encode()
    key = hashlib.sha256(identity + _run(file, [*command, *flags, "-E"])).hexdigest()[:32]
    library = cache_folder() / f"{file.stem}-{key}{'.dll' if sys.platform == 'win32' else '.so'}"
    if not library.exists():
        with tempfile.TemporaryDirectory() as folder:
            built = Path(folder, library.name)
            link = ["/LD", f"/Fe{built}", f"/Fo{built}.obj"] if microsoft else ["-shared", "-o", str(built), "-lm"]
            _run(file, [*command, *link, *flags])
            library.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic_write(library) as target:
                target.write(built.read_bytes())
    return library


def load_source(
    source: str | os.PathLike[str], kernels: str | os.PathLike[str] | None = None, flags: Sequence[str] = ()
) -> list[str]:
    """`load_library` of `compile_library`."""
    return load_library(compile_library(source, flags), kernels)
