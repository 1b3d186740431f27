import numpy as np
import pytest
from harness import assert_alike

from caffe_lite.python import core, workspace
from caffe_lite.python.modeling.compute_histogram_for_blobs import ComputeHistogramForBlobs
from caffe_lite.python.modeling.compute_norm_for_blobs import ComputeNormForBlobs
from caffe_lite.python.modeling.compute_statistics_for_blobs import ComputeStatisticsForBlobs
from caffe_lite.python.modeling.get_entry_from_blobs import GetEntryFromBlobs

X = np.int32([[-2, 0, 1], [3, 1, 5]])
BUCKETS = {"num_buckets": 2, "lower_bound": 0, "upper_bound": 4}


@pytest.mark.parametrize(
    ("kind", "options", "name", "expected"),
    [
        (ComputeNormForBlobs, {}, "x_l2_norm", [40]),
        (ComputeNormForBlobs, {"p": 1, "compute_averaged_norm": True}, "x_averaged_l1_norm", [2]),
        (ComputeNormForBlobs, {"row_index": 0}, "x_row_0_l2_norm", [5]),
        (ComputeStatisticsForBlobs, {}, "x_summary", [-2, 5, X.mean(), X.std(ddof=1)]),
        (ComputeHistogramForBlobs, BUCKETS, "x_curr_normalized_hist", np.array([1, 3, 1, 1]) / 6),
        (
            ComputeHistogramForBlobs,
            BUCKETS | {"accumulate": True},
            "x_acc_normalized_hist",
            np.array([1, 9, 1, 1]) / 12,
        ),
        (GetEntryFromBlobs, {"i1": 1, "i2": 2}, "x_1_2", [[5]]),
        (GetEntryFromBlobs, {"i2": -1}, "x_0_all", X[:1]),
    ],
)
def test_a_measurement_is_stored_recorded_and_printed(kind, options, name, expected, capfd):
    workspace.ResetWorkspace()
    net = core.Net("net")
    net.AddExternalInput("x")
    monitor = kind(["x"], 2, **options)
    monitor(net, modify_output_record=True)
    workspace.CreateNet(net, input_blobs=["x"])
    for x in (0 * X, X):
        workspace.FeedBlob("x", x)
        workspace.RunNet(net)
    assert_alike(workspace.FetchBlob(net.output_record()[name]()), np.array(expected, float))
    assert name.endswith(monitor.field_name_suffix())
    assert "".join(capfd.readouterr()).count(name) == 1


def test_a_blob_must_be_in_the_net():
    with pytest.raises(AssertionError, match="does not define blob 'x'"):
        ComputeNormForBlobs(["x"], 1)(core.Net("net"))
