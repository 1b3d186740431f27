"""Turns a .cu file into a code object: from the package if it holds one, else from the cache, else by compiling."""

from __future__ import annotations

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from caffe_lite.gpu import compilers, nvrtc
from caffe_lite.proto.atomic import atomic_write

_HERE = Path(__file__).parent
# An installed package holds a copy of the repository's cuda/.
SOURCES = _HERE / "sources" if (_HERE / "sources").is_dir() else _HERE.parent.parent / "cuda"
# Code objects made ahead of time: compiled/sm_90/math.cubin, compiled/gfx90a/math.hsaco.
COMPILED = _HERE / "compiled"
_DIGEST_BYTES = 32


class Compiler(Protocol):
    def version(self) -> str: ...
    def compile_source(self, architecture: str, source: Path, *flags: str) -> tuple[bytes, str]: ...


COMPILERS: dict[str, Compiler] = {"cuda": nvrtc, "hip": compilers.HIPCC}
SUFFIXES = {"cuda": ".cubin", "hip": ".hsaco"}


def cache_folder() -> Path:
    if chosen := os.environ.get("CAFFE_LITE_KERNEL_CACHE"):
        return Path(chosen)
    root = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(root or os.path.expanduser("~/.cache"), "caffe_lite", "kernels")


def packaged(kind: str, architecture: str, name: str) -> Path | None:
    """A cubin also runs on the later cards of its major version."""
    minors = range(int(architecture[-1]), -1, -1) if kind == "cuda" else [architecture[-1]]
    paths = (COMPILED / f"{architecture[:-1]}{minor}" / f"{name}{SUFFIXES[kind]}" for minor in minors)
    return next(filter(Path.is_file, paths), None)


def code_object(kind: str, architecture: str, name: str) -> bytes:
    """For cuda/`name`.cu, or for the file if `name` is an absolute path.

    A cached file starts with the hash of the rest, so that a damaged one is made again.
    """
    if not os.path.isabs(name) and (ready := packaged(kind, architecture, name)):
        return ready.read_bytes()
    source = Path(name) if os.path.isabs(name) else SOURCES / f"{name}.cu"
    headers = sorted({*SOURCES.glob("*.cuh"), *source.parent.glob("*.cuh"), *source.parent.glob("*.h")})
    texts = [(path.name, path.read_bytes()) for path in (source, *headers)]
    key = hashlib.sha256(repr((COMPILERS[kind].version(), architecture, texts)).encode())
    cached = cache_folder() / f"{source.stem}-{architecture}-{key.hexdigest()[:32]}"
    with suppress(OSError):
        stored = cached.read_bytes()
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    image, _ = COMPILERS[kind].compile_source(architecture, source, f"-I{SOURCES}")
    with suppress(OSError):  # a cache that cannot be written costs only time
        cached.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_write(cached) as file:
            file.write(hashlib.sha256(image).digest() + image)
    return image
