"""Print the version, the instruction set, the number of threads, the GPUs and how the package was built."""

from __future__ import annotations

import argparse
import platform
from itertools import chain

import google.protobuf
import numpy as np

from caffe_lite import __version__, _build, gpu
from caffe_lite._ext import cpu
from caffe_lite.cli.display import print_facts
from caffe_lite.ops.schema import registry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def _card(name: str) -> str:
    card = gpu.get(name)
    facts = [card.driver.architecture, f"{card.driver.memory()[1] / 2**30:.0f} GiB"]
    if name.startswith("cuda"):
        facts.append(card.cublas if isinstance(card.cublas, str) else f"cuBLASLt {card.cublas.version}")
    return f"{name} {card.driver.model} ({', '.join(facts)})"


def _cards(kind: str) -> str:
    lines = []
    for index in range(gpu.count(kind)):
        try:
            lines.append(_card(f"{kind}:{index}"))
        except (gpu.GpuError, MemoryError) as error:
            lines.append(f"{kind}:{index} {error}")
    return "; ".join(lines) or f"none: {gpu.missing(kind)}"


def _build_facts() -> dict[str, str]:
    linking = "shared" if _build.SHARED_KERNELS else "static"
    facts = {
        "Build": f"{_build.BUILD_TYPE}, by {_build.BUILDER}",
        "Sanitizer": _build.SANITIZE,
        "CPU kernels": f"{', '.join(_build.INSTRUCTION_SETS)}, in a {linking} library",
        "GPU kernels": ", ".join(chain(*_build.GPU_ARCHITECTURES.values())) or "compiled on first use",
        "Omitted families": ", ".join(_build.OMIT_FAMILIES),
    }
    return {name: value for name, value in facts.items() if value}


def main(options: argparse.Namespace) -> None:
    facts = {
        "Version": __version__,
        "Instruction set": f"{cpu.ISA} (this CPU runs {', '.join(cpu.usable_isas())})",
        "Threads": str(cpu.get_num_threads()),
        **{kind.upper(): _cards(kind) for kind in gpu.KINDS},
        "Operators": str(len(registry.all_schemas())),
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "Libraries": f"NumPy {np.__version__}, protobuf {google.protobuf.__version__}",
        **_build_facts(),
    }
    print_facts(facts.items())
