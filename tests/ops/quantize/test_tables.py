import numpy as np
from harness import Case, Refusal, f32, floats, i32, i64, integers, run_all, strings

CODES, COEFFICIENTS = integers(9, 3, 47, below=256, dtype=np.uint8), floats(9, 2) * f32([0.01, 1])
LENGTHS, INDICES, WEIGHTS = i32([3, 0, 1, 21]), integers(25, below=9, dtype=np.int64), floats(25)
X, BOOK = floats(4, 3, 13), floats(300)
X[1] = 2


def restored(codes, coefficients):
    scale, bias = coefficients.T.reshape(2, -1, *[1] * (codes.ndim - 1))
    return codes * scale + bias


def quantized(x):
    low, span = x.min((1, 2)), np.ptp(x, (1, 2))
    scale = np.where(span == 0, 1, span / 255)
    return np.rint((x - low[:, None, None]) / scale[:, None, None]).astype(np.uint8), np.stack([scale, low], 1)


def bag_case(reducer, codes):
    def reference(codes, *others):
        *weights, indices, lengths, coefficients = others
        rows = restored(codes, coefficients)[indices]
        rows = (rows.T * weights[0]).T if weights else rows
        bags = np.split(rows, lengths.cumsum()[:-1])
        return np.array([bag.sum(0) / (max(len(bag), 1) if "Mean" in reducer else 1) for bag in bags])

    inputs = [codes, *[WEIGHTS] * ("Weighted" in reducer), INDICES, LENGTHS, COEFFICIENTS]
    return Case(f"SparseLengths{reducer}8BitsRowwise", inputs, reference)


CASES = [
    Case("FloatToRowwiseQuantized8Bits", [X], quantized),
    Case("Rowwise8BitQuantizedToFloat", [CODES, COEFFICIENTS], restored),
    Refusal("Rowwise8BitQuantizedToFloat", [CODES, COEFFICIENTS[1:]], r"must have shape \[9, 2\]"),
    *(bag_case(reducer, CODES) for reducer in ("Sum", "Mean", "WeightedSum", "WeightedMean")),
    bag_case("Sum", CODES[:, 0, :3]),
    Refusal("SparseLengthsSum8BitsRowwise", [CODES, i32([9]), i32([1]), COEFFICIENTS], "index 9 is out of range"),
    Case("ByteWeightDequant", [CODES.ravel()], CODES / 255 * 6 - 3, shape=CODES.shape, terms=1),
    Case("ByteWeightDequant", [strings([b"\0\xff\x33"])], f32([[1, 2, 1.2]]), shape=[1, 3], min=1.0, max=2.0),
    Refusal("ByteWeightDequant", [CODES], "doesn't fill", shape=[2]),
    Refusal("ByteWeightDequant", [strings([b"abc"])], "don't fill", shape=[2]),
    Case(
        "QuantDecode",
        [BOOK, CODES[0], np.uint16([299, 0]), i32([[7, 7]])],
        lambda book, *all_codes: tuple(book[codes] for codes in all_codes),
    ),
    Refusal("QuantDecode", [BOOK, i32([-1])], "code -1 is out of range for 300"),
    Case(
        "SparseLengthsSumSparseLookup",
        [i64([0, 1, 2, 1]), i32([2, 0, 2]), i32([1, -1, 0]), f32([1, 2, 3, 4])],
        (i64([1, 0]), i32([1, 0, 1]), f32([1, 3])),
    ),
    Case("SparseLengthsSumSparseLookup", [i32([4, 2]), i32([2]), i32([0])], (i32([4, 2]), i32([2]))),
    Refusal("SparseLengthsSumSparseLookup", [i32([2]), i32([1]), i32([0, 1])], "index 2 is out of range", outputs=2),
]

test_case = run_all(CASES)
