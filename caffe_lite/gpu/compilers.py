"""Compilers that are programs: hipcc, and nvcc for builds that compile the kernels ahead of time."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from caffe_lite.gpu.errors import GpuError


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


class Program(NamedTuple):
    name: str
    roots: tuple[str, ...]  # the variables that may name its installation
    default_root: str
    flags: tuple[str, ...]  # `{}` is the architecture

    def find(self) -> str:
        roots = [*filter(None, map(os.environ.get, self.roots)), self.default_root]
        folders = [os.environ.get("PATH", ""), *(os.path.join(root, "bin") for root in roots)]
        found = shutil.which(self.name, path=os.pathsep.join(folders))
        if found is None:
            raise GpuError(f"the compiler {self.name} is neither on PATH nor in {self.roots[0]}")
        return found

    def version(self) -> str:
        """Differs wherever the code may."""
        return repr((_version(self.find()), self.flags))

    def compile_source(self, architecture: str, source: Path, *flags: str) -> tuple[bytes, str]:
        """The code object, and the compiler's remarks."""
        with tempfile.TemporaryDirectory() as folder:
            target, own = Path(folder, "kernels.out"), (flag.format(architecture) for flag in self.flags)
            remarks = _run(self.find(), *own, *flags, source, "-o", target).stderr
            return target.read_bytes(), remarks


_SHARED_FLAGS = "-O3", "-std=c++17"
NVCC = Program("nvcc", ("CUDA_HOME", "CUDA_PATH"), "/usr/local/cuda", ("--cubin", "-arch={}", *_SHARED_FLAGS))
HIPCC = Program("hipcc", ("ROCM_PATH", "HIP_PATH"), "/opt/rocm", ("--genco", "--offload-arch={}", *_SHARED_FLAGS))
