"""Elementwise arithmetic, comparisons and reductions."""
