"""What an operator's `infer` says whatever some of its inputs' sizes are, when no call has given them values yet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caffe_lite.graph.inference import infer
from caffe_lite.ops import Operator, OperatorError, Spec
from caffe_lite.ops.schema.shape_env import ShapeEnv
from caffe_lite.ops.schema.sizes import Expression, NotFixedError, bounds, is_fixed, symbol

MOST_PATHS = 48

# Among a Spec's `items`, these stand for any size and for any integer, each time another.
ANY_SIZE: Any = symbol("?")
ANY_INTEGER: Any = symbol("?", signed=True)


class _Path(ShapeEnv):
    """Answers the comparisons that it is asked as `answers` says, and any further ones with True."""

    def __init__(self, answers: Sequence[bool]) -> None:
        super().__init__()
        self.answers, self._asked = list(answers), 0

    def _decide(self, relation: str, size: Expression) -> bool:
        self._asked += 1
        if self._asked > len(self.answers):
            if self._asked > MOST_PATHS:
                raise NotFixedError
            self.answers.append(True)
        return self.answers[self._asked - 1]

    def describe(self, size: Expression) -> str:
        return "?"


def _with_symbols(spec: Spec) -> Spec:
    if spec.is_constant:
        return spec
    made = Spec([symbol("?") if size is None else size for size in spec.dims], spec.dtype, spec.name)  # type: ignore[misc]
    if spec.items is not None:
        made.items = [item if is_fixed(item) else symbol("?", signed=item is ANY_INTEGER) for item in spec.items]  # type: ignore[misc]
    return made


def _without_symbols(spec: Spec, path: _Path) -> Spec:
    made = Spec([size if is_fixed(size) else None for size in map(path.simplify, spec.dims)], spec.dtype, spec.name)
    if spec.is_constant:
        return spec
    if spec.items is not None:
        made.items = [
            item if is_fixed(item) else ANY_SIZE if bounds(item)[0] >= 0 else ANY_INTEGER for item in spec.items
        ]
    return made


def _common(specs: Sequence[Spec]) -> Spec | None:
    """Of one output, along every path."""
    if len(specs) == 1:
        return specs[0]
    if len({(spec.rank, spec.dtype) for spec in specs}) > 1:
        return None
    dims = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*(spec.dims for spec in specs))]
    made = Spec(dims, specs[0].dtype, specs[0].name)
    if made.known and all(spec.is_constant or spec.items is not None for spec in specs):
        made.items = []
        for items in zip(*(spec.flat_items() for spec in specs)):
            is_size = all(bounds(item)[0] >= 0 for item in items)
            made.items.append(
                items[0] if is_fixed(*items) and len(set(items)) == 1 else ANY_SIZE if is_size else ANY_INTEGER
            )
    return made


def infer_partially(operator: Operator, inputs: Sequence[Spec]) -> list[Spec | None] | None:
    """For inputs with None as a size, follows every outcome of the comparisons that `infer` makes.

    The outputs have None for each size that the outcomes disagree on. An output whose rank varies is None, and so is
    the result if nothing can be told. If the inputs suit no sizes at all, it raises OperatorError.
    """
    symbolic = list(map(_with_symbols, inputs))
    pending: list[list[bool]] = [[]]
    found: list[list[Spec]] = []
    errors: list[str] = []  # an exception would keep every caller's frame, and so a model's weights, in a cycle
    while pending:
        if len(found) + len(errors) == MOST_PATHS:
            return None
        given = pending.pop()
        with _Path(given) as path, path.keeping_symbolic():
            try:
                found.append([_without_symbols(spec, path) for spec in infer(operator, symbolic)])
            except OperatorError as error:
                errors.append(str(error))
            except Exception:  # it needs values or numbers
                return None
        pending += [[*path.answers[:at], False] for at in range(len(given), len(path.answers))]
    if not found:
        raise OperatorError(errors[0])
    return list(map(_common, zip(*found)))
