"""Sums and training on two cards."""

import pytest
from harness import floats
from numpy.testing import assert_array_equal

from caffe_lite.python import core, muji, workspace


@pytest.fixture(autouse=True)
def _two_cards(device):
    if workspace.NumGpuDevices() < 2:
        pytest.skip("it needs two GPUs")
    workspace.ResetWorkspace()
    yield
    workspace.ResetWorkspace()


def card_of(blob):
    return int(workspace.Workspace.current.runtime.get_blob(str(blob)).get().device.partition(":")[2])


@pytest.mark.parametrize("affix", ["", "_reduced"])
@pytest.mark.parametrize("gpus", [[1], [0, 1], [1, 0, 1]])
def test_muji_leaves_the_sum_on_each_card(gpus, affix):
    values = {f"x{index}": floats(3, 2, seed=index) for index in range(len(gpus))}
    for (name, value), gpu in zip(values.items(), gpus):
        workspace.FeedBlob(name, value, muji.OnGPU(gpu))
    net = core.Net("sum")
    sums = muji.Allreduce(net, list(values), affix, gpus)
    workspace.RunNetOnce(net)
    assert sums == [name + affix for name in values]
    assert list(map(card_of, sums)) == gpus
    for blob in sums:
        assert_array_equal(workspace.FetchBlob(blob), sum(values.values()))
