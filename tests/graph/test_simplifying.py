"""Constant folding, dead code and the linear pass."""

import numpy as np
import pytest
from nets import Model, buffer_of, label


def test_operators_on_weights_alone_run_once():
    m = Model()
    weights = m.Mul(m.Transpose(m.weight(3, 3, 3, 4), axes=[3, 2, 0, 1]), m.ConstantFill(shape=[1], value=2.0))
    y = m.Conv(m.input(1, 3, 6, 6), weights, kernel=3)
    assert m.steps(y) == ["Convolution", "Transpose"]


def test_random_fills_are_not_folded():
    m = Model()
    predictor = m.predictor(m.Add(m.input(50), m.UniformFill(shape=[50], min=0.0, max=1.0)))
    assert not np.array_equal(predictor.run(m.feeds)[0], predictor.run(m.feeds)[0])


def test_dropout_and_unread_operators_go():
    m = Model()
    x = m.input(2, 5)
    m.Accuracy(x, "label")
    y = m.Dropout(m.Relu(x), to=["y", "mask"], is_test=1)
    predictor = m.predictor(y)
    np.testing.assert_array_equal(predictor.run(m.feeds)[0], np.maximum(m.feeds[x], 0))
    assert len(predictor.stages()[0].graph.nodes) == 1


def test_dropout_stays_when_its_mask_is_read():
    m = Model()
    assert m.steps(m.Dropout(m.input(2, 5), to=["y", "mask"], is_test=1), "mask") == ["Dropout"]


def test_an_output_may_be_an_input_a_weight_or_another_output():
    m = Model()
    x, w = m.input(2, 5), m.weight(3)
    y = m.Relu(x)
    assert m.steps(m.Copy(x), m.Copy(w), w, y, m.Copy(y), y) == ["Relu"]


def test_squeeze_matmul_add_and_relu_become_one_fc():
    m = Model()
    x = m.Squeeze(m.Sigmoid(m.input(6, 9, 1, 1)), dims=[2, 3])
    y = m.Relu(m.Add(m.MatMul(x, m.weight(9, 20)), m.weight(20), broadcast=1))
    stage = m.check(m.Sigmoid(y))
    assert list(map(label, stage.graph.nodes)) == ["Sigmoid", "Squeeze", "FCTransposed", "Sigmoid"]
    squeeze = stage.graph.nodes[1]
    assert buffer_of(stage, squeeze.inputs[0]) == buffer_of(stage, squeeze.outputs[0])


def test_a_stack_times_one_matrix_becomes_an_fc():
    m = Model()
    y = m.BatchMatMul(m.input(2, 3, 9), m.weight(4, 9), trans_b=1, broadcast=1)
    assert m.steps(m.LeakyRelu(m.Add(m.weight(4), y), alpha=0.2)) == ["FC"]


def test_a_product_that_is_read_twice_keeps_its_value():
    m = Model()
    y = m.FC(m.input(2, 9), m.weight(4, 9), m.weight(4))
    assert m.steps(y, m.Relu(y)) == ["FC", "Relu"]


def test_a_constant_for_each_row_is_no_bias():
    m = Model()
    y = m.FC(m.input(4, 9), m.weight(4, 9), m.weight(4))
    assert m.steps(m.Add(y, m.weight(4), broadcast=1, axis=0)) == ["FC", "Add"]


@pytest.mark.parametrize("finite", [True, False])
def test_an_fc_on_one_row_skips_zeros_unless_a_weight_is_infinite(finite):
    m = Model()
    w = m.weight(300, 90)
    if not finite:
        m.init.op[-1].arg[1].floats[90 * 150 : 90 * 151] = [np.inf] * 90
    y = m.FC(m.Relu(m.input(1, 90)), w, m.weight(300))
    assert m.steps(y) == ["Relu", "FC"]
    assert np.isnan(m.predictor(y).run(m.feeds)[0][0, 150]) != finite


def test_an_fc_keeps_the_axes_that_were_flattened_for_it_and_takes_the_residual():
    m = Model()
    x = m.FC(m.input(2, 5, 3), m.weight(8, 3), m.weight(8), axis=2)
    product = m.FC(m.Reshape(x, shape=[-1, 8]), m.weight(8, 8), m.weight(8))
    assert m.steps(m.Add(m.Reshape(product, m.Shape(x)), x)) == ["FC", "FC"]


def test_one_dimensional_convolutions_are_layers():
    m = Model()
    x = m.Relu(m.Conv(m.input(2, 8, 30), m.weight(12, 8, 3), m.weight(12), kernels=[3], pads=[1, 1]))
    y = m.Add(m.Conv(m.Tanh(x), m.weight(12, 12, 3), kernels=[3], pads=[2, 2], dilations=[2]), x)
    y = m.LeakyRelu(m.ConvTranspose(y, m.weight(12, 4, 4), kernels=[4], strides=[2], pads=[1, 1]))
    steps = ["Transpose", "Convolution", "Tanh", "Convolution", "Convolution", "Interleave", "Transpose"]
    assert m.steps(y) == steps


def test_a_maximum_reads_its_operands_before_they_are_expanded():
    model = Model()
    x, row = model.input(6, 1, 5), model.input(4, 5, name="row")
    wide = model.Expand(x, model.Shape(row))
    assert model.steps(model.Max(wide, model.Expand(row, model.Shape(wide)))) == ["Max"]


@pytest.mark.parametrize(
    "shapes",
    [
        [(9, 70), (3, 9, 70), ()],
        [(2, 1, 1), (1, 3, 1300), (2, 3, 1)],
        [(2, 1, 5, 20), (), (2, 3, 5, 20)],
    ],
    ids=str,
)
def test_a_choice_reads_its_operands_before_they_are_expanded(shapes):
    model = Model()
    mask, one, other = (model.input(*shape, name=name) for shape, name in zip(shapes, "mab"))
    sizes = model.Shape(model.Add(model.Add(mask, one), other))
    y = model.Where(*(model.Expand(x, sizes) for x in (model.GT(mask, model.Negative(mask)), one, other)))
    assert model.steps(y)[-1] == "Where" and "Expand" not in model.steps(y)
    m, a, b = (np.asarray(model.feeds[name]) for name in "mab")
    np.testing.assert_array_equal(model.predictor(y).run(model.feeds)[0], np.where(m > 0, a, b))
