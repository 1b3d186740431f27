import numpy as np
from harness import Case, Refusal, floats, run_all

X = floats(2, 3, 4, 6)


def padded(x, top, left, bottom, right, mode="constant", **options):
    return np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)], mode, **options)


def in_blocks(x, block):
    return np.concatenate([x[:, :, i::block, j::block] for i in range(block) for j in range(block)])


def pad_cases(x, pads, mode):
    y = padded(x, *pads, mode)
    yield Case("PadImage", [x], y, mode=mode, **dict(zip(("pad_t", "pad_l", "pad_b", "pad_r"), pads)))
    yield Case("PadImage", [np.moveaxis(x, 1, -1)], np.moveaxis(y, 1, -1), mode=mode, pads=pads, order="NHWC")


def block_cases(pads, block, **arguments):
    y = in_blocks(padded(X, *pads), block)
    yield Case("SpaceToBatch", [X], y, **arguments)
    yield Case("BatchToSpace", [y], X, **arguments)


CASES = [
    *(
        case
        for mode in ("constant", "edge", "reflect")
        for x, pads in [
            (X, [1, 2, 3, 0]),
            (X, [9, 13, 4, 6]),
            (floats(2, 2, 1, 1), [1, 0, 2, 1]),
            (floats(1, 3, 150, 301), [4] * 4),
        ]
        for case in pad_cases(x, pads, mode)
    ),
    Case("PadImage", [X], padded(X, 2, 2, 2, 2, constant_values=7), pad=2, value=7.0),
    Case("PadImage", [X], padded(X, 0, 0, 1, 0, "edge")[:, :, 1:, 2:-1], pads=[-1, -2, 1, -1], mode="edge"),
    Case("PadImage", [X[..., :0]], np.ones((2, 3, 6, 2)), pad=1, value=1.0),
    *block_cases([0] * 4, 2),
    *block_cases([1] * 4, 2, pad=1),
    *block_cases([2, 1, 0, 2], 3, block_size=3, pad=2, pad_l=1, pad_b=0),
    Refusal("PadImage", [X], "mode must be", mode="wrap"),
    Refusal("PadImage", [X], "crops more than there is", pad=-3),
    Refusal("PadImage", [X], "too large", pad=2**40),
    Refusal("PadImage", [X[..., :0]], "no pixels", pad=1, mode="reflect"),
    Refusal("SpaceToBatch", [X], "not a multiple of block_size 3", block_size=3),
    Refusal("SpaceToBatch", [X], "order must be NCHW", order="NHWC"),
    Refusal("BatchToSpace", [X], "batch size, 2, is not a multiple"),
]

test_case = run_all(CASES)
