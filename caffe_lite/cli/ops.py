"""List the operators, or describe one."""

from __future__ import annotations

import argparse
import difflib

from rich.text import Text

from caffe_lite.cli import reference
from caffe_lite.ops.schema import registry
from caffe_lite.runtime.terminal import console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="an operator's name, in any case")


def _print_names() -> None:
    for family, names in reference.names_by_family().items():
        console().print(Text(family, "bold cyan"), Text(f"({len(names)})", "dim"))
        console().print(" ".join(names), end="\n\n")
    console().print("`caffe-lite ops NAME` describes one.", style="dim")


def _print_operator(wanted: str) -> None:
    from rich.markdown import Markdown  # slow to import

    names = {name.lower(): name for name in registry.all_schemas()}
    schema = registry.find(wanted) or registry.find(names.get(wanted.lower(), wanted))
    if schema is None:
        similar = [key for key in names if wanted.lower() in key] or difflib.get_close_matches(wanted.lower(), names)
        hint = registry.why_missing(wanted)
        if similar and not registry.caffe2_has("operators", wanted):
            hint += f"; did you mean {', '.join(names[key] for key in similar[:8])}?"
        raise ValueError(f"there is no operator {wanted!r}{hint}")
    console().print(Markdown(reference.entry(schema)))


def main(options: argparse.Namespace) -> None:
    if options.name:
        _print_operator(options.name)
    else:
        _print_names()
