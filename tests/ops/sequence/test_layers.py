import numpy as np
import pytest
from harness import Case, Refusal, assert_same, floats, i32, i64, run, run_all

import caffe_lite

GATES = {"RNNLayer": 1, "GRULayer": 3, "LSTMLayer": 4}
USUAL = {"RNNLayer": ["Tanh"], "GRULayer": ["Sigmoid", "Tanh"], "LSTMLayer": ["Sigmoid", "Tanh", "Tanh"]}
FUNCTIONS = {
    "Sigmoid": lambda x, a, b: 1 / (1 + np.exp(-x)),
    "Tanh": lambda x, a, b: np.tanh(x),
    "Relu": lambda x, a, b: np.maximum(x, 0),
    "Affine": lambda x, a, b: a * x + b,
    "LeakyRelu": lambda x, a, b: np.where(x < 0, a * x, x),
    "ThresholdedRelu": lambda x, a, b: np.where(x > a, x, 0),
    "ScaledTanh": lambda x, a, b: a * np.tanh(b * x),
    "HardSigmoid": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "Elu": lambda x, a, b: np.where(x < 0, a * np.expm1(x), x),
    "Softsign": lambda x, a, b: x / (1 + abs(x)),
    "Softplus": lambda x, a, b: np.logaddexp(x, 0),
}
ALPHA, BETA = 0.25, 0.5


def step(
    kind, x, r, states, extra, names, clip=np.inf, linear_before_reset=False, input_forget=False, rounds=False, **_
):
    """One example's new states."""

    def f(which, sums):
        return FUNCTIONS[names[which]](sums if which == 2 else np.clip(sums, -clip, clip), ALPHA, BETA)

    h = states[0]
    if kind == "RNNLayer":
        return [f(0, x + r @ h)]
    if kind == "GRULayer":
        x, r = np.split(x, 3), np.split(r, 3)
        z, reset = f(0, x[0] + r[0] @ h), f(0, x[1] + r[1] @ h)
        recalled = reset * (r[2] @ h + extra) if linear_before_reset else r[2] @ (reset * h) + extra
        return [z * h + (1 - z) * f(1, x[2] + recalled)]
    if rounds and h.any():
        h = np.rint(h * 127 / abs(h).max()) * abs(h).max() / 127
    sums, peeps, c = np.split(x + r @ h, 4), [0] * 3 if extra is None else np.split(extra, 3), states[1]
    enter = f(0, sums[0] + peeps[0] * c)
    c = (1 - enter if input_forget else f(0, sums[2] + peeps[2] * c)) * c + enter * f(1, sums[3])
    return [f(0, sums[1] + peeps[1] * c) * f(2, c), c]


def reference(kind, direction="forward", batch_first=False, sequence_lengths=False, activations=(), **options):
    def compute(gates, r, *others):
        count, (directions, _, width) = 1 + (kind == "LSTMLayer"), r.shape
        gates = gates.swapaxes(0, int(batch_first))
        states, extras = np.array(others[:count]), list(others[count:])
        lengths = extras.pop() if sequence_lengths else [len(gates)] * gates.shape[1]
        y = np.zeros((*gates.shape[:2], directions, width))
        for way, inputs in enumerate(np.split(gates, directions, 2)):
            names = activations[way * len(USUAL[kind]) :] or USUAL[kind]
            for n, length in enumerate(lengths):
                own, extra = states[:, way, n], extras[0][way] if extras else None
                for time in range(length)[:: -1 if way or direction == "reverse" else 1]:
                    own[:] = step(kind, inputs[time, n], r[way], own, extra, names, **options)
                    y[time, n, way] = own[0]
                own *= bool(length or not sequence_lengths)
        return y.swapaxes(0, int(batch_first)), *states

    return compute


def operands(kind, steps, batch, width, lengths=None, peepholes=False, direction="", batch_first=False, **_):
    ways, columns = 1 + (direction == "bidirectional"), GATES[kind] * width
    gates = floats(*((batch, steps) if batch_first else (steps, batch)), ways * columns)
    states = [floats(ways, batch, width, seed=at) for at in range(1 + (kind == "LSTMLayer"))]
    extras = [floats(ways, 3 * width if peepholes else width)] * (peepholes or kind == "GRULayer")
    r = floats(ways, columns, width) / np.float32(width**0.5)
    return [gates, r, *states, *extras, *([] if lengths is None else [lengths])]


def layer(kind, steps, batch, width, lengths=None, peepholes=False, **arguments):
    inputs = operands(kind, steps, batch, width, lengths, peepholes, **arguments)
    if count := len(arguments.get("activations", ())):
        arguments.update(alphas=[ALPHA] * count, betas=[BETA] * count)
    arguments["sequence_lengths"] = lengths is not None
    return Case(kind, inputs, reference(kind, **arguments), terms=1.0, **arguments)


def quantized(steps, batch, width, largest, lengths=None, peepholes=False, **arguments):
    gates, r, *others = operands("LSTMLayer", steps, batch, width, lengths, peepholes, **arguments)
    rng = np.random.default_rng(width)
    levels = rng.integers(-largest, largest + 1, r.shape, np.int16)
    scales = np.float32(rng.uniform(0.5, 1, r.shape[:2]) / largest / width**0.5)
    arguments["sequence_lengths"] = lengths is not None

    def compute(gates, levels, scales, *others):
        return reference("LSTMLayer", rounds=True, **arguments)(gates, levels * scales[..., None], *others)

    return Case("QuantizedLSTMLayer", [gates, levels, scales, *others], compute, terms=1.0, **arguments)


BOTH = {"direction": "bidirectional"}
PLAIN = operands("RNNLayer", 3, 2, 4)
CASES = [
    *(
        case
        for kind in GATES
        for case in (
            layer(kind, 5, 1, 3),
            layer(kind, 3, 1, 83, direction="reverse"),
            layer(kind, 4, 7, 37, **BOTH),
            layer(kind, 2, 101, 2, batch_first=True, **BOTH),
            layer(kind, 4, 4, 17, i32([4, 0, 1, 3]), clip=0.5, **BOTH),
            layer(kind, 3, 2, 16, i64([1, 2]), direction="reverse", batch_first=True),
            layer(kind, 5, 1, 128, **BOTH),
            layer(kind, 0, 2, 3),
            layer(kind, 2, 0, 3),
        )
    ),
    *(layer("RNNLayer", 3, 2, 19, activations=[name]) for name in FUNCTIONS),
    layer("RNNLayer", 3, 2, 5, activations=["Tanh", "LeakyRelu"], **BOTH),
    layer("GRULayer", 4, 3, 21, i32([2, 4, 1]), linear_before_reset=True, **BOTH),
    layer("GRULayer", 4, 1, 70, linear_before_reset=True, activations=["HardSigmoid", "Softsign"]),
    layer("GRULayer", 3, 2, 5, activations=["Sigmoid", "Elu", "HardSigmoid", "Relu"], **BOTH),
    layer("LSTMLayer", 4, 3, 21, i32([2, 4, 1]), peepholes=True, clip=0.7, **BOTH),
    layer("GRULayer", 6, 1, 192, i32([5]), linear_before_reset=True, **BOTH),
    layer("LSTMLayer", 5, 1, 128, i32([4]), peepholes=True, **BOTH),
    layer("LSTMLayer", 4, 2, 5, peepholes=True, input_forget=True),
    layer("LSTMLayer", 3, 2, 18, activations=["HardSigmoid", "Tanh", "Elu", "Sigmoid", "ScaledTanh", "Affine"], **BOTH),
    *(
        case
        for largest in (127, 255)
        for case in (
            quantized(4, 1, 3, largest),
            quantized(3, 1, 131, largest, direction="reverse"),
            quantized(2, 13, 17, largest, batch_first=True, **BOTH),
            quantized(4, 3, 64, largest, i32([4, 0, 2]), peepholes=True, **BOTH),
        )
    ),
    Refusal("QuantizedLSTMLayer", quantized(2, 1, 9, 400).inputs, "levels from -255 to 255", outputs=3),
    Refusal("RNNLayer", [*PLAIN, i32([1, 4])], "'in3': length 4 .* above the 3", outputs=2, sequence_lengths=True),
    Refusal("RNNLayer", [*PLAIN, i32([1, 2])], "don't suit sequence_lengths=0", outputs=2),
    Refusal("RNNLayer", PLAIN, r"must have shape \[2, 4, 4\]", outputs=2, **BOTH),
    Refusal("RNNLayer", [*PLAIN[:2], floats(1, 3, 4)], r"must have shape \[1, 2, 4\]", outputs=2),
    Refusal("RNNLayer", PLAIN, "unsupported activation 'Sin'", outputs=2, activations=["Sin"]),
    Refusal("RNNLayer", PLAIN, "unsupported direction", outputs=2, direction="up"),
]
test_case = run_all(CASES)


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize(
    ("batch", "width", "direction"),
    [(1, 400, "forward"), (1, 256, "forward"), (2, 128, "forward"), (3, 90, "bidirectional"), (9, 200, "reverse")],
)
def test_the_bits_do_not_depend_on_the_threads(kind, batch, width, direction):
    case, before = layer(kind, 6, batch, width, direction=direction), caffe_lite.get_num_threads()
    results = []
    try:
        for threads in (1, 2, 5):
            caffe_lite.set_num_threads(threads)
            results.append(run(kind, case.inputs, 2 + (kind == "LSTMLayer"), **case.arguments))
    finally:
        caffe_lite.set_num_threads(before)
    case.compare(results[0], case.expected())
    for other in results[1:]:
        for got, want in zip(other, results[0]):
            assert_same(got, want, 0)


@pytest.mark.parametrize("item", [0, 1e-40, np.nan, np.inf])
def test_a_strange_hidden_state_stays_within_its_example(item):
    gates, r, scales, hidden, cell = (each.copy() for each in quantized(1, 2, 20, 127).inputs)
    hidden[0, 0] = 0
    (usual,) = run("QuantizedLSTMLayer", [gates, r, scales, hidden, cell], 3)[:1]
    hidden[0, 0, 7] = item
    (y,) = run("QuantizedLSTMLayer", [gates, r, scales, hidden, cell], 3)[:1]
    assert np.isfinite(usual).all()
    np.testing.assert_array_equal(y[:, 1], usual[:, 1])
    np.testing.assert_array_equal(y[:, 0], usual[:, 0] if np.isfinite(item) else np.nan)
