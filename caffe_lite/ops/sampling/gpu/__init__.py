"""The GPU bindings of the sampling family."""
