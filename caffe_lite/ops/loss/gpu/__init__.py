"""The GPU bindings of the loss family."""
