"""The gradients of the sampling operators."""
