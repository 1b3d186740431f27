"""The gradients of the arrays family."""
