"""Operators on databases, and on the state that blobs can hold besides tensors."""
