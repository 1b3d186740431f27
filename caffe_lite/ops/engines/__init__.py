"""Kernels and layers that several families share."""
