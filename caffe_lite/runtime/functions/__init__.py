"""Operators as functions of values."""
