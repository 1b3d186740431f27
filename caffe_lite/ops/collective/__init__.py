"""Operators that all the processes of an MPI job run together."""
