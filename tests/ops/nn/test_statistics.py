import numpy as np
from harness import Case, Refusal, floats, run_all


def channel_cases(x, order):
    values = np.moveaxis(x.astype(float), 1 if order == "NCHW" else -1, 0)
    values = values.reshape(len(values), -1)
    yield Case("ChannelStats", [x], (values.sum(1), (values**2).sum(1)), order=order)
    yield Case("BatchMoments", [x], (values.mean(1), (values**2).mean(1)), order=order)


X = floats(3, 5, 7)

CASES = [
    *(
        case
        for x in (X, floats(1, 3, 40, 41), floats(4, 6))
        for order in ("NCHW", "NHWC")
        for case in channel_cases(x, order)
    ),
    Case("BatchMoments", [X[:0]], (np.zeros(5), np.zeros(5))),
    Case("LpNorm", [X], lambda x: np.sum(x * x).reshape(1)),
    Case("LpNorm", [X], lambda x: np.mean(abs(x)).reshape(1), p=1, average=1),
    Case("LpNorm", [X[:0]], np.zeros(1)),
    Refusal("ChannelStats", [floats(3)], "at least 2 dimensions", outputs=2),
    Refusal("LpNorm", [X], "p must be 1 or 2", p=3),
    Refusal("LpNorm", [X[:0]], "no items to average", average=1),
]

test_case = run_all(CASES)
