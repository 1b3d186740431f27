"""The GPU bindings of the nn family."""
