"""The `caffe-lite` command. Each subcommand is a module with `add_arguments` and `main`."""

from __future__ import annotations

import argparse
import importlib
import io
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import caffe_lite
from caffe_lite._ext.cpu import CountedArrays
from caffe_lite._ext.memory import explained
from caffe_lite.cli.display import complain
from caffe_lite.runtime.terminal import line_width

_COMMANDS = ("run", "bench", "profile", "inspect", "convert", "quantize", "ops", "info")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        """To find the width by itself, argparse would import shutil, and with it every compressor."""
        super().__init__(formatter_class=partial(argparse.HelpFormatter, width=line_width() - 2), **settings)

    def error(self, message: str) -> NoReturn:
        complain(f"{message} (see `{self.prog} --help`)")
        sys.exit(2)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="caffe-lite", description="Runs Caffe2 and ONNX models.")
    parser.add_argument("--version", action="version", version=f"caffe_lite {caffe_lite.__version__}")
    parser.set_defaults(main=lambda _: parser.print_help(), library=[])
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    chosen = [name for name in arguments[:1] if name in _COMMANDS]
    for name in chosen or _COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(main=module.main, library=[])
    if chosen:
        # On its own, a command takes options between its paths, and a mistyped option leads to its own help.
        return commands.choices[arguments[0]].parse_intermixed_args(arguments[1:])
    return parser.parse_args(arguments)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return str(explained(error)) or "out of memory"
    return str(error).replace("caffe_lite.load(..., device='cpu')", "--device cpu")


def main(arguments: Sequence[str] | None = None) -> int:
    """Gives the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe or a file has a code page with few letters
        sys.stdout.reconfigure(errors="backslashreplace")
    options = _parse(sys.argv[1:] if arguments is None else arguments)
    try:
        with CountedArrays():
            for path in options.library:
                caffe_lite.load_library(path)
            options.main(options)
    except KeyboardInterrupt:
        return 130
    except (OSError, ValueError, RuntimeError, MemoryError, ImportError) as error:
        complain(_cause(error))
        return 1
    return 0
