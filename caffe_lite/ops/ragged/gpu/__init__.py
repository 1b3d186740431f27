"""The GPU bindings of the ragged family."""
