"""Reverse-mode differentiation of a list of operators."""

from caffe_lite.graph.autodiff.backward import backward_pass

__all__ = ["backward_pass"]
