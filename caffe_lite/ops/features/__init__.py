"""Operators that prepare features: buckets, percentiles, one-hot codes, id lookups, merges and strings."""
