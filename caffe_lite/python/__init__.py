"""Caffe2's Python API under Caffe2's names: a thin layer over the runtime."""
