"""Sums and training on two cards."""

import pytest
from harness import floats
from numpy.testing import assert_array_equal
from parallel_models import assert_alike, built, parameters, sgd, train

from caffe_lite.python import core, muji, workspace
from caffe_lite.python import data_parallel_model as dpm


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


def test_the_nccl_operators_leave_each_output_on_its_input_s_card():
    x, y = floats(2, 3), floats(2, 3, seed=1)
    workspace.FeedBlob("x", x, muji.OnGPU(1))
    workspace.FeedBlob("y", y, muji.OnGPU(0))
    workspace.RunOperatorOnce(core.CreateOperator("NCCLReduceScatter", ["x", "y"], ["a", "b"]))
    assert [card_of("a"), card_of("b")] == [1, 0]
    assert_array_equal(workspace.FetchBlobs("ab"), x + y)


@pytest.mark.filterwarnings("ignore::caffe_lite.gpu.FallbackWarning")
@pytest.mark.parametrize(
    ("forms", "options"),
    [
        ((dpm.Parallelize_GPU, dpm.Parallelize_CPU), {"optimizer_builder_fun": sgd, "combine_spatial_bn": True}),
        ((dpm.Parallelize_GPU, dpm.Parallelize_CPU), {"param_update_builder_fun": sgd, "use_nccl": True}),
        ((dpm.Parallelize_GPU_BMUF, dpm.Parallelize_CPU_BMUF), {"param_update_builder_fun": sgd}),
    ],
)
def test_two_cards_train_and_resume_as_two_cpu_devices_do(forms, options, tmp_path):
    found = []
    for parallelize in forms:
        model = built([1, 0], parallelize, **options)
        train(model, range(2))
        saved, file = list(dpm.GetCheckpointParams(model)), {"db": str(tmp_path / "db"), "db_type": "minidb"}
        workspace.RunOperatorOnce(core.CreateOperator("Save", saved, [], absolute_path=1, **file))
        model = built([1, 0], parallelize, **options)
        first = core.DeviceOption(model._device_type, 0)  # where neither the counts nor the first replica belong
        workspace.RunOperatorOnce(core.CreateOperator("Load", [], saved, absolute_path=1, device_option=first, **file))
        dpm.FinalizeAfterCheckpoint(model)
        train(model, range(2, 3))
        found.append(parameters(model, 1))
        if parallelize is forms[0]:
            assert all(str(param).startswith(f"gpu_{card_of(param)}/") for param in model.GetAllParams())
    assert_alike(*found)
