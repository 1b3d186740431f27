import pytest
from training_nets import Writer, check_net, net_of, op

from caffe_lite.proto.arguments import make_operator


def test_random_nets_get_the_right_gradients_or_an_error_that_names_the_overwriter():
    refused = 0
    for seed in range(200):
        writer, blobs = Writer(seed, overwriting=0.25), ["x0", "x1"]
        operators = writer.block(blobs, 10, depth=0)
        try:
            check_net(operators, writer.feeds, blobs[-2:], ["x0", "x1"])
        except RuntimeError as error:
            assert "overwrites that version" in str(error), seed
            refused += 1
    assert 10 < refused < 100


@pytest.mark.parametrize("seed", range(80))
def test_random_branches_and_loops(seed):
    """Inside an If, any blob may be overwritten, so no net is refused."""
    writer, blobs = Writer(seed, overwriting=0.6), ["x0", "x1", "a", "b"]
    body = net_of(op("Sin", "x0", "a"), op("Mul", "x0 x1", "b"), *writer.block(blobs, 4, depth=2))
    operator = make_operator("If", [writer.fresh("c", True)], [], {"then_net": body})
    check_net([operator], writer.feeds, ["a", "b"], ["x0", "x1"])
