import numpy as np
from harness import Case, Refusal, floats, run_all


def one_run(x, hidden, cell, w, r, *biases):
    outputs = []
    for step in x:
        gates = step @ w.T + hidden @ r.T + sum(biases)
        enter, keep, _, show = np.split(1 / (1 + np.exp(-gates)), 4, 1)
        cell = keep * cell + enter * np.tanh(np.split(gates, 4, 1)[2])
        outputs.append(hidden := show * np.tanh(cell))
    return np.array(outputs), hidden, cell


def lstm_case(layers, directions, biased, batch_first):
    def reference(x, hidden, cell, *weights):
        x, parts, lasts = x.swapaxes(0, batch_first), 2 + 2 * biased, []
        for layer in range(layers):
            sides = []
            for at, way in zip(range(layer * directions, (layer + 1) * directions), (1, -1)):
                y, *last = one_run(x[::way], hidden[at], cell[at], *weights[at * parts : (at + 1) * parts])
                sides.append(y[::way])
                lasts.append(last)
            x = np.concatenate(sides, 2)
        return x.swapaxes(0, batch_first), *np.swapaxes(lasts, 0, 1)

    runs, shapes = layers * directions, []
    for run in range(runs):
        shapes += [(20, 6 if run < directions else 5 * directions), (20, 5), *[(20,)] * (2 * biased)]
    shapes = [(3, 7, 6) if batch_first else (7, 3, 6), (runs, 3, 5), (runs, 3, 5), *shapes]
    settings = {"num_layers": layers, "has_biases": biased, "batch_first": batch_first, "bidirectional": directions - 1}
    return Case("InferenceLSTM", [floats(*shape, seed=at) for at, shape in enumerate(shapes)], reference, **settings)


STATE = floats(1, 3, 5)

CASES = [
    lstm_case(1, 1, 1, 0),
    lstm_case(2, 2, 0, 1),
    lstm_case(3, 2, 1, 0),
    Refusal("InferenceLSTM", [STATE] * 4, "take 4 weights, not 1", outputs=3),
    Refusal("InferenceLSTM", [STATE] * 5, r"must have shape \[20, 5\]", outputs=3, has_biases=0),
]

test_case = run_all(CASES)
