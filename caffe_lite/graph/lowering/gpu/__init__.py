"""Lowering for a GPU. Its kernels take either order, so the net keeps its own."""
