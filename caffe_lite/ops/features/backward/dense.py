"""The gradients of the operators between sparse and dense forms."""

from __future__ import annotations

from caffe_lite._ext.ops import features
from caffe_lite.ops import Kernel, Spec
from caffe_lite.ops.features.dense import IdMask
from caffe_lite.ops.schema.dtypes import INDICES
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule, no_gradient

no_gradient("OneHot", "SegmentOneHot", "BatchOneHot", "BatchBucketOneHot", "DenseVectorToIdList", "MergeIdLists")
no_gradient("Bucketize", "BatchBucketize", "Percentile", "BisectPercentile")
no_gradient("StumpFunc", "StumpFuncIndex", "NGramFromCategorical")


@gradient_rule("BatchSparseToDense")
def _sparse_to_dense(g: Backward) -> None:
    g.add("BatchDenseToSparse", [*g.x[:2], g.dy()], [g.dx(2)], last_only=not g.forward.accumulate)


@gradient_rule("BatchDenseToSparse")
def _dense_to_sparse(g: Backward) -> None:
    g.add("BatchSparseToDense", [*g.x[:2], g.dy(), g.x[2]], [g.dx(2)], accumulate=not g.forward.last_only)


@gradient_of("SparseToDenseMask")
class SparseToDenseMaskGradient(IdMask):
    """The gradient of SparseToDenseMask's values."""

    inputs = "indices ddense lengths?"
    outputs = "dvalues"

    def infer(self, indices: Spec, ddense: Spec, lengths: Spec | None = None) -> Spec:
        indices.expect(*INDICES, rank=1)
        front = self.front(lengths)
        ddense.expect(shape=front + ddense.shape[len(front) :])
        return Spec(indices.shape + ddense.shape[len(front) :], ddense.dtype)

    def cpu(self, *inputs: Spec) -> Kernel:
        return features.MaskedToDenseGradient(self.mask, 0)
