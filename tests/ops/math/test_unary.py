import numpy as np
from harness import Case, f32, run_all

CASES = [Case("Clip", [f32([np.nan, -2, 0.5, 2])], lambda x: np.clip(x, -1, 1), min=-1.0, max=1.0)]

test_case = run_all(CASES)
