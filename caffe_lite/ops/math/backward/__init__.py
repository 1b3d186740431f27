"""The gradients of the math family."""
