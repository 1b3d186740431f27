import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caffe_lite.observers import Histogram, HistogramObserver, MinMaxObserver
from caffe_lite.python import workspace


def run_on(net, values):
    workspace.FeedBlob("x", np.array(values, np.float32))
    workspace.RunNet(net)


def test_ranges_grow_over_runs(net):
    observer = net.AddObserver("MinMaxObserver")
    run_on(net, [1, 2])
    run_on(net, [0.5, 1.5])
    assert observer.ranges() == {"y": (0.5, 2), "z": (1, 4), "total": (4, 6)}


def test_a_blob_that_nothing_writes_gets_a_warning(net):
    with pytest.warns(UserWarning, match=r"no operator writes \['zz'\]"):
        net.AddObserver(MinMaxObserver(["z", "zz"]))


def test_ranges_by_channel_of_chosen_blobs(net):
    observer = net.AddObserver(MinMaxObserver(["z"], axis=1))
    workspace.RunNet(net)
    assert list(observer.ranges()) == ["z"]
    assert np.array(observer.ranges()["z"]).tolist() == [[0, 0, 6], [8, 4, 12]]
    with pytest.raises(RuntimeError, match="size of 'z' along axis 1 has changed"):
        run_on(net, [[1]])


@pytest.mark.parametrize("kind", [MinMaxObserver, HistogramObserver])
def test_values_that_are_not_finite_are_counted_apart(net, kind):
    observer = net.AddObserver(kind())
    run_on(net, [1, np.inf, 3])
    run_on(net, [])
    assert observer.ranges()["y"] == (1, 3)
    assert observer.not_finite == {"y": 1, "z": 1, "total": 1}


def test_a_histogram_drops_outliers(net):
    observer = net.AddObserver(HistogramObserver(["y"]))
    run_on(net, [*np.linspace(0, 1, 9999), 100])
    assert observer.ranges()["y"] == (0, 100)
    assert observer.ranges(keep=0.999)["y"].max == pytest.approx(1, abs=0.07)
    assert observer.histograms()["y"].counts.sum() == 10000


BATCHES = st.lists(st.lists(st.floats(allow_nan=False, allow_infinity=False, width=32), min_size=1), min_size=1)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(BATCHES, st.integers(2, 40))
def test_merged_bins_hold_exact_counts(batches, bins):
    histogram = Histogram(bins)
    for batch in batches:
        histogram.add(np.array(batch, np.float32))
    values, edges = np.concatenate(batches), histogram.edges
    assert histogram.counts.tolist() == [((values >= a) & (values < b)).sum() for a, b in itertools.pairwise(edges)]
    assert histogram.range() == (values.min(), values.max())
    if np.ptp(values):
        assert edges[1] - edges[0] <= 2 * np.ptp(values) / (bins - 1)
