import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, prepared, run, run_all

from caffe_lite.proto.arguments import make_operator

QUANTIZE, RESTORE = "FloatToFusedRandRowwiseQuantized", "FusedRandRowwiseQuantizedToFloat"
BITS = [1, 2, 4, 8]


def nearest(x, bits):
    """The quantized bytes, and the values that they stand for."""
    low, high = x.min(1, keepdims=True), x.max(1, keepdims=True)
    gap = (high - low) / np.float32(2**bits - 1)
    codes = np.rint((x - low) * (1 / (gap + np.float32(1e-8)))).astype(int)
    unused = -x.shape[1] % (8 // bits)
    planes = np.pad(codes, [(0, 0), (0, unused)]).reshape(len(x), 8 // bits, -1)
    packed = (planes << np.arange(0, 8, bits)[:, None]).sum(1)
    parts = [np.tile([bits, unused], (len(x), 1)), low.view(np.uint8), high.view(np.uint8), packed]
    return np.hstack(parts).astype(np.uint8), codes * gap + low


def with_byte(quantized, row, column, value):
    changed = quantized.copy()
    changed[row, column] = value
    return changed


X = floats(3, 77)
QUANTIZED = nearest(X, 2)[0]
CASES = [
    *(Case(QUANTIZE, [X], nearest(X, bits)[0], bitwidth=bits, random=0) for bits in BITS),
    *(Case(RESTORE, [nearest(X, bits)[0]], nearest(X, bits)[1]) for bits in BITS),
    Case(QUANTIZE, [f32([[0, 1, 2, 3, 3]])], np.uint8([[2, 3, 0, 0, 0, 0, 0, 0, 64, 64, 56, 13]]), bitwidth=2),
    Case(QUANTIZE, [floats(1, 0)], np.uint8([[8] + [0] * 9])),
    Case(RESTORE, [np.uint8([[8] + [0] * 9])], floats(1, 0)),
    Refusal(QUANTIZE, [X], "bitwidth must be 1, 2, 4 or 8", bitwidth=3),
    Refusal(RESTORE, [QUANTIZED[:, :9]], "too short"),
    Refusal(RESTORE, [with_byte(QUANTIZED, 0, 0, 0)], "header is invalid"),
    Refusal(RESTORE, [with_byte(QUANTIZED, 0, 1, 4)], "header is invalid"),
    Refusal(RESTORE, [with_byte(QUANTIZED, 2, 0, 1)], "row 2 has another layout"),
]

test_case = run_all(CASES)


def seeded_runs(x, bits, seed, runs=1):
    definition = make_operator(QUANTIZE, ["x"], ["y"], {"bitwidth": bits})
    definition.device_option.random_seed = seed
    workspace, net = prepared(definition, [x])
    for _ in range(runs):
        net.run()
        yield workspace.fetch("y")


@pytest.mark.parametrize("bits", BITS)
def test_rows_of_every_width(bits):
    for width in [*range(1, 40), 513, 4097, 4103]:
        x = floats(2, width)
        quantized, values = nearest(x, bits)
        assert_same(run(QUANTIZE, [x], bitwidth=bits, random=0)[0], quantized)
        assert_same(run(RESTORE, [quantized])[0], values, scale=abs(x.min(1, keepdims=True)))


@pytest.mark.parametrize("bits", BITS)
@pytest.mark.parametrize("magnitude", [1, 1e-9])
def test_rounding_is_to_a_neighbour_unbiased_and_independent(bits, magnitude):
    row, draws = floats(150) * np.float32(magnitude), 4000
    (restored,) = run(RESTORE, list(seeded_runs(np.tile(row, (draws, 1)), bits, 1)))
    errors = (restored.astype(float) - row) / (np.ptp(row) / (2**bits - 1))
    noise = 0.5 / np.sqrt(draws)
    assert np.abs(errors).max() < 1.001
    assert np.abs(errors.mean(0)).max() < 5 * noise
    assert abs(errors.mean()) < 5 * noise / np.sqrt(len(row))
    assert np.abs(np.triu(errors.T @ errors / draws, 1)).max() < 5 * noise / 2


def test_a_long_row_repeats_no_draws():
    x = np.full((1, 8192), 0.5, np.float32)
    x[0, :2] = 0, 1
    (restored,) = run(RESTORE, list(seeded_runs(x, 1, 0)))
    spectrum = np.abs(np.fft.rfft(2 * restored[0] - 1)) ** 2
    assert np.abs(np.fft.irfft(spectrum)[1:]).max() < 5 * np.sqrt(2 * x.size)


def test_a_seed_fixes_the_draws_of_each_run():
    first, second = seeded_runs(X, 2, 7, runs=2)
    assert_same(np.array(list(seeded_runs(X, 2, 7, runs=2))), np.array([first, second]))
    assert (first != second).any()
    assert (first != next(seeded_runs(X, 2, 8))).any()
