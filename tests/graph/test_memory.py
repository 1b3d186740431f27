"""Concat in place, bands of rows, and the memory plan."""

import pytest
from nets import Model, buffer_of

import caffe_lite


def test_nested_concats_copy_nothing():
    m = Model()
    x = m.conv(m.input(2, 8, 6, 6), 8, 5)
    for channels in (5, 12, 19):
        x = m.Concat(x, m.conv(x, channels, 7, 3), to=[f"joined{channels}", "sizes"])
    assert m.steps(x) == ["Transpose", *["Convolution"] * 4, "Transpose"]


def test_an_input_that_is_joined_twice_or_must_stay_dense_is_copied():
    m = Model()
    x = m.input(1, 8, 4, 4)
    a, b = m.conv(x, 8, 3), m.conv(x, 8, 5)
    assert m.steps(m.Concat(a, a, b), m.Tanh(b)).count("ChannelMap") == 2


def test_a_concat_whose_sizes_are_read_stays():
    m = Model()
    a = m.conv(m.input(1, 8, 4, 4), 8, 3)
    assert "Concat" in m.steps(m.Concat(a, a, to=["y", "sizes"]), "sizes")


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("batch", "size", "stride"), [(1, 57, 1), (2, 45, 2), (70, 6, 2)])
def test_an_inverted_residual_block_runs_in_bands(threads, batch, size, stride, flags):
    m = Model()
    x = m.Relu(m.conv(m.input(batch, 8, size, size), 8, 100))
    x = m.Relu(m.conv(x, 100, 100, 3, group=100, stride=stride))
    caffe_lite.set_num_threads(threads)
    assert m.steps(m.conv(x, 100, 8))[1].startswith("Convolution+Convolution")


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("batch", "size"), [(1, 57), (3, 31)])
def test_dilated_convolutions_run_in_bands(threads, batch, size, flags):
    m = Model()
    x = m.conv(m.input(batch, 32, size, size), 32, 24, 3, dilation=3, pad=3)
    x = m.conv(m.Relu(m.conv(x, 24, 24, 3, group=24)), 24, 32, 3, dilation=2, pad=2)
    caffe_lite.set_num_threads(threads)
    assert m.steps(x)[1].count("Convolution") == 3


def test_depthwise_convolutions_with_multipliers_run_in_bands(flags):
    m = Model()
    x = m.input(1, 16, 60, 60)
    for _ in range(4):
        x = m.conv(m.Relu(m.conv(x, 16, 32, 3, group=16)), 32, 16)
    assert len(m.steps(x)) < 8


def test_a_long_net_needs_two_buffers():
    m = Model()
    x = m.input(1, 16, 8, 8)
    for _ in range(10):
        x = m.conv(x, 16, 16)
    assert m.check(x).frame.nbytes == 2 * m.feeds["data"].nbytes


def test_a_sum_is_written_over_a_residual_that_is_not_needed_again():
    m = Model()
    x = m.conv(m.input(1, 16, 8, 8), 16, 16)
    stage = m.check(m.Sum(m.conv(m.conv(x, 16, 4), 4, 16), x))
    (node,) = (node for node in stage.graph.nodes if len(node.inputs) == 2)
    assert buffer_of(stage, node.outputs[0]) == buffer_of(stage, node.inputs[1])


def test_a_view_keeps_its_source_from_being_overwritten():
    m = Model()
    x = m.Sigmoid(m.input(4, 6))
    view = m.Reshape(x, shape=[6, 4])
    y = m.Tanh(x)
    stage = m.check(m.MatMul(y, view))
    tanh = stage.graph.nodes[2]
    assert buffer_of(stage, tanh.outputs[0]) != buffer_of(stage, tanh.inputs[0])


def test_an_activation_of_a_concat_fuses_into_its_inputs():
    m = Model()
    x = m.input(1, 8, 4, 4)
    y = m.Relu(m.Concat(m.conv(x, 8, 3), m.AveragePool(x, kernel=3, pad=1)))
    assert m.steps(y) == ["Transpose", "Convolution", "Pooling", "Transpose"]
