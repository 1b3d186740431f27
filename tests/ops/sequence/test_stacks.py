"""Recurrent against cuDNN's equations in NumPy, and its gradient against their finite differences."""

from functools import partial

import numpy as np
import pytest
from harness import Case, Refusal, Scenario, assert_alike, assert_same, floats, names, prepared, run, run_all

import caffe_lite
from caffe_lite.graph.autodiff import backward_pass
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def shapes_of(features, hidden_size, num_layers, rnn_mode, bidirectional=0):
    """Each run's two matrices, and then each run's two biases."""
    directions, rows = 1 + bidirectional, hidden_size * (4 if rnn_mode == "lstm" else 3)
    widths = [features] * directions + [directions * hidden_size] * directions * (num_layers - 1)
    return [(rows, size) for width in widths for size in (width, hidden_size)] + [(rows,)] * 2 * len(widths)


def split(weights, shapes):
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    return [part.reshape(shape) for part, shape in zip(np.split(weights, ends[:-1]), shapes)]


def stack(x, hidden, cell, weights, factors=(), **layers):
    parts, directions, lasts = split(weights, shapes_of(x.shape[2], **layers)), 1 + layers.get("bidirectional", 0), []
    for layer in range(layers["num_layers"]):
        x, outputs = x * factors[layer - 1] if layer and len(factors) else x, []
        for at in range(layer * directions, (layer + 1) * directions):
            (w, r), (bw, br) = parts[2 * at :][:2], parts[len(parts) // 2 + 2 * at :][:2]
            h, c, y = hidden[at], cell[at] * (layers["rnn_mode"] == "lstm"), np.zeros((len(x), *hidden[at].shape))
            for t in range(len(x))[:: -1 if at % directions else 1]:
                if layers["rnn_mode"] == "lstm":
                    i, f, g, o = np.split(x[t] @ w.T + bw + h @ r.T + br, 4, 1)
                    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
                    h = y[t] = sigmoid(o) * np.tanh(c)
                else:
                    (xr, xz, xn), (hr, hz, hn) = np.split(x[t] @ w.T + bw, 3, 1), np.split(h @ r.T + br, 3, 1)
                    h = y[t] = h + (1 - sigmoid(xz + hz)) * (np.tanh(xn + sigmoid(xr + hr) * hn) - h)
            outputs.append(y)
            lasts.append((h, c))
        x = np.concatenate(outputs, 2)
    return x, *map(np.array, zip(*lasts))


def inputs_for(layers, steps=3, batch=2, features=4):
    state = layers["num_layers"] * (1 + layers.get("bidirectional", 0)), batch, layers["hidden_size"]
    count = sum(np.prod(shape) for shape in shapes_of(features, **layers))
    return [floats(steps, batch, features), floats(*state, seed=1), floats(*state, seed=2), floats(count, seed=3) / 2]


def inferred(*inputs, **layers):
    return *stack(*inputs, **layers), np.zeros(0), np.zeros(0)


STACKS = [
    {"rnn_mode": "lstm", "hidden_size": 5, "num_layers": 1},
    {"rnn_mode": "lstm", "hidden_size": 3, "num_layers": 3, "bidirectional": 1},
    {"rnn_mode": "gru", "hidden_size": 19, "num_layers": 2},
    {"rnn_mode": "gru", "hidden_size": 1, "num_layers": 2, "bidirectional": 1},
]
PLAIN, DEEP = STACKS[:2]
X, _, _, WEIGHTS = inputs_for(DEEP)
PARTS = split(WEIGHTS, shapes_of(4, **DEEP))


def part_cases(at, gate, **place):
    rows = slice(3 * gate, 3 * gate + 3)
    yield Case("RecurrentParamGet", [X, WEIGHTS], PARTS[at][rows].reshape(1, 3, -1), **place, **DEEP)
    changed = WEIGHTS.copy()
    part = split(changed, shapes_of(4, **DEEP))[at][rows]
    part[:] = floats(*part.shape, seed=5)
    yield Case("RecurrentParamSet", [X, WEIGHTS, part.ravel()], changed, **place, **DEEP)


def keeps_the_scratch(workspace):
    assert_same(workspace.fetch("out5"), workspace.fetch("in4"), 0)


BACKWARD = [*inputs_for(PLAIN), floats(2 * (3 * 4 + 20 * 5)), floats(3, 2, 5), floats(3, 2, 5)]

CASES = [
    *(
        Case("Recurrent", inputs_for(each), partial(inferred, **each), unchecked="see below", is_test=1, **each)
        for each in STACKS
    ),
    Scenario("RecurrentGradient", BACKWARD, keeps_the_scratch, outputs=names("out", 6), **PLAIN),
    *part_cases(0, 2, param_type="cell_w"),
    *part_cases(6, 3, param_type="output_gate_w", layer=3),
    *part_cases(3, 1, param_type="forget_gate_w", input_type="recurrent", layer=1),
    *part_cases(23, 0, param_type="input_gate_b", input_type="recurrent", layer=5),
    Refusal("Recurrent", inputs_for(PLAIN), "must have 165 items", outputs=5, **PLAIN | {"rnn_mode": "gru"}),
    Refusal("Recurrent", inputs_for(PLAIN), "'skip' is not supported", outputs=5, input_mode="skip", **PLAIN),
    Refusal("RecurrentGradient", [*BACKWARD[:4], floats(9), *BACKWARD[5:]], "must have shape", outputs=4, **PLAIN),
    Refusal("RecurrentParamGet", [X, WEIGHTS], "unknown param_type", param_type="cell", **DEEP),
    Refusal("RecurrentParamSet", [X, WEIGHTS, floats(4)], "must have 3 items", param_type="cell_b", **DEEP),
]

test_case = run_all(CASES)


def trained(inputs, seeded, **arguments):
    """The workspace after a forward and a backward run, and the gradients that the outputs were given."""
    forward = make_operator("Recurrent", names("in", 4), names("out", 5), arguments)
    workspace, net = prepared(forward, inputs)
    net.run()
    seeds = {at: floats(*workspace.fetch(f"out{at}").shape, seed=at) for at in seeded}
    for at, seed in seeds.items():
        workspace.feed(f"seed{at}", seed)
    backward = backward_pass([forward], {f"out{at}": f"seed{at}" for at in seeded}).operators
    workspace.make_net(caffe2_pb2.NetDef(op=backward)).run(2)
    return workspace, seeds


def check_against(reference, inputs, workspace, seeds):
    exact = [array.astype(float) for array in inputs]
    for at, expected in enumerate(reference(*exact)):
        assert_alike(workspace.fetch(f"out{at}"), expected)
    for at, array in enumerate(exact):
        step = 1e-6 * floats(*array.shape, seed=9, dtype=float)
        ahead, behind = (reference(*exact[:at], array + sign * step, *exact[at + 1 :]) for sign in (1, -1))
        slope = sum(np.vdot(seed, ahead[output] - behind[output]) for output, seed in seeds.items()) / 2
        found = workspace.fetch(f"in{at}_grad")
        assert np.vdot(found, step) == pytest.approx(slope, abs=2e-5 * np.linalg.norm(found * step) + 1e-15)


@pytest.mark.parametrize(("seeded", "steps"), [([0], 3), ([0, 1, 2], 4), ([1], 1), ([0, 1, 2], 0)])
@pytest.mark.parametrize("layers", STACKS, ids=str)
def test_the_gradients(layers, seeded, steps):
    inputs = inputs_for(layers, steps)
    check_against(partial(stack, **layers), inputs, *trained(inputs, seeded, **layers))


def test_dropout_comes_between_the_layers_and_repeats_for_a_seed():
    inputs = inputs_for(DEEP, batch=30)
    workspace, seeds = trained(inputs, [0], dropout=0.25, seed=1, **DEEP)
    factors = workspace.fetch("out3")[-2 * 3 * 30 * 6 :].reshape(2, 3, 30, 6)
    assert_same(np.unique(factors), np.array([0, 4 / 3]))
    assert 0.2 < np.mean(factors == 0) < 0.3
    assert not np.array_equal(*factors)
    check_against(partial(stack, factors=factors, **DEEP), inputs, workspace, seeds)
    assert_same(run("Recurrent", inputs, 5, dropout=0.25, seed=1, **DEEP)[0], workspace.fetch("out0"), 0)


def test_threads_do_not_change_the_result(flags):
    results = []
    for threads in (1, 3):
        caffe_lite.set_num_threads(threads)
        workspace, _ = trained(inputs_for(STACKS[2], batch=100), [0], **STACKS[2])
        results.append([workspace.fetch(name) for name in ("out0", "in0_grad", "in3_grad")])
    for one, several in zip(*results):
        assert_same(several, one, 0)
