#!/usr/bin/env python3
"""Compiles every kernel with the real NVRTC and hipcc, and fails if a product or a convolution spills registers.

With `--output caffe_lite/gpu/compiled` the code objects go into the package, whose users then need no compiler.
"""

from __future__ import annotations

import argparse
import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from caffe_lite.gpu import GpuError, kernels

ARCHITECTURES = ["sm_80", "sm_90", "gfx90a", "gfx1030"]
# A result from the driver's cache of NVRTC's work would come without ptxas's report.
FLAGS = {"cuda": ["--ptxas-options=-v", "--no-cache"], "hip": []}
MUST_NOT_SPILL = re.compile("conv|matmul")  # of the sources' names
SPILLS = re.compile(r"Function properties for (\w+)\n\D*\d+ bytes stack frame, (\d+) bytes spill stores")


def problems(source: Path, architecture: str, folder: Path) -> list[str]:
    kind = "cuda" if architecture.startswith("sm_") else "hip"
    target = folder / architecture / source.with_suffix(kernels.SUFFIXES[kind]).name
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        image, log = kernels.COMPILERS[kind].compile_source(architecture, source, *FLAGS[kind])
    except GpuError as error:
        return [str(error)]
    target.write_bytes(image)
    if kind == "hip" or not MUST_NOT_SPILL.search(source.stem):
        return []
    spills = SPILLS.findall(log)
    found = [f"{name} spills {nbytes} bytes on {architecture}" for name, nbytes in spills if int(nbytes)]
    return found if spills else [f"ptxas did not report on {source.name}"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architectures", nargs="*", default=ARCHITECTURES, help=f"default: {' '.join(ARCHITECTURES)}")
    parser.add_argument("--output", type=Path, metavar="FOLDER", help="keep the code objects there")
    options = parser.parse_args()
    sources = sorted(kernels.SOURCES.glob("*.cu"))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        folder = options.output or Path(scratch)
        jobs = [pool.submit(problems, source, each, folder) for each in options.architectures for source in sources]
        found = [problem for job in jobs for problem in job.result()]
    print(*found, f"{len(sources)} sources for {', '.join(options.architectures)}: {len(found)} problems", sep="\n")
    return int(bool(found) or not sources)


if __name__ == "__main__":
    sys.exit(main())
