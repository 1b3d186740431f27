"""The gradients of the nn family."""
