"""Turns a .cu file into a code object: from the package if it holds one, else from the cache, else by compiling."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from caffe_lite.gpu.errors import GpuError
from caffe_lite.proto.atomic import atomic_write

_HERE = Path(__file__).parent
# An installed package holds a copy of the repository's cuda/.
SOURCES = _HERE / "sources" if (_HERE / "sources").is_dir() else _HERE.parent.parent / "cuda"
# Code objects made ahead of time: compiled/sm_90/math.cubin, compiled/gfx90a/math.hsaco.
COMPILED = _HERE / "compiled"
_DIGEST_BYTES = 32


class Toolchain(NamedTuple):
    compiler: str
    roots: tuple[str, ...]  # the variables that may name its installation
    default_root: str
    flags: tuple[str, ...]  # `{}` is the architecture
    suffix: str


TOOLCHAINS = {
    "cuda": Toolchain("nvcc", ("CUDA_HOME", "CUDA_PATH"), "/usr/local/cuda", ("--cubin", "-arch={}"), ".cubin"),
    "hip": Toolchain("hipcc", ("ROCM_PATH", "HIP_PATH"), "/opt/rocm", ("--genco", "--offload-arch={}"), ".hsaco"),
}


def find_compiler(kind: str) -> str:
    toolchain = TOOLCHAINS[kind]
    roots = [*filter(None, map(os.environ.get, toolchain.roots)), toolchain.default_root]
    folders = [os.environ.get("PATH", ""), *(os.path.join(root, "bin") for root in roots)]
    found = shutil.which(toolchain.compiler, path=os.pathsep.join(folders))
    if found is None:
        raise GpuError(f"the compiler {toolchain.compiler} is neither on PATH nor in {toolchain.roots[0]}")
    return found


def check_available(kind: str) -> None:
    """Raises unless there is some way to this kind's kernels."""
    if not any(COMPILED.glob(f"*/*{TOOLCHAINS[kind].suffix}")):
        find_compiler(kind)


def cache_folder() -> Path:
    if chosen := os.environ.get("CAFFE_LITE_KERNEL_CACHE"):
        return Path(chosen)
    root = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(root or os.path.expanduser("~/.cache"), "caffe_lite", "kernels")


def _flags(kind: str, architecture: str) -> list[str]:
    return [*(flag.format(architecture) for flag in TOOLCHAINS[kind].flags), "-O3", "-std=c++17"]


def _run(compiler: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "HIP_PLATFORM": "amd"}  # or hipcc calls nvcc, where that is installed too
    try:
        done = subprocess.run([compiler, *arguments], capture_output=True, text=True, errors="replace", env=environment)
    except OSError as error:
        raise GpuError(f"the compiler does not run: {error}") from None
    if done.returncode:
        raise GpuError(f"{compiler} {' '.join(map(str, arguments))} failed:\n{(done.stdout + done.stderr)[-4000:]}")
    return done


@cache
def _version(compiler: str) -> str:
    return _run(compiler, "--version").stdout


def compile_source(kind: str, architecture: str, source: Path, target: Path, *flags: str) -> str:
    """Writes a code object, and gives the compiler's remarks."""
    return _run(find_compiler(kind), *_flags(kind, architecture), f"-I{SOURCES}", *flags, source, "-o", target).stderr


def _packaged(kind: str, architecture: str, name: str) -> Path | None:
    """A cubin also runs on the later cards of its major version."""
    minors = range(int(architecture[-1]), -1, -1) if kind == "cuda" else [architecture[-1]]
    paths = (COMPILED / f"{architecture[:-1]}{minor}" / f"{name}{TOOLCHAINS[kind].suffix}" for minor in minors)
    return next(filter(Path.is_file, paths), None)


def code_object(kind: str, architecture: str, name: str) -> bytes:
    """For cuda/`name`.cu, or for the file if `name` is an absolute path.

    A cached file starts with the hash of the rest, so that a damaged one is made again.
    """
    if not os.path.isabs(name) and (packaged := _packaged(kind, architecture, name)):
        return packaged.read_bytes()
    source = Path(name) if os.path.isabs(name) else SOURCES / f"{name}.cu"
    headers = sorted({*SOURCES.glob("*.cuh"), *source.parent.glob("*.cuh"), *source.parent.glob("*.h")})
    texts = [(path.name, path.read_bytes()) for path in (source, *headers)]
    key = hashlib.sha256(repr((_version(find_compiler(kind)), _flags(kind, architecture), texts)).encode())
    cached = cache_folder() / f"{source.stem}-{architecture}-{key.hexdigest()[:32]}"
    with suppress(OSError):
        stored = cached.read_bytes()
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, source.stem + TOOLCHAINS[kind].suffix)
        compile_source(kind, architecture, source, target)
        image = target.read_bytes()
    with suppress(OSError):  # a cache that cannot be written costs only time
        cached.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_write(cached) as file:
            file.write(hashlib.sha256(image).digest() + image)
    return image
