"""Caffe2's messages, and reading and writing them."""
