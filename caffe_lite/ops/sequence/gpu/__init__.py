"""The GPU bindings of the sequence family."""
