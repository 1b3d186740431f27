"""Operators on rows that are grouped by lengths, ranges or segment ids."""
