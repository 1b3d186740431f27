"""Runs attention as one kernel."""

from __future__ import annotations

from dataclasses import dataclass

from caffe_lite._ext.cpu import has_separate_adders
from caffe_lite._ext.ops import nn
from caffe_lite.graph.ir import Graph
from caffe_lite.graph.lowering.attention import replace_attention
from caffe_lite.graph.lowering.cpu.nodes import KernelNode
from caffe_lite.ops import Kernel
from caffe_lite.ops.engines.attention import AttentionLayout

MAY_PAIR = has_separate_adders()


@dataclass(eq=False)
class AttentionNode(KernelNode):
    layout: AttentionLayout

    @property
    def flops(self) -> int:
        return self.layout.flops

    def kernel(self) -> Kernel:
        return nn.Attention(*self.layout, MAY_PAIR)


def fuse_attention(graph: Graph) -> None:
    replace_attention(graph, lambda node, layout: AttentionNode(node.inputs, node.outputs, node.place, layout))
