"""Operators that make, reshape, join, index and convert tensors."""
