"""Gradients of rare operators that only move items. Each runs again on the items' numbers, to see where they go."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite.ops.schema.gradients import Backward, gradient_rule

_SOURCES = {"Scatter": (0, 2), "ScatterAssign": (0, 2), "Append": (0, 1), "StridedSlice": (0,)}
_ELSEWHERE = -1  # the number of an item from another source, which TopKGradient skips


def _trace(g: Backward, inputs: Sequence[str], sources: Sequence[int]) -> None:
    numbers, places, flat = (f"_{g.y[0]}_{role}" for role in ("numbers", "places", "flat_grad"))
    g.add("FlattenToVec", [g.dy()], [flat])
    for source in sources:
        traced = list(inputs)
        for index in sources:
            traced[index] = f"{numbers}_{index}"
            if index != source:
                g.add("ConstantFill", [g.x[index]], [traced[index]], value=_ELSEWHERE)
        g.add("Size", [g.x[source]], [numbers])
        g.add("Range", [numbers], [numbers])
        g.add("ResizeLike", [numbers, g.x[source]], [traced[source]])
        g.add(g.definition.type, traced, [places], inherit=True)
        g.add("FlattenToVec", [places], [places])
        g.add("TopKGradient", [flat, places, numbers], [g.dx(source)])
        g.add("ResizeLike", [g.dx(source), g.x[source]], [g.dx(source)])


@gradient_rule(*_SOURCES)
def _moved(g: Backward) -> None:
    _trace(g, g.x, _SOURCES[g.definition.type])


@gradient_rule("PadTensor")
def _padded(g: Backward) -> None:
    border = f"_{g.y[0]}_border"
    g.add("ConstantFill", [], [border], value=_ELSEWHERE)
    _trace(g, [*g.x[:2], border], [0])
