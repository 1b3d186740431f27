"""The gradients of the tensor family."""
