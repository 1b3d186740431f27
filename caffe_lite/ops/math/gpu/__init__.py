"""The GPU bindings of the math family."""
