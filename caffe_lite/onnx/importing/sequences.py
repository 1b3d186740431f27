"""Import rules for loops over a sequence of fixed length, which are unrolled: Scan and the recurrent layers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.importing.builder import NetDraft, imports
from caffe_lite.ops.schema.dtypes import INT64

MOST_STEPS = 2048


def check_steps(steps: int) -> None:
    need(0 < steps <= MOST_STEPS, f"it is unrolled, so it must have from 1 to {MOST_STEPS} steps, not {steps}")


def _unstacked(b: NetDraft, x: Term, axis: int, *, backwards: bool = False) -> list[Term]:
    check_steps(steps := x.fixed(axis := x.axis(axis)))
    parts = b.node("Split", [x], steps, axis=axis, add_axis=1)
    for part in parts:
        part.shape = x.dims[:axis] + x.dims[axis + 1 :]
    return parts[::-1] if backwards else parts


def _stacked(b: NetDraft, parts: Sequence[Term], axis: int, *, backwards: bool = False) -> Term:
    y = b.Concat(*parts[:: -1 if backwards else 1], axis=axis, add_axis=1)
    if (shape := parts[0].shape) is not None:
        axis %= len(shape) + 1
        y.shape = (*shape[:axis], len(parts), *shape[axis:])
    return y


def scan(
    b: NetDraft,
    step: Callable[[Sequence[Term], int], list[Term]],
    inputs: list[Term],
    *,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Term]:
    """`step` adds the body once, given its inputs and the number of steps."""
    need(0 < num_scan_inputs <= len(inputs), f"it cannot scan {num_scan_inputs} of its {len(inputs)} inputs")
    state, zeros = inputs[:-num_scan_inputs], [0] * num_scan_inputs
    scanned = zip(inputs[len(state) :], scan_input_axes or zeros, scan_input_directions or zeros, strict=True)
    columns, rows = [_unstacked(b, x, axis, backwards=bool(back)) for x, axis, back in scanned], []
    for items in zip(*columns, strict=True):
        results = step([*state, *items], len(columns[0]))
        state = results[: len(state)]
        rows.append(results[len(state) :])
    zeros = [0] * len(rows[0])
    gathered = zip(zip(*rows), scan_output_axes or zeros, scan_output_directions or zeros, strict=True)
    return state + [_stacked(b, parts, axis, backwards=bool(back)) for parts, axis, back in gathered]


class Cell:
    """One direction of a recurrent layer. `weights` are its W, R, both biases and the peepholes, without that axis."""

    def __init__(
        self, b: NetDraft, weights: Sequence[Term | None], functions: Sequence[str], clip: float | None
    ) -> None:
        self.b, self.functions, self.clip = b, functions, clip
        w, r, biases, self.peepholes = weights
        assert w and r
        self.w, self.r = w, r
        self.by_gate = functools.cache(lambda term, count: b.node("Split", [term], count, axis=0))
        self.biases = b.node("Split", [biases], 2, axis=0) if biases else [None, None]

    def linear(self, x: Term, matrix: Term, bias: Term | None) -> Term:
        y = self.b.BatchMatMul(x, matrix, trans_b=1, broadcast=1)
        return y + bias if bias else y

    def gates(self, x: Term, count: int) -> list[Term]:
        return self.b.node("Split", [x], count, axis=-1)

    def activate(self, which: int, x: Term) -> Term:
        """By the function at this place in `activations`. The third is an LSTM's on its cell, which is not clipped."""
        x = x if self.clip is None or which == 2 else self.b.Clip(x, min=-self.clip, max=self.clip)
        return self.b.node(self.functions[which], [x], 1)[0]

    def plain(self, given: Term, h: Term) -> list[Term]:
        return [self.activate(0, given + self.linear(h, self.r, self.biases[1]))]

    def gated(self, given: Term, h: Term, *, linear_before_reset: bool) -> list[Term]:
        inputs, bias = self.gates(given, 3), self.biases[1]
        matrices = self.by_gate(self.r, 3)
        biases = self.by_gate(bias, 3) if bias else [None] * 3
        keep, reset = (self.activate(0, inputs[at] + self.linear(h, matrices[at], biases[at])) for at in (0, 1))
        recalled = self.linear(h if linear_before_reset else reset * h, matrices[2], biases[2])
        fresh = self.activate(1, inputs[2] + (reset * recalled if linear_before_reset else recalled))
        return [(1 - keep) * fresh + keep * h]

    def long_short(self, given: Term, h: Term, c: Term, *, input_forget: bool) -> list[Term]:
        enter, leave, forget, fresh = self.gates(given + self.linear(h, self.r, self.biases[1]), 4)
        peeps = self.by_gate(self.peepholes, 3) if self.peepholes else []
        enter = self.activate(0, enter + peeps[0] * c if peeps else enter)
        forget = 1 - enter if input_forget else self.activate(0, forget + peeps[2] * c if peeps else forget)
        c = forget * c + enter * self.activate(1, fresh)
        return [self.activate(0, leave + peeps[1] * c if peeps else leave) * self.activate(2, c), c]


def _recur(
    b: NetDraft,
    advance: Callable[..., list[Term]],
    x: Term,
    weights: Sequence[Term | None],
    lengths: Term | None,
    initial: Sequence[Term | None],
    usual: Sequence[str],
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> list[Term]:
    """Past a sequence's length its state stands still, and its outputs are zero."""
    need(direction in ("forward", "reverse", "bidirectional"), f"unsupported direction {direction!r}")
    ways = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    functions = activations or [*usual] * len(ways)
    need(len(functions) >= len(usual) * len(ways), "it has too few activations")
    for name in functions:
        need(name in ("Sigmoid", "Tanh", "Relu", "Softsign", "Softplus"), f"unsupported activation {name!r}")
    assert weights[1]
    zeros = b.Expand(b.constant(0, x.dtype), b.vector([b.size(x, 1 - layout), b.size(weights[1], 2)]))
    lengths = lengths and b.unsqueeze(b.cast(lengths, INT64), [1])
    outputs, finals = [], []
    for at, backwards in enumerate(ways):
        cell = Cell(b, [term and _unstacked(b, term, 0)[at] for term in weights], functions[at * len(usual) :], clip)
        state = [_unstacked(b, term, layout)[at] if term else zeros for term in initial]
        given, hidden = b.shaped(cell.linear(x, cell.w, cell.biases[0]), [*b.sizes(x)[:2], -1]), []
        for time, item in list(enumerate(_unstacked(b, given, layout)))[:: -1 if backwards else 1]:
            after, running = advance(cell, item, *state), lengths and b.GT(lengths, time)
            hidden.append(b.where(running, after[0], 0) if running else after[0])
            state = [b.where(running, *pair) for pair in zip(after, state)] if running else after
        outputs.append(_stacked(b, hidden, layout, backwards=backwards))
        finals.append(state)
    return [_stacked(b, outputs, 1 + layout), *(_stacked(b, parts, layout) for parts in zip(*finals))]


_SHARED = ("activations", "clip", "direction", "hidden_size", "layout")


@imports("RNN", attributes=_SHARED)
def plain(b: NetDraft, x: Term, *inputs: Term | None, **settings: Any) -> list[Term]:
    w, r, biases, lengths, h = [*inputs, None, None, None][:5]
    return _recur(b, Cell.plain, x, [w, r, biases, None], lengths, [h], ["Tanh"], **settings)


@imports("GRU", attributes=_SHARED)
def gated(b: NetDraft, x: Term, *inputs: Term | None, linear_before_reset: int = 0, **settings: Any) -> list[Term]:
    w, r, biases, lengths, h = [*inputs, None, None, None][:5]
    advance = functools.partial(Cell.gated, linear_before_reset=bool(linear_before_reset))
    return _recur(b, advance, x, [w, r, biases, None], lengths, [h], ["Sigmoid", "Tanh"], **settings)


@imports("LSTM", attributes=_SHARED)
def long_short(b: NetDraft, x: Term, *inputs: Term | None, input_forget: int = 0, **settings: Any) -> list[Term]:
    w, r, biases, lengths, h, c, peepholes = [*inputs, *[None] * 5][:7]
    advance = functools.partial(Cell.long_short, input_forget=bool(input_forget))
    return _recur(b, advance, x, [w, r, biases, peepholes], lengths, [h, c], ["Sigmoid", "Tanh", "Tanh"], **settings)
