"""Interpolating images at places that the net computes."""
