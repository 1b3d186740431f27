"""Operators: what their schemas are written with. Each subpackage is a family, loaded on first use."""

from caffe_lite._ext.kernel import Kernel
from caffe_lite.ops.arguments import REQUIRED, arg
from caffe_lite.ops.operator import Action, BlobOperator, Cost, Operator, in_python
from caffe_lite.ops.pipeline import Pipeline
from caffe_lite.ops.registry import register
from caffe_lite.ops.spec import OperatorError, Spec, require

__all__ = [
    "REQUIRED",
    "Action",
    "BlobOperator",
    "Cost",
    "Kernel",
    "Operator",
    "OperatorError",
    "Pipeline",
    "Spec",
    "arg",
    "in_python",
    "register",
    "require",
]
