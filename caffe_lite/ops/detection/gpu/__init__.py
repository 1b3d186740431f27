"""The GPU bindings of the detection family."""
