import itertools
from functools import partial

import numpy as np
from harness import Case, Refusal, floats, integers, run_all


def running(ufunc, axis, exclusive, reverse, x):
    x = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    totals = ufunc.accumulate(np.concatenate([np.full_like(x[:1], ufunc.identity), x]), dtype=x.dtype)
    return np.moveaxis((totals[:-1] if exclusive else totals[1:])[:: -1 if reverse else 1], 0, axis)


X = floats(3, 4, 5, low=0.5, high=1.5)

CASES = [
    *(
        Case(
            kind,
            [X],
            partial(running, ufunc, axis, exclusive, reverse),
            axis=axis,
            exclusive=exclusive,
            reverse=reverse,
        )
        for kind, ufunc in [("CumSum", np.add), ("CumProd", np.multiply)]
        for axis, exclusive, reverse in itertools.product((1, -1), (0, 1), (0, 1))
    ),
    Case("CumSum", [integers(300, 200, below=9)], partial(running, np.add, 1, 0, 0), axis=1),
    Case("CumSum", [integers(1, 4, below=9, dtype=np.int64)], partial(running, np.add, 0, 0, 1), reverse=1),
    Case("ReduceProd", [X], partial(np.prod, keepdims=True)),
    Case("ReduceProd", [X], partial(np.prod, axis=(2, 0)), axes=[-1, 0], keepdims=0),
    Case("ReduceProd", [integers(3, 4, below=9, dtype=np.int64)], partial(np.prod, axis=1, keepdims=True), axes=[1]),
    Case("ReduceProd", [floats(2, 0)], np.ones(2), axes=[1], keepdims=0),
    Refusal("CumSum", [X], "axis 3 is out of range", axis=3),
    Refusal("ReduceProd", [X], "repeat", axes=[0, -3]),
]

test_case = run_all(CASES)
