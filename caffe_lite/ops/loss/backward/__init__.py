"""The gradients of the losses."""
