"""The gradients of the operators on sparse features."""
