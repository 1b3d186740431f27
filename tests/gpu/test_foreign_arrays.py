"""Other libraries' arrays that are on a GPU, as inputs."""

import sys
from contextlib import contextmanager
from types import SimpleNamespace

import models
import numpy as np
import pytest
from harness import assert_alike, floats
from nets import Model

import caffe_lite
from caffe_lite import Tensor, gpu
from caffe_lite.ops.execution.devices import move_net, option_for
from caffe_lite.runtime.workspace import Workspace

X = floats(3, 20)


class Foreign:
    """Like PyTorch's and CuPy's, it refuses to become a NumPy array."""

    def __init__(self, array, device, protocol="dlpack"):
        tensor = Tensor.from_numpy(array).to(device)
        self.tensor = tensor
        if protocol == "dlpack":
            self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__
        else:
            self.__cuda_array_interface__ = tensor.__cuda_array_interface__

    def __array__(self, dtype=None, copy=None):
        raise TypeError("it is on a GPU")


@pytest.fixture(params=["dlpack", "cuda_array_interface"])
def foreign(request, device):
    if request.param != "dlpack" and not device.startswith("cuda"):
        pytest.skip("that protocol is CUDA's")
    return lambda array: Foreign(array, device, request.param)


@pytest.mark.parametrize("on_gpu", [False, True])
def test_a_feed_takes_one(device, foreign, on_gpu):
    workspace = Workspace()
    workspace.feed("x", foreign(X), option_for(device) if on_gpu else None)
    assert workspace.get_blob("x").on_gpu == on_gpu
    assert_alike(workspace.fetch("x"), X)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("on_gpu", [False, True])
def test_a_predictor_takes_one_and_gives_tensors(device, foreign, on_gpu, optimize):
    m, device = Model(), device if on_gpu else "cpu"
    y = m.Relu(m.input(3, 20))
    move_net(m.net, device)
    predictor = m.predictor(y, optimize=optimize)
    (kept,) = predictor.run_tensors({"data": foreign(X)})
    assert_alike(predictor.run([foreign(-X)])[0], np.maximum(-X, 0))
    assert kept.device == device
    assert_alike(kept.to("cpu").numpy(), np.maximum(X, 0))


def test_a_loaded_model_converts_one_as_it_does_an_array(device, foreign, tmp_path):
    model = caffe_lite.load(models.write(tmp_path, models.linear()), device=device)
    expected = X @ models.WEIGHT.T + models.BIAS
    for given in (foreign(X), [foreign(X.astype(np.float64))]):
        assert_alike(model.run(given)[0], expected)
        assert_alike(model.run_tensors(given)[0].to("cpu").numpy(), expected)


def test_an_array_is_asked_for_with_its_card_current(device, stand_in):
    second = device.replace(":0", ":1")
    array, cards = Foreign(X, second), []
    export = array.__dlpack__
    array.__dlpack__ = lambda **options: cards.append(stand_in.current_card()) or export(**options)
    gpu.get(device).driver.run(lambda: caffe_lite.from_dlpack(array))
    assert cards == [1]


def test_pytorch_is_told_the_card_too(device, monkeypatch):
    array, chosen = Foreign(X, device), []

    @contextmanager
    def choosing(card):
        chosen.append(card)
        yield
        chosen.pop()

    export, array.device = array.__dlpack__, "its card"
    array.__dlpack__ = lambda **options: export(**options) if chosen == ["its card"] else None
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Foreign, cuda=SimpleNamespace(device=choosing)))
    assert_alike(caffe_lite.from_dlpack(array).to("cpu").numpy(), X)
