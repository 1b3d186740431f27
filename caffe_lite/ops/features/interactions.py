"""The products of pairs of a recommender's embeddings."""

from __future__ import annotations

from caffe_lite._ext.ops import tensor
from caffe_lite._ext.ops.engines import StridedCopy
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, register
from caffe_lite.ops.nn.linear import stacked_product
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES


@register("ConcatBatchMatMulBatchGatherOp")
class Interactions(Operator):
    """For each row of K embeddings [N, ...], the dot products that `pairs` names: i * K + j for embeddings i and j."""

    inputs = "pairs embeddings+"

    def infer(self, pairs: Spec, *embeddings: Spec) -> Spec:
        pairs.expect(*INDICES, rank=1)
        for embedding in embeddings:
            embedding.expect(FLOAT32, min_rank=1, shape=embeddings[0].shape)
        return Spec([embeddings[0].shape[0], pairs.size])

    def cpu(self, pairs: Spec, *embeddings: Spec) -> Kernel:
        y, count, width = self.infer(pairs, *embeddings), len(embeddings), embeddings[0].size_from(1)
        pipeline, batch = Pipeline([pairs, *embeddings], [y]), y.shape[0]
        joined, products = Spec([batch, count, width]), Spec([batch, count * count])
        for at, embedding in enumerate(embeddings):
            pipeline.add(
                StridedCopy([batch, width], [width, 1], [count * width, 1], 0, at * width), [embedding], [joined]
            )
        pipeline.add(stacked_product((batch,), joined.shape, joined.shape, False, True), [joined, joined], [products])
        pipeline.add(tensor.Gather(1, False, False), [products, pairs], [y])
        return pipeline.kernel()

    def flops(self, pairs: Spec, *embeddings: Spec) -> int:
        return 2 * len(embeddings) ** 2 * embeddings[0].size
