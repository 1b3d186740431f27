import numpy as np
from harness import Case, Refusal, floats, i32, i64, run_all


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(hidden, cell, gates, forget_bias=0):
    i, f, o, g = np.split(gates, 4, 2)
    cell = sigmoid(f + forget_bias) * cell + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(cell), cell


def gru(hidden, gates):
    _, z, g = np.split(gates, 3, 2)
    return (sigmoid(z) * hidden + (1 - sigmoid(z)) * np.tanh(g),)


def cell_case(kind, width, scale=3, sequence_lengths=True, drop_states=False, **arguments):
    step, count, gate_count = (lstm, 2, 4) if kind == "LSTMUnit" else (gru, 1, 3)
    states = [floats(1, 3, width, seed=seed) for seed in range(count)]
    inputs = [*states, scale * floats(1, 3, gate_count * width), *[i32([3, 2, 0])] * sequence_lengths, i32([2])]
    running = np.array([[True], [not sequence_lengths], [not sequence_lengths]])

    def expected(*arrays):
        stepped = step(*arrays[: count + 1], **arguments)
        return tuple(np.where(running, new, 0 if drop_states else old) for new, old in zip(stepped, arrays))

    return Case(kind, inputs, expected, sequence_lengths=sequence_lengths, drop_states=drop_states, **arguments)


def pack(values, lengths):
    packed = np.zeros((max(lengths), len(lengths), *values.shape[1:]), values.dtype)
    for at, run in enumerate(np.split(values, np.cumsum(lengths)[:-1])):
        packed[: len(run), at] = run
    return packed


def unpack(packed, lengths):
    return np.concatenate([packed[:length, at] for at, length in enumerate(lengths)])


def reverse(packed, lengths):
    for at, length in enumerate(lengths):
        packed[:length, at] = packed[:length, at][::-1]
    return packed


def masked(x, anchors, hidden, fill=-np.inf, **arguments):
    inputs = [x] if anchors is None else [x, anchors]
    return Case("SequenceMask", inputs, lambda x, *_: np.where(hidden, fill, x), **arguments)


def sinusoid(positions, size=100, alpha=10000, amplitude=1):
    angles = positions[..., None] / alpha ** (np.arange(size) / size)
    return amplitude * np.where(np.arange(size) % 2, np.cos(angles), np.sin(angles))


ROW, COLUMN = np.ogrid[:4, :6]
ANCHORS = i32([2, 0, 9, -1])
TRIANGLES = {"upper": COLUMN > ROW, "upperdiag": COLUMN >= ROW, "lower": COLUMN < ROW, "lowerdiag": COLUMN <= ROW}

CASES = [
    *(
        case
        for kind in ("LSTMUnit", "GRUUnit")
        for case in (
            cell_case(kind, 19),
            cell_case(kind, 3, drop_states=True),
            cell_case(kind, 32, scale=200, sequence_lengths=False),
        )
    ),
    cell_case("LSTMUnit", 5, forget_bias=1.5),
    Refusal("LSTMUnit", [floats(1, 2, 3)] * 3 + [i32([1, 1]), i32([0])], r"shape \[1, 2, 12\]", outputs=2),
    Refusal("GRUUnit", [floats(1, 2, 1), floats(1, 2, 3), i32([1]), i32([0])], "must have 2 items"),
    Refusal("GRUUnit", [floats(1, 2, 1), floats(1, 2, 3), i32([0])], "takes 4 inputs"),
    Case("PackRNNSequence", [floats(6, 2, 3), i32([2, 0, 3, 1])], pack),
    Case("PackRNNSequence", [i64([[1], [2], [3]]), i32([1, 2])], pack),
    Refusal("PackRNNSequence", [floats(3, 1), i32([2, 2])], "sum to 4"),
    Case("UnpackRNNSequence", [floats(4, 3, 2), i32([2, 0, 3])], unpack),
    Refusal("UnpackRNNSequence", [floats(2, 1, 1), i32([3])], "above the 2 time steps"),
    Case("ReversePackedSegs", [floats(4, 3, 2), i64([4, 0, 3])], reverse),
    Refusal("ReversePackedSegs", [floats(2, 1, 1), i32([3])], "above the 2 time steps"),
    *(masked(floats(4, 6), None, hidden, mode=mode) for mode, hidden in TRIANGLES.items()),
    masked(floats(2, 3, 4, 6), None, COLUMN > ROW, 0, mode="upper", batch=1, axis=3, grad=True),
    masked(floats(2, 2, 2, 3), ANCHORS, (ANCHORS[:, None] <= COLUMN).reshape(2, 2, 2, 3), mode="sequence", axis=2),
    masked(floats(4, 6, 3), ANCHORS, (ANCHORS[:, None] <= COLUMN)[..., None], mode="sequence", repeat_from_axis=-1),
    masked(
        floats(3, 4, 6),
        ANCHORS,
        abs(COLUMN - ANCHORS[:, None]) > 1,
        7,
        mode="window",
        radius=1,
        batch=0,
        axis=2,
        fill_val=7.0,
    ),
    masked(floats(4, 6), i32([0, 16, -9, 3]), abs(COLUMN - i32([[0], [16], [-9], [3]])) > 10, mode="window"),
    Refusal("SequenceMask", [floats(2, 2), i32([1])], "each of the 2 rows", mode="sequence"),
    Refusal("SequenceMask", [floats(2, 2)], "no mode 'above'", mode="above"),
    Refusal("SequenceMask", [floats(2, 2)], "batch must come before axis", mode="upper", batch=1),
    Case("SinusoidPositionEncoding", [i32([[1, 1], [2, 2]])], sinusoid),
    Case(
        "SinusoidPositionEncoding",
        [i64([[0, 5000], [-3, -3]])],
        lambda positions: sinusoid(positions, 7, 50, 2),
        embedding_size=7,
        alpha=50.0,
        amplitude=2.0,
    ),
]

test_case = run_all(CASES)
