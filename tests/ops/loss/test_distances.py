import numpy as np
from harness import Case, Refusal, f32, floats, run_all

REFERENCES = {
    "DotProduct": lambda x, y: (x * y).sum(1),
    "DotProductWithPadding": lambda x, y: (x * y).sum(1),
    "L1Distance": lambda x, y: np.abs(x - y).sum(1),
    "SquaredL2Distance": lambda x, y: np.square(x - y).sum(1) / 2,
    "CosineSimilarity": lambda x, y: (x * y).sum(1) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1),
}
SHORT, LONG = floats(3, 5), floats(3, 15)


def by_rows(reference):
    return lambda *pair: reference(*(x.reshape(len(x) if x.ndim else 1, -1) for x in pair))


CASES = [
    Case("DotProductWithPadding", [SHORT, LONG], lambda x, y: (x * y[:, :5]).sum(1) + 2 * y[:, 5:].sum(1), pad_value=2),
    Case("DotProductWithPadding", [LONG, SHORT], lambda x, y: (x * np.tile(y, 3)).sum(1), replicate=1),
    Case("DotProductWithPadding", [f32([[1, 2, 3]]), f32([[10, 1]])], f32([12]), replicate=1),
    Case("DotProductWithPadding", [floats(3, 0), LONG], lambda x, y: y.sum(1), pad_value=1),
    *(
        Case(kind, [floats(*shape), floats(*shape, seed=1)], by_rows(reference))
        for kind, reference in REFERENCES.items()
        for shape in [(4, 3, 15), (5,), (), (2, 70_001)]
    ),
    *(Case(kind, [floats(2, 0), floats(2, 0)], f32([0, 0])) for kind in REFERENCES),
    Case("CosineSimilarity", [f32([[0, 0], [1e-7, 0], [3e25, 4e25]]), f32([[1, 0]] * 3)], f32([0, 0.1, 0.6])),
    Refusal("DotProduct", [SHORT, LONG], r"must have shape \[3, 5\]"),
    Refusal("DotProductWithPadding", [SHORT, floats(4, 5)], "same number of rows"),
]

test_case = run_all(CASES)
