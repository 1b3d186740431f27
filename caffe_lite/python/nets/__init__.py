"""What `core` is made of, beside Net and BlobReference: plans, gradients, names, and passes over a net."""
