"""The gradients of the conversions between precisions."""
