"""Losses, distances and measures of accuracy."""
