import math

import numpy as np
import pytest
from harness import Case, Refusal, f32, floats, i32, i64, integers, run, run_all

REFERENCES = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Asin": np.arcsin,
    "Atan": np.arctan,
    "Cbrt": np.cbrt,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Cube": lambda x: x * x * x,
    "Erf": np.vectorize(math.erf),
    "Exp": np.exp,
    "Floor": np.floor,
    "Log": np.log,
    "Log1p": np.log1p,
    "Negative": np.negative,
    "Reciprocal": np.reciprocal,
    "RoundToEven": np.rint,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Sign": lambda x: np.sign(np.where(np.isnan(x), 0, x)),
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqr": np.square,
    "Sqrt": np.sqrt,
    "Tan": np.tan,
}
EDGES = f32([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, -2])
WIDE = [floats(9, dtype=np.float64), i32([-1290, 0, 7]), i64([-(2**20), 0, 2**21 - 1])]

CASES = [
    *(Case(kind, [floats(3, 7, low=-3, high=3)], reference) for kind, reference in REFERENCES.items()),
    *(Case(kind, [x], REFERENCES[kind]) for kind in ("Cube", "Negative", "Sign") for x in WIDE),
    Case("Negative", [i64([2**62 + 1, -(2**63)])], i64([-(2**62) - 1, -(2**63)])),
    Case("Sqrt", WIDE[:1], np.sqrt, tolerance=1e-15),
    *(
        case
        for x in (EDGES, EDGES.astype(np.float64))
        for case in (
            Case("Scale", [x], lambda x: x * -1.5, scale=-1.5),
            Case("ReplaceNaN", [x], lambda x: np.where(np.isnan(x), 3, x), value=3.0),
            Case("IsNaN", [x], np.isnan(x).astype(np.uint8)),
        )
    ),
    Case("Clip", [EDGES], lambda x: np.clip(x, -1, 0.75), min=-1.0, max=0.75),
    Case("Clip", [floats(9)], lambda x: np.maximum(x, 0), min=0),
    Case("Clip", [floats(3)], f32([-1, -1, -1]), min=1.0, max=-1.0),
    Case("Logit", [EDGES], lambda x: -np.log(1 / np.clip(x, 0.125, 0.875) - 1), eps=0.125),
    Case("Logit", [f32([0, 0.25])], -np.log([1e6 - 1, 3])),
    Case("Not", [integers(300, below=2, dtype=bool)], np.logical_not),
    *(
        Case("Mod", [x], reference(x, divisor), divisor=divisor, sign_follow_divisor=follows)
        for x in (i32([-7, -6, 0, 5, 2**31 - 1]), i64([-7, 5, 2**62 + 1]))
        for divisor in (3, -3)
        for follows, reference in enumerate([np.fmod, np.mod])
    ),
    Case("Mod", [i32([-(2**31)])], i32([0]), divisor=-1),
    Case("NegateGradient", [i64([1, -2])], i64([1, -2])),
    Case("NanCheck", [floats(2, 3), EDGES], floats(2, 3)),
    Case("EnforceFinite", [floats(2, 3)], ()),
    Case("NanCheck", [np.array([1e300, -1e308])], np.array([1e300, -1e308]), unchecked="a step would overflow"),
    Refusal("EnforceFinite", [np.array([1e300, -np.inf])], "item 1 is NaN or infinite", outputs=0),
    Refusal("NanCheck", [f32([0, 1, np.inf])], "item 2 is NaN or infinite"),
    Refusal("EnforceFinite", [f32([0, np.nan])], "'in0': item 1 is NaN or infinite", outputs=0),
    Refusal("Mod", [i32([1])], "must not be zero", divisor=0),
    Refusal("Mod", [i32([1])], "out of range", divisor=2**31),
    Refusal("Logit", [floats(2)], "below 0.5", eps=0.5),
    Refusal("Sqrt", [i32([4])], "must be float32 or float64"),
    Refusal("Not", [i32([1])], "must be bool"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("kind", REFERENCES)
def test_accurate_to_a_few_units_in_the_last_place_over_all_floats(kind):
    any_bits = np.random.default_rng(0).integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    near_zeros = f32(np.arange(-6000, 6000) * np.pi / 2)
    halves = f32([2**22 + 0.5, -(2**23) + 0.5, 2**23 + 1, 89.4, -89.4])
    x = np.concatenate([EDGES, any_bits, near_zeros, halves, *(floats(9000, low=-k, high=k) for k in (1, 5, 90))])
    with np.errstate(all="ignore"):
        want = REFERENCES[kind](x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(run(kind, [x])[0], want, rtol=5e-7, atol=1e-44)
