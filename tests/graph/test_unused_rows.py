"""A slice of a layer's rows spares the work on the others."""

import numpy as np
import pytest
from harness import assert_alike, floats
from nets import Model, label


def integers(m, values):
    return m.GivenTensorInt64Fill(shape=np.shape(values), values=np.ravel(values))


def feed_forward(m, x):
    def fc(x, inputs, outputs):
        return m.FC(x, m.weight(outputs, inputs), m.weight(outputs), axis=2)

    x = m.LayerNorm(m.Add(fc(x, 8, 8), x), axis=2, to=["normed", "mean", "std"])
    return m.Add(m.Mul(fc(m.Gelu(fc(x, 8, 20)), 20, 8), m.weight(8)), x)


SLICES = {
    "first": (1, lambda m, x: m.Gather(x, integers(m, 0), axis=1)),
    "last": (1, lambda m, x: m.Gather(x, integers(m, -1), axis=1, wrap_indices=1)),
    "listed": (3, lambda m, x: m.Gather(x, integers(m, [2, 0, 2]), axis=1)),
    "end": (2, lambda m, x: m.StridedSlice(x, *(integers(m, [each]) for each in (-2, 2**40, 1)))),
}


def rows_of_products(predictor):
    with (stage := predictor.stages()[0]).present_sizes():
        return {int(node.outputs[0].spec.shape[1]) for node in stage.graph.nodes if label(node).startswith("FC")}


@pytest.mark.parametrize("name", SLICES)
def test_products_take_only_the_rows_that_are_read(name):
    m, (rows, take) = Model(), SLICES[name]
    y = take(m, feed_forward(m, m.input(2, 9, 8)))
    fast, plain = m.predictor(y), m.predictor(y, optimize=False)
    for shape in [(2, 9, 8), (1, 3, 8), (4, 50, 8)]:
        assert_alike(fast.run([floats(*shape)])[0], plain.run([floats(*shape)])[0], 1e-4)
        assert rows_of_products(fast) == {rows}


def test_rows_that_another_output_needs_are_kept():
    m = Model()
    y = m.Gather(feed_forward(m, m.input(2, 9, 8)), integers(m, 0), axis=1)
    m.check(y, "normed")
    m.check(y, "std")


def test_a_slice_of_the_columns_or_an_operand_for_each_row_is_no_shortcut():
    m = Model()
    x = feed_forward(m, m.input(2, 9, 8))
    m.check(m.Gather(x, integers(m, 3), axis=2))
    m.check(m.Gather(m.Add(x, m.weight(9, 1)), integers(m, 3), axis=1))


def test_an_index_out_of_range_is_still_an_error():
    m = Model()
    predictor = m.predictor(m.Gather(feed_forward(m, m.input(2, 9, 8)), integers(m, 9), axis=1))
    with pytest.raises(RuntimeError, match=r"Gather .* 9"):
        predictor.run(m.feeds)
