"""What `workspace` is made of: handles on workspaces, blobs and tensors, flags, and immediate mode."""
