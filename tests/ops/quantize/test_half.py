import numpy as np
from harness import Case, Refusal, f32, floats, run_all

EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)
EXTREMES = np.tile(f32([1e6, -1e6, np.inf, np.nan, 65519, 3e-8, 1 + 2**-11]), 5)

CASES = [
    Case("FloatToHalf", [floats(3, 37)], lambda x: x.astype(np.float16), tolerance=0, unchecked="a staircase"),
    Case("FloatToHalf", [EXTREMES], lambda x: x.astype(np.float16), tolerance=0),
    Case("FloatToHalf", [EXTREMES], lambda x: x.clip(-65504, 65504).astype(np.float16), tolerance=0, clip=1),
    Case("HalfToFloat", [EVERY_HALF[~np.isnan(EVERY_HALF)]], lambda x: x.astype(np.float32), tolerance=0),
    Refusal("HalfToFloat", [floats(2)], "must be float16"),
]

test_case = run_all(CASES)
