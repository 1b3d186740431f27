import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i64, run, run_all

X, Y = floats(7, 9, low=-2, high=5), floats(30, seed=1)


def histogram_case(inputs, bins, *, logarithmic=False, start=0.5, magnitudes=False):
    def reference(*arrays):
        values = np.concatenate(arrays, axis=None)
        values = np.abs(values) if magnitudes else values
        values = np.maximum(values, start) if logarithmic else values
        end = values.max() + 1e-4 * np.ptp(values)
        edges = (np.geomspace if logarithmic else np.linspace)(values.min(), end, bins + 1)
        return edges, np.append(np.histogram(values, edges)[0], 0)

    arguments = {"bin_spacing": "logarithmic" if logarithmic else "linear", "logspace_start": start, "abs": magnitudes}
    return Case("SelfBinningHistogram", inputs, reference, num_bins=bins, **arguments)


CASES = [
    histogram_case([X, Y], 5),
    histogram_case([X.astype(float)], 1, magnitudes=True),
    histogram_case([X, Y[:0]], 8, logarithmic=True),
    Case("SelfBinningHistogram", [f32([3, 3])], (f32([3, 3, 3]), i64([2, 0, 0])), num_bins=2),
    Case("SelfBinningHistogram", [f32([])], (f32([0, 0]), i64([0, 0])), num_bins=1),
    Refusal("SelfBinningHistogram", [f32([1, np.nan])], "item 1 is not finite", outputs=2, num_bins=2),
    Refusal("SelfBinningHistogram", [X], "must be positive", outputs=2, num_bins=0),
    Case("Quantile", [X, Y], lambda x, y: np.sort(np.abs(np.r_[x.ravel(), y]))[27:28], quantile=0.3),
    Case("Quantile", [f32(range(10, 0, -1))], f32([1]), quantile=0.1),
    Case("Quantile", [np.array([2, -0.5, -7])], np.array([-7.0]), quantile=0.0, abs=False),
    Refusal("Quantile", [f32([])], "no values", quantile=0.5),
    Refusal("Quantile", [X], "from 0 to 1", quantile=1.5),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("spacing", ["linear", "logarithmic"])
@pytest.mark.parametrize("values", [1e6 + floats(50), f32([-3e38, 1, 3e38]), np.array([-1e308, 1, 1.7e308]), X**8])
def test_each_value_lies_in_its_bin_whatever_the_rounding(values, spacing):
    edges, counts = run("SelfBinningHistogram", [values], 2, num_bins=100, bin_spacing=spacing)
    assert np.all(edges[:-1] <= edges[1:])
    bins = np.searchsorted(edges, np.maximum(values.ravel(), edges[0]), side="right") - 1
    assert_same(counts, np.bincount(bins, minlength=101))
    assert counts[-1] == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_quantiles_are_order_statistics(dtype):
    values = (floats(64, dtype=dtype) ** 9).repeat(2)
    for rank in range(1, 129, 9):
        assert run("Quantile", [values], quantile=rank / 128, abs=False)[0] == np.sort(values)[rank - 1]
