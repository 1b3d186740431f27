"""Launching cuda/attention.cuh."""

from __future__ import annotations

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.engines.attention import AttentionLayout
from caffe_lite.ops.execution.gpu_arguments import MAX_THREADS, ceil_div, divisor
from caffe_lite.ops.execution.gpu_launches import Launches
from caffe_lite.ops.nn.gpu.formats import source_for, target

_SIDE = 64
_FEW_QUERIES = 4


def attend(
    plan: Launches, layout: AttentionLayout, y: Spec, q: Spec, k: Spec, v: Spec, mask: Spec | None = None
) -> None:
    batch, heads, key_group, value_group, queries, keys, depth, width = layout.sizes
    if not y.size:
        return
    groups = 1, key_group, value_group, 1, 1
    rows = ((*strides, divisor(group)) for strides, group in zip(layout.strides, groups, strict=True))
    sizes = map(np.int32, (queries, keys, depth, width))
    settings = float(layout.scale), float(layout.floor), layout.zeroes_nan
    attention = target(plan, y), q, k, v, mask, *rows, divisor(heads), *sizes, *settings
    source, matrices = source_for(plan, "nn_attention", q), batch * heads
    if queries <= _FEW_QUERIES:
        weights = Spec([matrices, queries, keys])
        plan.launch(source, "attend_query", matrices * queries, MAX_THREADS, attention, divisor(queries), weights)
        return
    tiles, columns = ceil_div(queries, _SIDE), _SIDE if width <= _SIDE else 2 * _SIDE
    grid = matrices * tiles, ceil_div(width, columns)
    plan.launch(source, f"attend_{columns}", grid, MAX_THREADS, attention, divisor(tiles))
