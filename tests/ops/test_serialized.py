"""One or two operators of each kind, as serialized tests."""

import numpy as np
import pytest
from harness import Case, f32, floats, i32, integers
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from serialization import FOLDER, replay, serialized, store, tensors

LENGTHS = st.lists(st.integers(0, 6), min_size=1, max_size=8).map(i32)
STRIDES = st.integers(1, 2)


def windows(x, stride, fill):
    """The 3 x 3 windows of an NCHW image with one pixel of padding."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=fill)
    return sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::stride, ::stride]


def segments(data, lengths):
    return np.split(data, np.cumsum(lengths)[:-1])


@serialized(x=tensors(2, 5, 9, 9, low=0), filters=st.integers(1, 9), stride=STRIDES)
def test_conv(x, filters, stride):
    def reference(x, w, b):
        return np.einsum("nchwij,fcij->nfhw", windows(x, stride, 0), w) + b[:, None, None]

    inputs = [x, floats(filters, x.shape[1], 3, 3, low=-0.2), floats(filters, low=1, high=2)]
    return Case("Conv", inputs, reference, kernel=3, pad=1, stride=stride)


@serialized(x=tensors(2, 5, 9, 9), stride=STRIDES)
def test_max_pool(x, stride):
    return Case("MaxPool", [x], windows(x, stride, -np.inf).max((4, 5)), kernel=3, pad=1, stride=stride)


@serialized(x=tensors(7, 40, low=0), width=st.integers(1, 20))
def test_fc(x, width):
    inputs = [x, floats(width, x.shape[1], low=-0.2), floats(width, low=1, high=2)]
    return Case("FC", inputs, lambda x, w, b: x @ w.T + b)


@serialized(x=tensors(2, 9, 5, 5))
def test_spatial_bn(x):
    def reference(x, *vectors):
        scale, bias, mean, variance = (vector[:, None, None] for vector in vectors)
        return (x - mean) / np.sqrt(variance + 0.125) * scale + bias

    vectors = [floats(x.shape[1], low=low, high=low + 1) for low in (0, 3, -0.5, 1)]
    return Case("SpatialBN", [x, *vectors], reference, is_test=1, epsilon=0.125)


@serialized(x=tensors(5, 40, low=-2, high=2))  # float32 cannot hold the gradient of a saturated one
def test_softmax(x):
    return Case("Softmax", [x], lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True))


@serialized(x=tensors(3, 40, low=-4, high=4), alpha=st.sampled_from([0.125, 0.25]))
def test_hard_sigmoid(x, alpha):
    return Case("HardSigmoid", [x], lambda x: np.clip(alpha * x + 0.5, 0, 1), alpha=alpha)


@serialized(x=tensors(3, 5, 20), axis=st.integers(0, 2))
def test_mul(x, axis):
    other = floats(*(1 if at == axis else size for at, size in enumerate(x.shape)), seed=1)
    return Case("Mul", [x, other], np.multiply)


@serialized(x=tensors(4, 9, 20), axes=st.permutations(range(3)))
def test_transpose(x, axes):
    return Case("Transpose", [x], x.transpose(axes), axes=axes)


@serialized(x=tensors(3, 4, 5), axis=st.integers(0, 2))
def test_concat(x, axis):
    return Case("Concat", [x, -x], (np.concatenate([x, -x], axis), i32([x.shape[axis]] * 2)), axis=axis)


@serialized(table=tensors(20, 40, low=0), lengths=LENGTHS)
def test_sparse_lengths_sum(table, lengths):
    def reference(table, ids, lengths):
        return np.stack([bag.sum(0) for bag in segments(table[ids], lengths)])

    return Case("SparseLengthsSum", [table, integers(lengths.sum(), below=len(table)), lengths], reference)


@serialized(lengths=LENGTHS, parts=st.integers(1, 4))
def test_lengths_split(lengths, parts):
    sizes = [part.size for length in lengths for part in np.array_split(np.empty(length), parts)]
    return Case("LengthsSplit", [lengths], i32(sizes), n_split=parts)


@serialized(lengths=LENGTHS, width=st.integers(1, 5), spare=st.integers(1, 3))
def test_pack_segments(lengths, width, spare):
    data, longest = floats(lengths.sum(), width), lengths.max() + spare
    packed = np.stack([np.pad(rows, [(0, longest - len(rows)), (0, 0)]) for rows in segments(data, lengths)])
    return Case("PackSegments", [lengths, data], packed, max_length=longest)


@serialized(rows=st.integers(1, 6), width=st.integers(1, 40))
def test_fused_8_bit_rows_to_float(rows, width):
    codes, ranges = integers(rows, width, below=256, dtype=np.uint8), floats(rows, 2, low=0)
    fused = np.hstack([codes, ranges.view(np.uint8)])
    return Case("Fused8BitRowwiseQuantizedToFloat", [fused], codes * ranges[:, :1] + ranges[:, 1:])


def test_every_stored_file_has_its_test():
    assert set(FOLDER.iterdir()) == {test.stored_at for test in globals().values() if hasattr(test, "stored_at")}


@pytest.mark.parametrize("change", [{"out0": f32([0, 2.001])}, {"gradient0": f32([1, 1])}, {"backward": ""}])
def test_a_result_that_differs_from_the_stored_one_fails(tmp_path, change):
    path, case = tmp_path / "relu.npz", Case("Relu", [f32([-1, 2])], f32([0, 2]))
    with pytest.raises(pytest.fail.Exception, match="--generate"):
        replay(path, case)
    store(path, case)
    replay(path, case)
    with np.load(path) as stored:
        changed = {**stored, **change}
    np.savez(path, **changed)
    with pytest.raises(AssertionError):
        replay(path, case)
