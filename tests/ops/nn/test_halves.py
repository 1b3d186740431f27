"""Products and convolutions on float16 tensors."""

import numpy as np
import pytest
from harness import assert_same, floats, needs, run
from nets import Model

FORMS = [
    ("FC", [(9, 40), (7, 40), (7,)], 1, {}),
    ("FCTransposed", [(1, 40), (40, 7), (7,)], 1, {}),
    ("FC", [(0, 40), (7, 40), (7,)], 1, {}),
    ("FCGradient", [(9, 40), (7, 40), (9, 7)], 3, {}),
    ("MatMul", [(5, 9), (5, 3)], 1, {"trans_a": 1}),
    ("BatchMatMul", [(2, 5, 9), (9, 3)], 1, {"broadcast": 1}),
    ("BatchMatMulGradient", [(2, 5, 9), (9, 3), (2, 5, 3)], 2, {"broadcast": 1}),
    ("Conv", [(2, 4, 6, 6), (6, 2, 3, 3), (6,)], 1, {"group": 2, "pad": 1}),
    ("ConvGradient", [(2, 4, 6, 6), (6, 4, 3, 3), (2, 6, 4, 4)], 3, {}),
    ("ConvTranspose", [(2, 4, 3, 3), (4, 5, 2, 2)], 1, {"stride": 2}),
    ("ConvTransposeGradient", [(2, 4, 3, 3), (4, 5, 2, 2), (2, 5, 6, 6)], 3, {"stride": 2}),
]


def sixteenths(*shape, seed=0):
    """Their sums of products are exact in float32, in any order, and mostly not in float16."""
    return (np.round(floats(*shape, seed=seed) * 128) / 16).astype(np.float16)


@pytest.mark.parametrize("kind, shapes, outputs, arguments", FORMS)
def test_the_result_is_the_float32_one_rounded_once(kind, shapes, outputs, arguments):
    arrays = [sixteenths(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    expected = run(kind, [array.astype(np.float32) for array in arrays], outputs, **arguments)
    for got, want in zip(run(kind, arrays, outputs, **arguments), expected, strict=True):
        assert_same(got, want.astype(np.float16), 0)


@pytest.mark.parametrize("first, second", [(np.float16, np.float32), (np.float32, np.float16)])
def test_mixed_dtypes_are_refused(first, second):
    with pytest.raises(RuntimeError, match=f"'in1' .* must be {first.__name__}"):
        run("FC", [np.ones((2, 3), first), np.ones((4, 3), second), np.ones(4, first)])


@needs("FloatToHalf")
def test_a_predictor_keeps_float16_at_any_size():
    m = Model()
    x, (filters, w, b) = (
        m.input(2, 3, 4, 4),
        (m.FloatToHalf(m.weight(*shape)) for shape in [(2, 3, 3, 3), (5, 8), (5,)]),
    )
    y = m.FC(m.Conv(m.FloatToHalf(x), filters), w, b)
    fast, plain = m.predictor(y), m.predictor(y, optimize=False)
    for batch in (2, 9, 1):
        (got,), (want,) = (each.run([floats(batch, 3, 4, 4)]) for each in (fast, plain))
        assert got.dtype == np.float16
        assert_same(got, want, 0)
