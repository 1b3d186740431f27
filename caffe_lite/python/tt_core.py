"""Cores for the TT operator: random ones, or those that approximate an FC's weights."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffe_lite.ops.schema.dtypes import Array


def _core_shapes(inp_sizes: Sequence[int], out_sizes: Sequence[int], ranks: Sequence[int]) -> list[tuple[int, ...]]:
    """Each as (rank before, inputs, outputs, rank after)."""
    assert len(inp_sizes) == len(out_sizes) == len(ranks) - 1, (
        "inp_sizes and out_sizes need an item for each core, and tt_ranks one more"
    )
    return list(zip(ranks, inp_sizes, out_sizes, ranks[1:]))


def init_tt_cores(
    inp_sizes: Sequence[int], out_sizes: Sequence[int], tt_ranks: Sequence[int], seed: int = 1234
) -> Array:
    """Random cores to train from, all but the last orthogonal. It seeds NumPy's global generator, and draws from it."""
    shapes = _core_shapes(inp_sizes, out_sizes, tt_ranks)
    np.random.seed(seed)
    cores: list[Array] = []
    carried = np.eye(tt_ranks[0])
    for before, inputs, outputs, after in shapes:
        drawn = np.random.standard_normal((before, inputs * outputs * after))
        core = (carried @ drawn).reshape(-1, after)
        if len(cores) + 1 < len(shapes):
            assert len(core) >= after, f"core {len(cores)} has room for a rank of {len(core)}, not {after}"
            core, carried = np.linalg.qr(core)
        cores.append(core)
    fan_in = (math.prod(inp_sizes) * math.prod(tt_ranks)) ** (1 / len(shapes))
    return np.concatenate(cores, axis=None).astype(np.float32) * np.float32(0.1 / fan_in)


def _factors(tensor: Array, sizes: Sequence[int], ranks: Sequence[int]) -> list[Array]:
    """TT-SVD. Where a rank is more than the tensor needs, the rest of the core is zeros."""
    factors, rest = [], np.asarray(tensor)
    for size, before, after in zip(sizes[:-1], ranks, ranks[1:]):
        left, strengths, right = np.linalg.svd(rest.reshape(before * size, -1), full_matrices=False)
        missing = max(after - len(strengths), 0)
        factors.append(np.pad(left[:, :after], [(0, 0), (0, missing)]))
        rest = np.pad(strengths[:after, None] * right[:after], [(0, missing), (0, 0)])
    return [*factors, rest]


def tt_svd(W: Array, sizes: Sequence[int], tt_ranks: Sequence[int]) -> Array:
    """The cores [rank before, size, rank after] that approximate a tensor of these sizes, end to end as float32."""
    assert len(tt_ranks) == len(sizes) + 1, "tt_ranks needs one more item than sizes"
    return np.concatenate(_factors(W, sizes, tt_ranks), axis=None).astype(np.float32)


def matrix_to_tt(
    W: Array,
    inp_sizes: Sequence[int],
    out_sizes: Sequence[int],
    tt_ranks: Sequence[int],
) -> Array:
    """The cores with which TT approximates an FC with the weights W [outputs, inputs]."""
    shapes, wanted = _core_shapes(inp_sizes, out_sizes, tt_ranks), (math.prod(out_sizes), math.prod(inp_sizes))
    assert W.shape == wanted, f"W must be {list(wanted)}, as an FC has it, not {list(W.shape)}"
    count = len(shapes)
    paired = W.reshape(*out_sizes, *inp_sizes).transpose([axis for at in range(count) for axis in (count + at, at)])
    factors = _factors(paired, [inputs * outputs for _, inputs, outputs, _ in shapes], tt_ranks)
    cores = [factor.reshape(shape).transpose(1, 3, 0, 2) for factor, shape in zip(factors, shapes)]
    return np.concatenate(cores[::-1], axis=None).astype(np.float32)
