"""Predictors on a GPU, against the CPU's operators as they are written."""

import os
from concurrent.futures import ThreadPoolExecutor

import models
import numpy as np
import pytest
from harness import assert_alike, floats, i32
from nets import Model
from random_nets import RandomNet

import caffe_lite
from caffe_lite import Tensor
from caffe_lite.cli import main
from caffe_lite.graph.describing import kind_of
from caffe_lite.ops.execution.devices import move_net, option_for


def on_both(m, device, *outputs):
    """The plain Predictor on the CPU, and the optimized one on the device."""
    plain = m.predictor(*outputs, optimize=False)
    move_net(m.net, device)
    return plain, m.predictor(*outputs)


def steps(m, device, *outputs):
    plain, fast = on_both(m, device, *outputs)
    for _ in range(2):
        for got, want in zip(fast.run(m.feeds), plain.run(m.feeds), strict=True):
            assert_alike(got, want, 2e-5)
    return list(map(kind_of, fast.stages()[-1].graph.nodes))


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize("group", [1, 2, 6])
def test_a_residual_block_is_two_launches(device, order, group):
    m = Model()
    x, axis = m.input(2, 6, 6, 6), order.index("C")
    y = m.norm(m.conv(x, 6, 6, 3, group, bias=False, order=order), 6, order=order)
    y = m.PRelu(
        m.Add(m.Mul(y, m.weight(6), broadcast=1, axis=axis), m.weight(6), broadcast=1, axis=axis),
        m.weight(6),
        order=order,
    )
    y = m.Relu(m.Sum(x, m.norm(m.conv(y, 6, 6, 3, group, order=order), 6, order=order)))
    assert steps(m, device, y) == ["Conv+PRelu", "Conv+Add+Relu"]


def test_a_residual_that_is_also_the_input_is_not_written_over(device):
    m = Model()
    x = m.Tanh(m.input(1, 8, 20, 20))
    assert steps(m, device, m.Tanh(m.Add(m.conv(x, 8, 8, 3), x))) == ["Tanh", "Conv+Add", "Tanh"]


def test_a_norm_takes_the_maps_and_the_activation_after_it(device):
    m = Model()
    y = m.Mul(m.norm(m.input(2, 6, 5, 5), 6), m.weight(6), broadcast=1, axis=1)
    assert steps(m, device, m.Clip(y, min=0.0, max=0.5)) == ["AffineChannel+Clip"]


def test_a_transposed_convolution_takes_its_scale_and_its_activation(device):
    m = Model()
    y = m.LeakyRelu(m.ConvTranspose(m.input(1, 3, 4, 4), m.weight(3, 3, 2, 2), m.weight(3), stride=2))
    y = m.Relu(m.Mul(m.ConvTranspose(y, m.weight(3, 3, 1, 1)), m.weight(3), broadcast=1, axis=1))
    assert steps(m, device, y) == ["ConvTranspose+PRelu", "ConvTranspose+Relu"]


@pytest.mark.filterwarnings("ignore::caffe_lite.gpu.FallbackWarning")
@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_a_fused_operator_keeps_its_epilogue_when_it_falls_back(device, monkeypatch, order):
    monkeypatch.setattr("caffe_lite.ops.execution.gpu_launches.find_binding", lambda name: None)
    m = Model()
    x = m.input(2, 6, 6, 6)
    y = m.PRelu(m.Add(m.conv(x, 6, 6, 3, order=order), x), m.weight(6), order=order)
    y = m.Relu(m.ConvTranspose(y, m.weight(6, 6, 6, 6), order=order))
    y = m.Clip(m.norm(y, 6, order=order), min=-0.2, max=5.0)
    assert steps(m, device, y) == ["Conv+Add+PRelu", "ConvTranspose+Relu", "AffineChannel+Clip"]


def test_what_is_read_elsewhere_is_not_fused(device):
    m = Model()
    y = m.conv(m.input(1, 3, 5, 5), 3, 4)
    assert steps(m, device, y, m.Relu(y)) == ["Conv", "Relu"]


def test_constants_are_folded_and_products_fused(device):
    m = Model()
    y = m.Relu(m.Add(m.MatMul(m.input(3, 7), m.Tanh(m.weight(7, 5))), m.weight(5), broadcast=1))
    assert steps(m, device, y) == ["FCTransposed+Relu"]


@pytest.mark.filterwarnings("ignore::caffe_lite.gpu.FallbackWarning")
@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_NETS", 40))))
def test_random_nets(device, seed):
    net = RandomNet(seed)
    plain, fast = on_both(net.m, device, list(net.blobs)[-1], *(net.pick(*net.blobs) for _ in range(net.pick(0, 2))))
    shapes = [net.shape(net.pick(1, 2), net.pick(1, 6), net.pick(1, 7)) for _ in range(2)]
    for shape in (*shapes, shapes[0]):
        feeds = {"data": net.m.rng.uniform(-1, 1, shape).astype(np.float32)}
        for got, want in zip(fast.run(feeds), plain.run(feeds), strict=True):
            assert_alike(got, want, 1e-4)


def test_weights_and_inputs_go_to_the_nets_device(device, stand_in):
    m = Model()
    plain, fast = on_both(m, device, m.FC(m.input(3, 7), m.weight(5, 7), m.weight(5)))
    resident = Tensor.from_numpy(m.feeds["data"]).to(device)
    for given, uploads in ((m.feeds["data"], 1), (resident, 0), (m.feeds["data"], 1)):
        with stand_in.counting() as counts:
            (got,) = fast.run([given])
        assert (counts["upload"], counts["download"]) == (uploads, 1)
        assert_alike(got, plain.run([given])[0])
    assert (plain.device, fast.device) == ("cpu", device)


def test_a_net_may_span_devices(device):
    m = Model()
    shared = m.weight(4)
    y = m.Mul(m.CopyGPUToCPU(m.Add(m.CopyCPUToGPU(m.Tanh(m.input(4))), shared)), shared)
    (expected,) = m.predictor(y).run(m.feeds)
    for operator in m.net.op[1:-1]:
        operator.device_option.CopyFrom(option_for(device))
    assert_alike(m.predictor(y).run(m.feeds)[0], expected)


def test_threads_get_their_own_results_and_errors(device):
    m = Model()
    m.net.external_input.append("at")
    plain, fast = on_both(m, device, m.Tanh(m.Gather(m.weight(9, 4), "at")))

    def outcome(predictor, index):
        try:
            return predictor.run([i32([index] * (1 + index % 3))])[0].round(4).tolist()
        except RuntimeError as error:
            return str(error).partition(": ")[0]

    indices = list(range(-2, 12)) * 10
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(outcome, [fast] * len(indices), indices)) == [outcome(plain, at) for at in indices]


def test_loading_onto_a_device(device, tmp_path):
    model = caffe_lite.load(models.write(tmp_path, models.linear()), device=device.partition(":")[0])
    x = floats(3, 20)
    assert model.device == device
    for given in (x, x.astype(np.float64), Tensor.from_numpy(x).to(device)):
        assert_alike(model.run([given])[0], x @ models.WEIGHT.T + models.BIAS)


def test_the_command_line(device, capsys):
    assert not main(["run", str(models.EXAMPLE), "--input", str(models.EXAMPLE / "sneaker.npy"), "--device", device])
    assert "sneaker" in capsys.readouterr().out.lower().partition("output")[2]
    assert not main(["info"])
    assert device in capsys.readouterr().out
