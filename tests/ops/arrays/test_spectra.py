from functools import partial

import numpy as np
from harness import Case, Refusal, f32, floats, i64, run_all


def transformed(function, x, length=None):
    y = function(x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0], length and int(length))
    return np.stack([y.real, y.imag], -1) if np.iscomplexobj(y) else y[..., None]


FORMS = [(np.fft.fft, 2, 0, 0), (np.fft.ifft, 2, 1, 0), (np.fft.rfft, 1, 0, 1), (np.fft.irfft, 2, 1, 1)]
MEL_INPUTS = [i64(2), i64(14), i64(1500), f32(0), f32(700)]

CASES = [
    *(
        Case(
            "DFT", inputs, partial(transformed, function), tolerance=1e-12, terms=1, inverse=inverse, onesided=onesided
        )
        for function, parts, inverse, onesided in FORMS
        for inputs in [
            *([floats(lines, n, parts, dtype=float)] for lines, n in [(1, 2), (5, 64), (3, 90), (2, 67), (6, 134)]),
            *([floats(2, 3, 6, parts, dtype=float), i64(length)] for length in (1, 5, 15)),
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
