"""The gradients of the stored family."""
