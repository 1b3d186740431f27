"""The gradients of the operators on sequences."""
