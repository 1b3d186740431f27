"""Rewrites of the typed graph that hold on every device."""
