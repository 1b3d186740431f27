"""The GPU bindings of the quantize family."""
