"""The gradients of the detection operators."""
