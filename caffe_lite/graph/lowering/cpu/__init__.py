"""Lowering for the CPU."""

from __future__ import annotations

from caffe_lite.graph.lowering.cpu import (
    attention,
    bands,
    bytewise,
    concat_in_place,
    expansions,
    integers,
    layout,
    pool_order,
    precision,
    products,
    prologues,
    rotary,
    shuffles,
    transposes,
    views,
)
from caffe_lite.graph.passes.dead_code import remove_dead_nodes
from caffe_lite.graph.passes.duplicates import merge_duplicates

PASSES = (
    integers.lower_integers,
    remove_dead_nodes,
    bytewise.lower_bytewise,
    remove_dead_nodes,
    products.lower_products,
    layout.to_channels_last,
    rotary.fuse_rotary,
    attention.fuse_attention,
    remove_dead_nodes,
    merge_duplicates,
    transposes.cancel_transposes,
    expansions.skip_expansions,
    remove_dead_nodes,
    pool_order.pool_before_convolving,
    shuffles.fold_shuffles,
    prologues.fuse_prologues,
    views.lower_views,
    remove_dead_nodes,
    concat_in_place.concat_in_place,
    precision.allow_pairs,
    bands.chain_in_bands,
)
