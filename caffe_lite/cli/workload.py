"""Made-up inputs, whose sizes may change from call to call."""

from __future__ import annotations

import argparse
import math
import random
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from caffe_lite.cli.inputs import describe_missing
from caffe_lite.ops.schema.dtypes import BY_CODE, BYTES, FLOAT32, UINT8, Array, DType, name_of
from caffe_lite.runtime.inputs import Expected
from caffe_lite.runtime.loading import Model

Size = range | str  # the values that it takes, or the name of an axis, or a sum of names and numbers
_DTYPES = {name_of(dtype): dtype for dtype in BY_CODE.values() if dtype != BYTES}
_RANGE = r"(\d{1,18})(?:-(\d{1,18})(?:/([1-9]\d{0,17}))?)?"
_SUM = r"[^\W\d][\w.]*(?:\+[\w.]+)*"


class Template(NamedTuple):
    sizes: tuple[Size, ...]
    dtype: DType | None = None


def _size(text: str) -> Size | None:
    if match := re.fullmatch(_RANGE, text):
        return range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)) or None
    return text if re.fullmatch(_SUM, text) else None


def _named_template(text: str) -> tuple[str, Template]:
    name, _, rest = text.rpartition("=")
    dtype, _, shape = rest.rpartition(":")
    parts = re.split(r",|(?<=\d)x(?=\d)", shape)
    sizes = tuple(filter(None, map(_size, parts)))
    if len(sizes) < len(parts) or (dtype and dtype not in _DTYPES):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 1,3,224,224 or ids=int64:1,8-128")
    return name, Template(sizes, _DTYPES.get(dtype))


def _named_axis(text: str) -> tuple[str, Size]:
    name, _, rest = text.rpartition("=")
    if not name or (size := _size(rest)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not an axis such as batch=4, length=8-128 or total=past+new")
    return name, size


def add_arguments(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--shape",
        type=_named_template,
        action="append",
        default=[],
        metavar="[NAME=][DTYPE:]N,C,H,W",
        help="make up an input; a size may be a range such as 8-128, or the name of an axis",
    )
    group.add_argument(
        "--axis",
        type=_named_axis,
        action="append",
        default=[],
        metavar="NAME=SIZES",
        help="the sizes of a named axis: 4, 8-128, 160-448/32 for every 32nd, or a sum such as past+new",
    )


def _exactly(size: int) -> range:
    return range(size, size + 1)


def _terms(size: str) -> list[str]:
    return [term.strip() for term in size.split("+")]


class Workload:
    """Inputs by the templates, and by what the model declares for all others that aren't `given`.

    Integers and booleans are ones, which suit ids, masks and lengths alike. Floats and uint8 pixels are random.
    """

    def __init__(
        self, model: Model, templates: Mapping[str, Template], axes: Mapping[str, Size], given: Collection[str] = ()
    ) -> None:
        self._model, self._axes = model, dict(axes)
        self._templates = dict(templates)
        for name in model.signature.chosen([*templates, *given]):
            if name not in templates and name not in given:
                self._templates[name] = self._declared(name)
        self.used_axes: set[str] = set()
        self._ranges: list[range] = []
        self._places: dict[str, int] = {}  # of the named axes' ranges
        self._shapes = {name: list(map(self._resolve, each.sizes)) for name, each in self._templates.items()}
        self.count = math.prod(map(len, self._ranges))  # of different calls

    def _declared(self, name: str) -> Template:
        expected = self._model.expected[name]
        shape = next((each.shape for each in self._model.inputs if each.name == name), None)
        if shape is not None and None not in shape[1:] and any(isinstance(size, str) for size in shape):
            if isinstance(shape[0], str) and "+" not in shape[0]:
                self._axes.setdefault(shape[0], _exactly(1))  # the batch
            sizes = [1 if size is None else size for size in shape]
            return Template(tuple(size if isinstance(size, str) else _exactly(size) for size in sizes))
        fixed = expected.example
        if fixed is None and expected.shape is not None and None not in expected.shape:
            fixed = tuple(size or 0 for size in expected.shape)
        if fixed is None:
            raise ValueError(f"{describe_missing(name, expected)}: add --shape {name}=SIZES or --input {name}=FILE")
        return Template(tuple(map(_exactly, fixed)))

    def _resolve(self, size: Size, within: tuple[str, ...] = ()) -> list[int]:
        """The places in `_ranges` of the values that add up to it."""
        if isinstance(size, range):
            self._ranges.append(size)
            return [len(self._ranges) - 1]
        if size in within:
            raise ValueError(f"the axis {size!r} is given in terms of itself")
        if size in self._axes:
            self.used_axes.add(size)
            if isinstance(self._axes[size], str):
                return self._resolve(self._axes[size], (*within, size))
            if size not in self._places:
                (self._places[size],) = self._resolve(self._axes[size])
            return [self._places[size]]
        if "+" in size:
            return [place for term in _terms(size) for place in self._resolve(term, within)]
        if size.isdecimal():
            return self._resolve(_exactly(int(size)))
        raise ValueError(f"the model's axis {size!r} is free: add --axis {size}=SIZES, such as 8 or 8-128")

    def _array(self, name: str, shape: list[int], generator: np.random.Generator) -> Array:
        expected, dtype = self._model.expected.get(name, Expected()), self._templates[name].dtype
        if dtype is None:
            dtype = FLOAT32 if expected.dtype is None else expected.dtype
        if dtype.kind == "f":
            return expected.convert(generator.random(shape, np.float32).astype(dtype, copy=False))
        return expected.convert(generator.integers(0, 256, shape, UINT8) if dtype == UINT8 else np.ones(shape, dtype))

    def _inputs(self, number: int, generator: np.random.Generator) -> dict[str, Array]:
        values = []
        for choices in self._ranges:
            number, at = divmod(number, len(choices))
            values.append(choices[at])
        shapes = {name: [sum(values[at] for at in size) for size in shape] for name, shape in self._shapes.items()}
        return {name: self._array(name, shape, generator) for name, shape in shapes.items()}

    def calls(self) -> Iterator[dict[str, Array]]:
        """Without end, in a seeded order. No sizes come twice before all have come."""
        order, generator = random.Random(0), np.random.default_rng(0)
        seen: set[int] = set()
        while True:
            number = order.randrange(self.count)
            if number not in seen:
                seen.add(number)
                yield self._inputs(number, generator)
            if len(seen) == self.count:
                seen.clear()

    def _span(self, places: list[int]) -> str:
        least, most = (sum(self._ranges[at][end] for at in places) for end in (0, -1))
        return str(least) if least == most else f"{least}-{most}"

    def described(self, name: str, array: Array) -> str:
        """The dtype and the ranges of sizes of an input, of which `array` is one value."""
        spans = list(map(self._span, self._shapes.get(name, ())))
        if self.count == 1 or not spans:
            spans = list(map(str, array.shape))
        return f"{name_of(array.dtype)}[{', '.join(spans)}]"
