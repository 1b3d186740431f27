import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i32, i64, integers, run, run_all, run_definition

from caffe_lite.proto.arguments import make_operator

# The stem of the operators' names, the bits of a code, the dtype of the scale and bias, and the word for float16.
LAYOUTS = [
    ("Fused8BitRowwiseQuantized", 8, np.float32, "HalfFloat"),
    ("Fused8BitRowwiseQuantizedHalfScaleBias", 8, np.float16, "HalfFloat"),
    ("Fused4BitRowwiseQuantized", 4, np.float16, "Half"),
    ("Fused2BitRowwiseQuantized", 2, np.float16, "Half"),
]
COEFFICIENTS = {8: np.float32, 4: np.float16, 2: np.float16}
LENGTHS = i32([3, 0, 1, 21])


def fuse(x, bits, coefficient):
    x, top = x.astype(np.float32), np.float32(2**bits - 1)
    low = x.min(-1, keepdims=True).astype(coefficient)
    span = x.max(-1, keepdims=True) - low
    scale = (span / top).astype(coefficient)
    if coefficient == np.float16:
        scale[scale == 0] = 1
    factor = 1 / f32(scale) if coefficient == np.float16 else top / (span + np.float32(1e-8))
    codes = np.rint((x - low) * factor).clip(0, top).astype(int).reshape(*x.shape[:-1], -1, 8 // bits)
    packed = (codes << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)
    return np.concatenate([packed, scale.view(np.uint8), low.view(np.uint8)], -1)


def unfuse(fused, bits, coefficient):
    end = 2 * np.dtype(coefficient).itemsize
    scale, bias = np.split(fused[..., -end:].copy().view(coefficient).astype(float), 2, -1)
    codes = fused[..., :-end, None] >> np.arange(0, 8, bits) & 2**bits - 1
    return codes.reshape(*fused.shape[:-1], -1) * scale + bias


def conversion_cases(stem, bits, coefficient, half):
    for word, dtype, tolerance in ("Float", np.float32, 1e-6), (half, np.float16, 1e-3):
        x = floats(2, 3, 44, dtype=dtype)
        x[0, 0], x[0, 1] = 2, np.abs(x[0, 1]) * (x[0, 1] > 0)
        fused = fuse(x, bits, coefficient)
        yield Case(f"{word}To{stem}", [x], fused)
        yield Case(
            f"{stem}To{word}",
            [fused],
            unfuse(fused, bits, coefficient).astype(dtype),
            tolerance=tolerance,
            terms=abs(x.min(-1, keepdims=True)),
        )


def bag_case(bits, reducer, mapping=None, width=44, lengths=LENGTHS):
    table = fuse(floats(7, width), bits, COEFFICIENTS[bits])
    indices = integers(int(lengths.sum()), below=7, dtype=np.int64 if reducer == "Sum" else np.int32)
    weights = [floats(len(indices))] * (reducer == "WeightedSum")
    rows = np.vstack([unfuse(table, bits, COEFFICIENTS[bits]), np.zeros(width)])
    rows = rows[indices if mapping is None or len(mapping) == 1 else mapping[indices]]
    bags = np.split(rows * weights[0][:, None] if weights else rows, lengths.cumsum()[:-1])
    expected = np.array([bag.sum(0) / (max(len(bag), 1) if reducer == "Mean" else 1) for bag in bags])
    kind = f"Fused{bits}BitRowwise" if mapping is None else f"{bits}BitRowwiseSparse"
    inputs = [table, *weights, indices, lengths, *([] if mapping is None else [mapping])]
    terms = 1 if reducer == "Mean" else np.sqrt(lengths)[:, None]  # each row's bias is near -1
    return Case(f"SparseLengths{reducer}{kind}", inputs, expected, terms=terms)


def fake_cases(bits):
    for word, dtype in ("Float", np.float32), ("Half", np.float16):
        x = floats(5, 44, dtype=dtype)
        narrow = fuse(x, bits, np.float16)
        codes = (narrow[:, :-4, None] >> np.arange(0, 8, bits) & 2**bits - 1).reshape(x.shape).astype(np.uint8)
        coefficients = f32(narrow[:, -4:].copy().view(np.float16)).view(np.uint8)
        yield Case(f"{word}ToFused{bits}BitFakeRowwiseQuantized", [x], np.hstack([codes, coefficients]))


TABLE = fuse(floats(3, 21), 8, np.float32)
CASES = [
    *fake_cases(2),
    *fake_cases(4),
    *(case for layout in LAYOUTS for case in conversion_cases(*layout)),
    *(
        bag_case(bits, reducer, mapping)
        for bits in COEFFICIENTS
        for reducer in ("Sum", "WeightedSum", "Mean")
        for mapping in (None, i32([6, -1, 0, 0, -1, 2, 1]))
    ),
    *(bag_case(4, reducer, width=268) for reducer in ("Sum", "WeightedSum", "Mean")),
    bag_case(4, "Mean", i32([0])),
    Case("FloatToFused4BitRowwiseQuantized", [f32([1, 2, 3, 4])], np.uint8([80, 250, 102, 50, 0, 60])),
    Case("FloatToFused8BitRowwiseQuantized", [floats(2, 0)], np.zeros((2, 8), np.uint8)),
    Case("GatherFused8BitRowwise", [TABLE, i64([2, 0, 2])], unfuse(TABLE, 8, np.float32)[[2, 0, 2]]),
    Refusal("GatherFused8BitRowwise", [TABLE, i32([3])], "index 3 is out of range for 3 rows"),
    Refusal("FloatToFused2BitRowwiseQuantized", [floats(2, 6)], "multiple of 4"),
    Refusal("Fused8BitRowwiseQuantizedToFloat", [TABLE[:, :7]], "too short"),
    Refusal("SparseLengthsSumFused4BitRowwise", [TABLE[:, :3], i32([0]), i32([1])], "too short"),
    Refusal("SparseLengthsSumFused8BitRowwise", [TABLE, i32([-1]), i32([1])], "index -1 is out of range"),
    Refusal("SparseLengthsSum8BitRowwiseSparse", [TABLE, i32([2]), i32([1]), i32([0, 1])], "index 2 is out of range"),
    Refusal("SparseLengthsSum8BitRowwiseSparse", [TABLE, i32([1]), i32([1]), i32([0, 5])], "index 5 is out of range"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("bits", COEFFICIENTS)
def test_rows_of_every_width(bits):
    stem = f"Fused{bits}BitRowwiseQuantized"
    for width in [*range(8 // bits, 70, 8 // bits), 128, 252, 1028]:
        x = floats(5, width)
        (fused,) = run(f"FloatTo{stem}", [x])
        assert_same(fused, fuse(x, bits, COEFFICIENTS[bits]))
        assert_same(run(f"{stem}ToFloat", [fused])[0], unfuse(fused, bits, COEFFICIENTS[bits]), scale=1)
        for reducer in "Sum", "WeightedSum", "Mean":
            case = bag_case(bits, reducer, width=width)
            case.compare(run(case.kind, case.inputs), case.expected())


@pytest.mark.parametrize("bits", COEFFICIENTS)
def test_a_long_bag_keeps_its_precision(bits):
    x = floats(50000, 16)
    table = fuse(x - x.mean(0), bits, COEFFICIENTS[bits])
    (got,) = run(f"SparseLengthsSumFused{bits}BitRowwise", [table, np.arange(len(x)), i32([len(x)])])
    np.testing.assert_allclose(got[0], unfuse(table, bits, COEFFICIENTS[bits]).sum(0), atol=0.02)


@pytest.mark.parametrize("bits", COEFFICIENTS)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_an_item_that_is_not_finite_shows_in_its_row_alone(bits, value):
    x = floats(41, 40)
    x[range(40), range(40)] = value
    (restored,) = run(f"Fused{bits}BitRowwiseQuantizedToFloat", run(f"FloatToFused{bits}BitRowwiseQuantized", [x]))
    assert np.isnan(restored[:40]).all()
    assert np.isfinite(restored[40]).all()


@pytest.mark.parametrize("bits", [2, 4])
def test_the_greedy_engine_lowers_the_error(bits):
    x = floats(40, 100)
    x[0] = 3
    definition = make_operator(f"FloatToFused{bits}BitRowwiseQuantized", ["x"], ["y"])
    definition.engine = "GREEDY"
    greedy, plain = (
        np.square(unfuse(fused, bits, np.float16) - x).sum(1)
        for fused in (run_definition(definition, [x])[0], fuse(x, bits, np.float16))
    )
    assert np.all(greedy <= plain * 1.0001)
    assert greedy.sum() < 0.99 * plain.sum()
