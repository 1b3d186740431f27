"""Operators that run other nets, and those that report on tensors."""
