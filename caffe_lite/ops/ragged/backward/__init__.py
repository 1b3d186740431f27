"""The gradients of the operators on segments."""
