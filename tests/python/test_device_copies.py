"""The nets run with the CPU in the GPUs' place, which shows a stale copy as well as a card would."""

import numpy as np
import pytest

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core, workspace

CPU, GPU0, GPU1 = core.DeviceOption(caffe2_pb2.CPU), *(core.DeviceOption(caffe2_pb2.CUDA, at) for at in (0, 1))


@pytest.fixture(autouse=True)
def _gpus_on_cpu(monkeypatch):
    monkeypatch.setenv("CAFFE_LITE_GPUS_ON_CPU", "1")


def steps(net):
    return [f"{op.type}@{op.device_option.device_id} {' '.join([*op.input, '>', *op.output])}" for op in net.Proto().op]


def test_each_device_gets_one_copy_and_host_inputs_none():
    init, net = core.Net("init"), core.Net("net")
    init.ConstantFill([], "w", shape=[2], device_option=GPU1)
    net.Add(["x", "w"], "a", device_option=GPU1)
    net.Concat(["x", "a"], ["joined", "sizes"], axis=0, device_option=GPU1)
    net.Split(["joined", "sizes"], ["b", "c"], axis=0, device_option=GPU0)
    net.Relu("b", "b_cpu")
    (_, result), devices = core.InjectDeviceCopiesAmongNets([init, net])
    assert steps(result) == [
        "CopyCPUToGPU@1 x > x_gpu_1",
        "Add@1 x_gpu_1 w > a",
        "Concat@1 x_gpu_1 a > joined sizes",
        "Copy@0 joined > joined_gpu_0",
        "Split@0 joined_gpu_0 sizes > b c",
        "CopyGPUToCPU@0 b > b_cpu_",
        "Relu@0 b_cpu_ > b_cpu",
    ]
    assert [devices[name].device_type for name in ("x", "w", "sizes", "c")] == [0, caffe2_pb2.CUDA, 0, caffe2_pb2.CUDA]
    assert len(net.Proto().op) == 4


def test_a_copy_that_an_earlier_net_made_is_used_while_it_holds():
    first, reader, writer, remap = core.Net("first"), core.Net("reader"), core.Net("writer"), {}
    for net in (first, reader, writer):
        net.Relu("x", "y", device_option=GPU0)
    writer.Negative("x", "x")
    counts = [len(core.InjectCrossDeviceCopies(net, {}, remap)[0].Proto().op) for net in (first, reader, writer)]
    assert (counts, remap) == ([2, 1, 3], {})


@pytest.mark.parametrize("seed", range(20))
def test_a_random_net_gives_what_it_gives_on_one_device(seed):
    rng, names, net = np.random.default_rng(seed), list("abcd"), core.Net("net")
    for _ in range(12):
        first, second, result = map(str, rng.choice(names, 3))
        with core.DeviceScope([CPU, GPU0, GPU1][rng.integers(3)]):
            if rng.random() < 0.7:
                net.Sub([first, second], result)
                continue
            branch = core.Net("branch")
            branch.Add([first, second], result)
            net.If([str(rng.choice(["yes", "no"])), first, second], result, then_net=branch.Proto())
    injected, devices = core.InjectCrossDeviceCopies(net)
    for op in injected.Proto().op:
        if not op.type.startswith("Copy"):
            assert all(core.device_option_equal(devices[name], op.device_option) for name in [*op.input, *op.output])
    results = []
    for each in (net, injected):
        own = workspace.C.Workspace()
        for name, value in {
            "yes": True,
            "no": False,
            **{name: np.int32([10**at]) for at, name in enumerate(names)},
        }.items():
            own.feed_blob(name, np.asarray(value))
        own.run(each)
        own.run(each)
        results.append([own.fetch_blob(name).item() for name in names])
    assert results[0] == results[1]
