"""What `memonger` is made of: when blobs are live, which may share memory, and the order of operators."""
