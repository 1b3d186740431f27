"""Operators that update parameters from their gradients, and the learning rates that drive them."""
