"""The options that choose a delegate, and how `inspect` shows the split."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

import caffe_lite
from caffe_lite.ops import Spec
from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.runtime.inputs import listed

if TYPE_CHECKING:
    from caffe_lite.delegates import DelegatedModel, Part


class _SetOption(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, options: argparse.Namespace, text: Any, *_: Any) -> None:
        key, equals, value = text.partition("=")
        if not (key and equals):
            parser.error(f"--delegate-option takes KEY=VALUE, not {text!r}")
        if not options.delegate:
            parser.error("--delegate-option goes after the --delegate that it is for")
        options.delegate[-1][1][key] = value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("other accelerators")
    group.add_argument(
        "--delegate",
        type=lambda name: (name, {}),
        action="append",
        metavar="PROVIDER",
        help="an execution provider of ONNX Runtime, to run all that ONNX can express; may be repeated",
    )
    group.add_argument("--delegate-option", action=_SetOption, metavar="KEY=VALUE", help="for the provider before it")
    group.add_argument(
        "--delegate-except",
        action="append",
        default=[],
        metavar="OPERATOR",
        help="a type or name of operator to run here; may be repeated",
    )


def parts_of(options: argparse.Namespace, given: Mapping[str, Spec]) -> list[Part]:
    model = caffe_lite.load(
        options.model, options.predict, device="cpu", delegate=options.delegate, delegate_except=options.delegate_except
    )
    examples = {name: np.broadcast_to(np.zeros((), spec.dtype), spec.shape) for name, spec in given.items()}
    return cast("DelegatedModel", model).parts(examples)


def _key(place: OperatorLocation) -> object:
    """The same for an operator however often its model is read."""
    return place.net, place.index, place.definition.SerializeToString()


def labels(parts: Sequence[Part], places: Iterable[OperatorLocation]) -> list[tuple[str, str]]:
    """For each operator: its part, and why the delegate doesn't run it. One that only makes a weight has none."""
    found = {_key(each.place): (str(at), each.cause) for at, part in enumerate(parts, 1) for each in part.operators}
    return [found.get(_key(place), ("", "")) for place in places]


def facts(parts: Sequence[Part]) -> Iterator[tuple[str, str]]:
    for number, part in enumerate(parts, 1):
        count = f"{len(part.operators):,} operator{'s' * (len(part.operators) != 1)}"
        when = "".join(f", {'if' if truth else 'unless'} {name!r}" for name, truth in part.conditions)
        yield f"Part {number}", f"{part.runs_on}{when}: {count}, from {listed(part.inputs)} to {listed(part.outputs)}"
