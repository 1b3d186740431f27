"""Operators that exchange tensors between the processes of an MPI job, or between devices."""
