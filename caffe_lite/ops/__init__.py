"""Operators: what their schemas are written with.

Each subpackage but `schema`, `engines` and `execution` is a family, loaded on first use.
"""

from caffe_lite._ext.kernel import Kernel
from caffe_lite.ops.engines.pipeline import Pipeline
from caffe_lite.ops.schema.arguments import REQUIRED, arg
from caffe_lite.ops.schema.operator import Action, BlobOperator, Cost, Operator, in_python
from caffe_lite.ops.schema.registry import register
from caffe_lite.ops.schema.spec import OperatorError, Spec, require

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
