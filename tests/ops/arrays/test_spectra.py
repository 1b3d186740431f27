from functools import partial

import numpy as np
from harness import Case, Refusal, f32, floats, i64, run, run_all


def transformed(function, x, length=None):
    y = function(x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0], length and int(length))
    return np.stack([y.real, y.imag], -1) if np.iscomplexobj(y) else y[..., None]


FORMS = [
    *((np.fft.fft, parts, 0, 0) for parts in (1, 2)),
    *((np.fft.ifft, parts, 1, 0) for parts in (1, 2)),
    (np.fft.rfft, 1, 0, 1),
    (np.fft.irfft, 2, 1, 1),
]
SIZES = [(1, 2), (5, 64), (3, 90), (2, 67), (6, 134), (1, 1024), (17, 244), (2, 1155)]
MEL_INPUTS = [i64(2), i64(14), i64(1500), f32(0), f32(700)]

CASES = [
    *(
        Case(
            "DFT", inputs, partial(transformed, function), tolerance=1e-12, terms=1, inverse=inverse, onesided=onesided
        )
        for function, parts, inverse, onesided in FORMS
        for inputs in [
            *([floats(lines, n, parts, dtype=float)] for lines, n in SIZES),
            *([floats(2, 3, n, parts, dtype=float), i64(length)] for n in (6, 7) for length in (1, 4, 5, 15, 16)),
        ]
    ),
    Case("DFT", [floats(9, 400, 1)], partial(transformed, np.fft.fft), terms=1e-6),
    # The corners are at 0, 132, 290 and 477 Hz, and a bin is 100 Hz wide.
    Case("MelWeightMatrix", MEL_INPUTS, np.array([[0, 1, 0, 0, 0, 0, 0, 0], [0, 0, 1, 0.5, 0, 0, 0, 0]]).T),
    Refusal("DFT", [floats(4, 3)], "must be 1 for real numbers"),
    Refusal("DFT", [floats(4, 2)], "two sides", onesided=1),
    Refusal("DFT", [floats(4, 2), i64(0)], "length of 0"),
    Refusal("MelWeightMatrix", [*MEL_INPUTS[:3], f32(9), f32(1)], "cannot be from 9.0 to 1.0"),
]

test_case = run_all(CASES)


def test_each_signal_is_transformed_by_itself():
    x = floats(9, 64, 1).copy()
    (usual,) = run("DFT", [x], onesided=1)
    x[2, 5], x[3] = np.nan, 0
    (y,) = run("DFT", [x], onesided=1)
    assert not y[3].any() and not usual[:, [0, -1], 1].any()
    np.testing.assert_array_equal(np.delete(y, [2, 3], 0), np.delete(usual, [2, 3], 0))
