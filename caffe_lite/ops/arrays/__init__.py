"""Operators on arrays beyond the common ones: searches, scatters, running totals, rare windows and the like."""
