"""Regularizers: `L2Norm(1e-4)(net, init_net, param, by=RegularizationBy.ON_LOSS)` gives a term to add to the loss."""

from caffe_lite.python.regularizer.base import RegularizationBy, Regularizer
from caffe_lite.python.regularizer.constraints import (
    BoundedGradientProjection,
    ConstantNorm,
    LogBarrier,
    MaxNorm,
    SparseL1Norm,
    SparseL2Norm,
    SparseLpNorm,
)
from caffe_lite.python.regularizer.penalties import (
    ElasticNet,
    ElasticNetL1NormTrimmed,
    GroupL1Norm,
    L0ApproxNorm,
    L1Norm,
    L1NormTrimmed,
    L2Norm,
    LpNorm,
)

__all__ = [
    "BoundedGradientProjection",
    "ConstantNorm",
    "ElasticNet",
    "ElasticNetL1NormTrimmed",
    "GroupL1Norm",
    "L0ApproxNorm",
    "L1Norm",
    "L1NormTrimmed",
    "L2Norm",
    "LogBarrier",
    "LpNorm",
    "MaxNorm",
    "RegularizationBy",
    "Regularizer",
    "SparseL1Norm",
    "SparseL2Norm",
    "SparseLpNorm",
]
