"""Lowering for a GPU."""
