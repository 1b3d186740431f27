"""Import rules for RNN, GRU and LSTM: one FC over all time steps, and then a recurrent layer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.importing.builder import NetDraft, imports

# The activations that have an alpha, or that and a beta, with their defaults.
PARAMETERS: dict[str, tuple[float | None, ...]] = {
    "Affine": (1.0, 0.0),
    "LeakyRelu": (0.01,),
    "ThresholdedRelu": (1.0,),
    "ScaledTanh": (None, None),
    "HardSigmoid": (0.2, 0.5),
    "Elu": (1.0,),
}
_NAMES = {name.lower(): name for name in (*PARAMETERS, "Sigmoid", "Tanh", "Relu", "Softsign", "Softplus")}
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
SETTINGS = ("activations", "activation_alpha", "activation_beta", "clip", "direction", "hidden_size", "layout")


class Quantized(NamedTuple):
    """Of a layer whose W and R are integers."""

    multiply: Callable[[Term], Term]  # X by W, and adds these biases
    scales: Term  # of R's rows


def _parameters(names: Sequence[str], given: Sequence[float], which: int) -> list[float]:
    """An alpha, or a beta, for every activation. Only those that have one take the next of those given."""
    left, found = iter(given), []
    for name in names:
        defaults = PARAMETERS.get(name, ())
        value = next(left, defaults[which]) if which < len(defaults) else 0.0
        need(value is not None, f"its activation {name} needs an alpha and a beta")
        found.append(value or 0.0)
    return found


def layer(
    b: NetDraft,
    kind: str,
    inputs: Sequence[Term | None],
    quantized: Quantized | None = None,
    *,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    **settings: Any,
) -> list[Term]:
    x, w, r, biases, lengths, hidden, cell, extra = [*inputs, *[None] * 5][:8]
    assert x and w and r
    need(x.rank == w.rank == r.rank == 3, "X, W and R must have 3 dimensions")
    directions, gates, width = 1 + (direction == "bidirectional"), GATES[kind], hidden_size or r.fixed(2)
    columns = gates * width
    for name, term, shape in [("W", w, (columns, None)), ("R", r, (columns, width)), ("B", biases, (2 * columns,))]:
        wanted = (directions, *shape)
        sizes = zip(term.dims, wanted) if term else ()
        fits = not term or (term.rank == len(wanted) and all(None in pair or pair[0] == pair[1] for pair in sizes))
        need(fits, f"its {name} doesn't suit a hidden size of {width} and the direction {direction!r}")

    def zeros(*sizes: Any) -> Term:
        return b.shaped(b.Expand(b.constant(0, x.dtype), b.vector(sizes)), sizes)

    bias, recurrent_bias = b.node("Split", [biases or zeros(directions, 2 * columns)], 2, axis=1)
    if kind == "GRU":  # the reset gate may scale the candidate's
        shared, extra = b.node("Split", [recurrent_bias], 2, axis=1, split=[2 * width, width])
        recurrent_bias = b.Concat(shared, zeros(directions, width), axis=1)
    bias = b.reshape(bias + recurrent_bias, [-1])
    sums = quantized.multiply(bias) if quantized else b.FC(x, w, bias, axis=2, axis_w=2)
    states = [
        b.swap(state, 0, layout, 3) if state else zeros(directions, b.size(x, 1 - layout), width)
        for state in [hidden, cell][: 1 + (kind == "LSTM")]
    ]
    if kind == "RNN":  # whose default has two, even for one direction
        activations = activations[:directions]
    if names := [_NAMES.get(name.lower(), name) for name in activations]:
        alphas, betas = _parameters(names, activation_alpha, 0), _parameters(names, activation_beta, 1)
        settings.update(activations=names, alphas=alphas, betas=betas)
    settings.update(direction=direction, batch_first=layout, sequence_lengths=bool(lengths))
    name, weights = (f"Quantized{kind}Layer", [r, quantized.scales]) if quantized else (f"{kind}Layer", [r])
    y, *last = b.node(name, [sums, *weights, *states, *filter(None, [extra, lengths])], 1 + len(states), **settings)
    return [y if layout else b.transpose(y, [0, 2, 1, 3]), *(b.swap(state, 0, layout, 3) for state in last)]


@imports("RNN", attributes=SETTINGS)
def rnn(b: NetDraft, *inputs: Term | None, **settings: Any) -> list[Term]:
    return layer(b, "RNN", inputs, **settings)


@imports("GRU", attributes=(*SETTINGS, "linear_before_reset"))
def gru(b: NetDraft, *inputs: Term | None, **settings: Any) -> list[Term]:
    return layer(b, "GRU", inputs, **settings)


@imports("LSTM", attributes=(*SETTINGS, "input_forget"))
def lstm(b: NetDraft, *inputs: Term | None, **settings: Any) -> list[Term]:
    return layer(b, "LSTM", inputs, **settings)
