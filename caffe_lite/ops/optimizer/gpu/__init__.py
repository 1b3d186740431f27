"""The GPU bindings of the optimizer family."""
