"""Print the version, the instruction set and the number of threads."""

from __future__ import annotations

import argparse
import platform

import google.protobuf
import numpy as np

from caffe_lite import __version__
from caffe_lite._ext import cpu
from caffe_lite.cli.display import print_facts
from caffe_lite.ops import registry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def main(options: argparse.Namespace) -> None:
    facts = {
        "Version": __version__,
        "Instruction set": f"{cpu.ISA} (this CPU runs {', '.join(cpu.usable_isas())})",
        "Threads": str(cpu.get_num_threads()),
        "Operators": str(len(registry.all_schemas())),
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "Libraries": f"NumPy {np.__version__}, protobuf {google.protobuf.__version__}",
    }
    print_facts(facts.items())
