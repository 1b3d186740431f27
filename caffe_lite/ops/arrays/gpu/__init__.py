"""The GPU bindings of the arrays family."""
