"""The declarations of the C kernels' tables, for cimport."""
