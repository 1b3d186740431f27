"""Print the version, the instruction set, the number of threads and the GPUs."""

from __future__ import annotations

import argparse
import platform

import google.protobuf
import numpy as np

from caffe_lite import __version__, gpu
from caffe_lite._ext import cpu
from caffe_lite.cli.display import print_facts
from caffe_lite.ops import registry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def _cards(kind: str) -> str:
    lines = []
    for index in range(gpu.count(kind)):
        try:
            driver = gpu.get(f"{kind}:{index}").driver
            lines.append(f"{kind}:{index} {driver.model} ({driver.architecture}, {driver.memory()[1] / 2**30:.0f} GiB)")
        except (gpu.GpuError, MemoryError) as error:
            lines.append(f"{kind}:{index} {error}")
    return "; ".join(lines) or f"none: {gpu.missing(kind)}"


def main(options: argparse.Namespace) -> None:
    facts = {
        "Version": __version__,
        "Instruction set": f"{cpu.ISA} (this CPU runs {', '.join(cpu.usable_isas())})",
        "Threads": str(cpu.get_num_threads()),
        **{kind.upper(): _cards(kind) for kind in gpu.KINDS},
        "Operators": str(len(registry.all_schemas())),
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "Libraries": f"NumPy {np.__version__}, protobuf {google.protobuf.__version__}",
    }
    print_facts(facts.items())
