"""Kinds of option that several commands take."""

from __future__ import annotations

import argparse
import os
import re
from functools import partial
from pathlib import Path


def positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 1 << 31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _named_file(text: str) -> tuple[str, Path]:
    if "=" not in text or os.path.exists(text):
        return "", Path(text)
    name, _, file = text.partition("=")
    return name, Path(file)


def _named_shape(text: str, *, free_sizes: bool) -> tuple[str, tuple[int | None, ...]]:
    name, _, shape = text.rpartition("=")
    sizes = re.split("[x,]", shape)
    if not all(re.fullmatch(r"\d{1,18}", size) or (free_sizes and size == "?") for size in sizes):
        example = "data=1,3,?,?" if free_sizes else "data=1,3,224,224"
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 1,3,224,224 or {example}")
    return name, tuple(None if size == "?" else int(size) for size in sizes)


def add_files(parser: argparse._ActionsContainer, purpose: str) -> None:
    """`--input`, as a list of names and paths. A name that was left out is empty."""
    parser.add_argument(
        "-i", "--input", type=_named_file, action="append", default=[], metavar="[NAME=]FILE", help=purpose
    )


def add_shapes(parser: argparse._ActionsContainer, purpose: str, *, free_sizes: bool = False) -> None:
    """`--shape`, as a list of names and shapes. A name that was left out is empty, and a free size is None."""
    kind = partial(_named_shape, free_sizes=free_sizes)
    parser.add_argument("--shape", type=kind, action="append", default=[], metavar="[NAME=]N,C,H,W", help=purpose)
