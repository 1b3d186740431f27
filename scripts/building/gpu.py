"""Compiles cuda/*.cu ahead of time."""

from __future__ import annotations

import importlib
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

from building import ROOT
from building.options import Options


def _load_kernels_module() -> ModuleType:
    """caffe_lite.gpu.kernels, under empty packages: the real ones import the extensions, which aren't built yet."""
    packages = {name: ModuleType(name) for name in ("caffe_lite", "caffe_lite.gpu")}
    for name, package in packages.items():
        package.__path__ = [str(ROOT.joinpath(*name.split(".")))]
    with mock.patch.dict(sys.modules, packages):
        return importlib.import_module("caffe_lite.gpu.kernels")


def _compiler(kernels: ModuleType, kind: str) -> Any:
    """nvcc rather than NVRTC, whose wheel an isolated build doesn't have."""
    return kernels.compilers.NVCC if kind == "cuda" else kernels.compilers.HIPCC


def check_compilers(options: Options) -> None:
    for kind in options.gpus:
        try:
            _compiler(_load_kernels_module(), kind).find()
        except RuntimeError as error:
            raise SystemExit(f"error: {error}") from None


def sources(options: Options) -> list[Path]:
    """A .cu file's name starts with its family's."""
    return [path for path in sorted(ROOT.glob("cuda/*.cu")) if path.stem.split("_")[0] not in options.omitted]


def compile_kernels(options: Options, folder: Path, jobs: int) -> list[Path]:
    """Brings the code objects in `folder`/<architecture>/ up to date, and gives their paths."""
    if not options.gpus:
        return []
    kernels = _load_kernels_module()
    shared = [Path(kernels.compilers.__file__), *ROOT.glob("cuda/*.cuh")]

    def compile_one(job: tuple[str, str, Path]) -> Path:
        kind, architecture, source = job
        target = folder / architecture / (source.stem + kernels.SUFFIXES[kind])
        if not target.exists() or target.stat().st_mtime < max(path.stat().st_mtime for path in (source, *shared)):
            print(f"compiling {source.name} for {architecture}", flush=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = target.with_name(f"draft{target.name}")
            draft.write_bytes(_compiler(kernels, kind).compile_source(architecture, source)[0])
            draft.replace(target)
        return target

    work = [
        (kind, name, source) for kind, names in options.gpus.items() for name in names for source in sources(options)
    ]
    with ThreadPoolExecutor(jobs) as pool:
        try:
            return list(pool.map(compile_one, work))
        except RuntimeError as error:
            raise SystemExit(f"error: {error}") from None
