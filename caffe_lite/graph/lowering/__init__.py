"""What differs between devices: layout, algorithm and kernels."""
