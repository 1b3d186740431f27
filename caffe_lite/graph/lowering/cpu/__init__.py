"""Lowering for the CPU."""

from __future__ import annotations

from caffe_lite.graph.lowering.cpu import (
    bands,
    concat_in_place,
    layout,
    pool_order,
    precision,
    products,
    prologues,
    transposes,
    views,
)
from caffe_lite.graph.passes.conditional import only_with
from caffe_lite.graph.passes.dead_code import remove_dead_nodes
from caffe_lite.graph.passes.duplicates import merge_duplicates

PASSES = (
    only_with("DequantizeLinear", run="lowering.cpu.integers.lower_integers"),
    remove_dead_nodes,
    only_with("DequantizeLinear", run="lowering.cpu.bytewise.lower_bytewise"),
    remove_dead_nodes,
    products.lower_products,
    layout.to_channels_last,
    only_with("Negative", run="lowering.cpu.rotary.fuse_rotary"),
    only_with("BatchMatMul", run="lowering.cpu.attention.fuse_attention"),
    remove_dead_nodes,
    merge_duplicates,
    transposes.merge_transposes,
    only_with("Expand", run="lowering.cpu.expansions.skip_expansions"),
    remove_dead_nodes,
    pool_order.pool_before_convolving,
    only_with("ChannelShuffle", run="lowering.cpu.shuffles.fold_shuffles"),
    precision.allow_pairs,
    prologues.fuse_prologues,
    views.lower_views,
    remove_dead_nodes,
    concat_in_place.concat_in_place,
    bands.chain_in_bands,
)
