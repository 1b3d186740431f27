"""The `caffe-lite` command. Each subcommand is a module with `add_arguments` and `main`."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

from caffe_lite import __version__
from caffe_lite._ext.cpu import CountedArrays
from caffe_lite._ext.memory import explained
from caffe_lite.cli import bench, convert, info, inspect, ops, profile, run
from caffe_lite.cli.display import complain


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain(f"{message} (see `{self.prog} --help`)")
        sys.exit(2)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="caffe-lite", description="Runs Caffe2 and ONNX models.")
    parser.add_argument("--version", action="version", version=f"caffe_lite {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, module in {
        "run": run,
        "bench": bench,
        "profile": profile,
        "inspect": inspect,
        "convert": convert,
        "ops": ops,
        "info": info,
    }.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(main=module.main)
    parser.set_defaults(main=lambda _: parser.print_help())
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe or a file has a code page with few letters
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parser.parse_args(arguments)
    try:
        with CountedArrays():
            options.main(options)
    except KeyboardInterrupt:
        return 130
    except (OSError, ValueError, RuntimeError, MemoryError, ModuleNotFoundError) as error:
        named = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}"
        cause = str(explained(error) if isinstance(error, MemoryError) else error)
        complain((named or cause or "out of memory").replace("caffe_lite.load(..., device='cpu')", "--device cpu"))
        return 1
    return 0
