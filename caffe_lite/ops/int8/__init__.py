"""Caffe2's operators on Int8 blobs, for its default and DNNLOWP engines, and packed weights."""
