"""The passes that lower a graph for a GPU, in order."""

from __future__ import annotations

from functools import partial

from caffe_lite.graph.ir import Pass
from caffe_lite.graph.lowering.gpu.attention import fuse_attention
from caffe_lite.graph.lowering.gpu.epilogues import lower_epilogues
from caffe_lite.graph.lowering.gpu.precision import narrow_operands
from caffe_lite.graph.passes.dead_code import remove_dead_nodes
from caffe_lite.graph.passes.duplicates import merge_duplicates
from caffe_lite.ops.engines.halves import FORMATS


def gpu_passes(device: str, precision: str) -> list[Pass]:
    narrowing = [partial(narrow_operands, precision=precision, device=device)] * (precision in FORMATS)
    return [fuse_attention, remove_dead_nodes, merge_duplicates, partial(lower_epilogues, device=device), *narrowing]
