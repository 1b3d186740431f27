from functools import partial

import numpy as np
import pytest
from harness import BackwardRun, Case, Refusal, assert_same, f32, floats, prepared, run, run_all

from caffe_lite.proto.arguments import make_operator

STRAIGHT = "the gradient takes the rounding as the identity"


def levels(bits=8, signed=True):
    return (1 - 2 ** (bits - 1), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)


def others(x, axis):
    return tuple(at for at in range(x.ndim) if axis is None or at != axis % x.ndim)


def steps_of(x, limit, axis, high):
    shape = [1 if at in others(x, axis) else size for at, size in enumerate(x.shape)]
    return (f32(limit) / np.float32(high)).reshape(shape)


def quantized(x, limit=None, axis=None, dequantize=False, moving_rate=None, is_test=False, **width):
    low, high = levels(**width)
    largest = np.abs(x).max(others(x, axis)).reshape(-1)
    if limit is None:
        limit = largest
    elif moving_rate is not None and not is_test:
        limit = np.where(limit > 0, moving_rate * limit + (1 - moving_rate) * largest, largest)
    step = steps_of(x, limit, axis, high)
    y = np.clip(np.rint(f32(x) / step), low, high)
    return y * step if dequantize else y, limit


def dequantized(x, limit, axis=None, is_learnable=False, **width):
    return x * limit.reshape(steps_of(x, limit, axis, 1).shape) / levels(**width)[1]


def straight_through(x, limit, dy, axis=None, dequantize=False, **width):
    low, high = levels(**width)
    step = steps_of(x, limit, axis, high).astype(float)
    level = np.rint(x / step)
    inside = (low <= level) & (level <= high)
    dx, dstep = inside / step, inside * -x / step**2
    if dequantize:
        dx, dstep = dx * step, dstep * step + np.clip(level, low, high)
    return dy * dx, (dy * dstep).sum(others(x, axis)).reshape(-1) / high


def quantize(*inputs, **arguments):
    return Case("FakeQuantize", inputs, partial(quantized, **arguments), unchecked=STRAIGHT, **arguments)


def dequantize(*inputs, **arguments):
    return Case("FakeDequantize", inputs, partial(dequantized, **arguments), **arguments)


def gradient(*inputs, **arguments):
    return Case("FakeQuantizeGradient", inputs, partial(straight_through, **arguments), **arguments)


X, DY, ONE, THREE = floats(4, 3, 19), floats(4, 3, 19, seed=1), f32([0.7]), f32([0.5, 0.9, 2])
WILD = f32([np.nan, np.inf, -np.inf, 3.5, -7, 2.5])
CASES = [
    quantize(X),
    quantize(floats(300, 301), dequantize=True),
    *(quantize(X, axis=axis, bits=bits) for axis, bits in [(0, 2), (1, 16), (-1, 5)]),
    quantize(X, ONE, signed=False, dequantize=True),
    quantize(X, THREE, axis=1, bits=4),
    quantize(X, ONE, moving_rate=0.75),
    quantize(X, f32([0, 0.5, 2]), axis=1, moving_rate=0.5, dequantize=True),
    quantize(X, ONE, moving_rate=0.75, is_test=True),
    Case("FakeQuantize", [WILD], (f32([np.nan, 7, -7, 4, -7, 2]), f32([7])), bits=4, unchecked=STRAIGHT),
    Case("FakeQuantize", [WILD, f32([0])], f32([np.nan, 0, 0, 0, 0, 0]), unchecked=STRAIGHT),
    Case("FakeQuantize", [f32([[0, 0], [1, -3]])], f32([[0, 0], [1, -3]]), axis=0, bits=3, unchecked=STRAIGHT),
    Case("FakeQuantize", [X[:0], ONE], (X[:0], ONE), moving_rate=0.5, unchecked=STRAIGHT),
    dequantize(X, ONE),
    dequantize(X, THREE, axis=1, bits=4, signed=False, is_learnable=True),
    dequantize(X, floats(19, low=0.5), axis=-1, is_learnable=True),
    *(gradient(X, ONE, DY, bits=3, dequantize=both) for both in (False, True)),
    *(gradient(X, THREE, DY, axis=1, bits=4, signed=False, dequantize=both) for both in (False, True)),
    Case("FakeQuantizeGradient", [WILD, f32([7]), np.ones(6, np.float32)], f32([0, 0, 0, 1, 1, 1]), bits=4),
    Case("FakeQuantizeGradient", [f32([0, 1]), f32([0]), f32([5, 6])], f32([5, 0]), dequantize=True),
    *(Refusal("FakeQuantize", [X], "bits must be from 2 to 16", bits=bits) for bits in (1, 17)),
    Refusal("FakeQuantize", [X], "axis 3 is out of range", axis=3),
    Refusal("FakeQuantize", [X, THREE], "must have 1 value for"),
    Refusal("FakeQuantize", [X], "needs the input limit", moving_rate=0.5),
    Refusal("FakeQuantize", [X, ONE], "needs a second output", moving_rate=0.5),
    Refusal("FakeQuantize", [X, ONE], "from 0 to 1", moving_rate=1.5, outputs=2),
    Refusal("FakeQuantize", [X, -ONE], "limit 0 is negative or not finite", moving_rate=0.5, outputs=2),
    *(
        Refusal(kind, [X, f32([1, bad, 1])], "limit 1 is negative or not finite", axis=1)
        for kind in ("FakeQuantize", "FakeDequantize")
        for bad in (-1, np.nan, np.inf)
    ),
    Refusal("FakeQuantizeGradient", [X, ONE, DY[1:]], "must have shape"),
    Refusal("FakeDequantizeGradient", [X, ONE, DY], "must have 3 values", axis=1),
]
test_case = run_all(CASES)


def backward(inputs, outputs, **arguments):
    return BackwardRun(make_operator("FakeQuantize", ["x", "limit"][: len(inputs)], outputs, arguments), inputs)


def test_a_moving_average_starts_at_the_first_batch_and_follows_the_rest():
    definition = make_operator("FakeQuantize", ["x", "limit"], ["y", "limit"], {"moving_rate": 0.75})
    workspace, net = prepared(definition, [X, f32([0])])
    for largest, average in [(4, 4), (-8, 5), (np.inf, 4)]:
        workspace.feed("x", f32([1, largest]))
        net.run()
        assert workspace.fetch("limit").tolist() == [average]


@pytest.mark.parametrize("outputs", [["y"], ["y", "used"]])
def test_the_largest_item_passes_its_gradient_too(outputs):
    found = backward([X], outputs, axis=0, dequantize=True)
    assert_same(found.input_gradients[0], found.seeds[0], 0)


def test_the_gradient_clips_at_the_new_average():
    found = backward([f32([1, 2, 4]), f32([1])], ["y", "limit"], moving_rate=0.5, dequantize=True)
    assert_same(found.input_gradients[0], found.seeds[0] * f32([1, 1, 0]), 0)
    with pytest.raises(RuntimeError, match="cannot be learnt"):
        backward([X], ["y"], is_learnable=True)


def test_the_pair_equals_the_round_trip():
    y, limit = run("FakeQuantize", [X], 2, axis=1)
    assert_same(run("FakeDequantize", [y, limit], axis=1)[0], run("FakeQuantize", [X], axis=1, dequantize=True)[0], 0)


@pytest.mark.parametrize("signed", [False, True])
def test_values_and_gradients_match_pytorch(signed):
    torch = pytest.importorskip("torch")
    low, high = levels(4, signed)
    ours = backward([X, THREE], ["y"], axis=1, bits=4, signed=signed, dequantize=True, is_learnable=True)
    x, limit = (torch.tensor(array, requires_grad=True) for array in (X, THREE))
    y = torch._fake_quantize_learnable_per_channel_affine(x, limit / high, torch.zeros(3), 1, low, high)
    y.backward(torch.tensor(ours.seeds[0]))
    assert_same(ours.workspace.fetch("y"), y.detach().numpy(), 1e-6)
    assert_same(ours.input_gradients[0], x.grad.numpy(), 0)
    assert_same(ours.input_gradients[1], limit.grad.numpy())
