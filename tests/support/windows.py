"""NumPy references for sliding windows, written tap by tap, in NCHW order."""

import itertools

import numpy as np


def each(value, count):
    return list(value) if isinstance(value, list | tuple) else [value] * count


def taps(x, kernels, strides, dilations, pads, fill=0.0):
    """For each tap, its index and what it sees at every step."""
    count = x.ndim - 2
    strides, dilations, pads = each(strides, count), each(dilations, count), each(pads, 2 * count)
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:count], pads[count:])], constant_values=fill)
    steps = [(size - (k - 1) * d - 1) // s + 1 for size, k, s, d in zip(x.shape[2:], kernels, strides, dilations)]
    for tap in itertools.product(*map(range, kernels)):
        cuts = [slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in zip(tap, dilations, steps, strides)]
        yield tap, x[(..., *cuts)]


def with_bias(y, bias):
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


def convolve(x, w, bias=None, *, strides=1, dilations=1, pads=0, group=1):
    y = 0
    for tap, seen in taps(x, w.shape[2:], strides, dilations, pads):
        weights = w[(..., *tap)].reshape(group, -1, w.shape[1])
        product = weights @ seen.reshape(len(x), group, w.shape[1], np.prod(seen.shape[2:]))
        y = y + product.reshape(len(x), len(w), *seen.shape[2:])
    return with_bias(y, bias)


def convolve_transposed(x, w, bias=None, *, strides=1, dilations=1, pads=0, adjs=0, group=1):
    count, sizes = x.ndim - 2, x.shape[2:]
    strides, dilations, pads, adjs = (
        each(strides, count),
        each(dilations, count),
        each(pads, 2 * count),
        each(adjs, count),
    )
    full = [(n - 1) * s + (k - 1) * d + 1 + a for n, s, k, d, a in zip(sizes, strides, w.shape[2:], dilations, adjs)]
    y = np.zeros((len(x), w.shape[1] * group, *full))
    for tap in itertools.product(*map(range, w.shape[2:])):
        weights = w[(..., *tap)].reshape(group, -1, w.shape[1]).swapaxes(1, 2)
        cuts = [slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in zip(tap, dilations, sizes, strides)]
        y[(..., *cuts)] += (weights @ x.reshape(len(x), group, len(w) // group, -1)).reshape(len(x), -1, *sizes)
    return with_bias(y[(..., *(slice(b, n - a) for b, a, n in zip(pads[:count], pads[count:], full)))], bias)


def pool(x, average, kernels, *, strides=1, pads=0, count_include_pad=False):
    def seen(array, fill):
        return [view for _, view in taps(array, kernels, strides, 1, pads, fill)]

    if not average:
        return np.max(seen(x, -np.inf), axis=0)
    return sum(seen(x, 0)) / sum(seen(np.ones_like(x), int(count_include_pad)))


def last(array):
    return np.ascontiguousarray(np.moveaxis(array, 1, -1)) if array.ndim > 2 else array


def first(array):
    return np.moveaxis(array, -1, 1) if array.ndim > 2 else array


def in_both_orders(make_case, kind, inputs, reference, **arguments):
    yield make_case(kind, inputs, reference, **arguments)
    moved = [last(array) for array in inputs]
    yield make_case(kind, moved, lambda *a: last(reference(*map(first, a))), order="NHWC", **arguments)
