import numpy as np
from harness import Case, Refusal, f32, run_all

# 4 x 6: two squares of 4, and then 3 x 2 squares of 2.
WIDE = [(0, 0, 3, 3), (2, 0, 5, 3), *((left, top, left + 1, top + 1) for left in (0, 2, 4) for top in (0, 2))]


def regions(shape, boxes, **arguments):
    rois = f32([(image, *box) for image in range(shape[0]) for box in boxes]).reshape(-1, 5)
    return Case("RMACRegions", [np.zeros(shape, np.float32)], rois, **arguments)


CASES = [
    regions((2, 1, 4, 6), WIDE, scales=2),
    regions((1, 2, 6, 4), [(0, 0, 3, 3), (0, 1, 3, 4), (0, 2, 3, 5)], scales=1, overlap=0.75),
    regions((3, 1, 1, 1), [(0, 0, 0, 0)]),
    regions((1, 1, 0, 5), []),
    Refusal("RMACRegions", [f32([[[[0]]]])], "scales must be from 1", scales=0),
]

test_case = run_all(CASES)
