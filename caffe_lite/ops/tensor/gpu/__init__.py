"""The GPU bindings of the tensor family."""
