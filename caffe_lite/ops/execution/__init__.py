"""Binds operators to their tensors, on the CPU and on GPUs."""
