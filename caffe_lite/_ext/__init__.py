"""Everything compiled: tensors, the executor, the operators' loops and the C kernels under them."""
