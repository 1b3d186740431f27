"""Reverse-mode differentiation of a list of operators."""

from caffe_lite.graph.autodiff.backward import backward_pass
from caffe_lite.graph.autodiff.control import CONTROL_RULES

__all__ = ["CONTROL_RULES", "backward_pass"]
